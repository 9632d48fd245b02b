"""When to look for batches that have stopped running without anyone noticing."""

from functools import partial

from ...lifecycle import batch_status, maintenance
from .maintenance import MaintenanceProcesses
from .pacing import PacedQuery

_TIMEOUT_SECONDS = 1.5
#: The look reads every running batch, so the pause after it is this many times as long as it took.
_PAUSE_FACTOR = 20


class RunningBatches:
    def __init__(self, processes: MaintenanceProcesses) -> None:
        self._processes = processes
        self._unsettled = PacedQuery(
            batch_status.unsettled, timeout=_TIMEOUT_SECONDS, pause_factor=_PAUSE_FACTOR
        )

    def settle_if_due(self, *, at_once: bool) -> bool:
        """Says whether more work can be expected soon."""
        found = self._unsettled.read(at_once=at_once)
        if not found:
            return False
        return self._processes.start("batches", partial(maintenance.settle_batches, found), str(found))
