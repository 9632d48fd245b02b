"""When to look for batches that have stopped running without anyone noticing."""

import time
from functools import partial

from ...db import transactions
from ...lifecycle import batch_status, maintenance
from .maintenance import MaintenanceProcesses

_TIMEOUT_SECONDS = 1.5
#: The look reads every running batch, so the pause after it is this many times as long as it took.
_PAUSE_FACTOR = 20


class RunningBatches:
    def __init__(self, processes: MaintenanceProcesses) -> None:
        self._processes = processes
        self._look_at = 0.0

    def settle_if_due(self, *, at_once: bool) -> bool:
        """Says whether more work can be expected soon."""
        began = time.monotonic()
        if began < self._look_at and not at_once:
            return False
        found = transactions.unless_slow(batch_status.unsettled, _TIMEOUT_SECONDS)
        self._look_at = began + (time.monotonic() - began) * _PAUSE_FACTOR
        if not found:
            return False
        return self._processes.start("batches", partial(maintenance.settle_batches, found), str(found))
