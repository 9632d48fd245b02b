"""When to take blocked entries out of the claim's way, and to bring back those that were passed over."""

import time

from ...db import transactions
from ...lifecycle import blocking
from .maintenance import MaintenanceProcesses
from .pacing import PacedQuery

_EVERY_SECONDS = 2.0
_TIMEOUT_SECONDS = 0.5
#: A look for work that takes longer may have passed over many blocked entries.
_QUICK_LOOK_SECONDS = 0.01
#: Checking the notes reads them all, so the pause after it is this many times as long as it took.
_PAUSE_FACTOR = 100


class BlockedEntries:
    def __init__(self, maintenance: MaintenanceProcesses) -> None:
        self.last_look_seconds = 0.0
        self._maintenance = maintenance
        self._note_at = 0.0
        self._outdated = PacedQuery(blocking.outdated, timeout=_TIMEOUT_SECONDS, pause_factor=_PAUSE_FACTOR)

    def note_if_many(self, *, is_busy: bool) -> None:
        now = time.monotonic()
        if now >= self._note_at and (is_busy or self.last_look_seconds > _QUICK_LOOK_SECONDS):
            self._note_at = now + _EVERY_SECONDS
            if transactions.unless_slow(blocking.are_many_in_the_way, _TIMEOUT_SECONDS):
                self._maintenance.start("noting blocked entries", blocking.note_blocked, now)

    def clear_if_outdated(self, *, at_once: bool) -> bool:
        """Says whether more work can be expected soon."""
        found = self._outdated.read(at_once=at_once)
        return bool(found) and self._maintenance.start("freeing entries", blocking.clear_outdated, str(found))
