"""The runs of one claim, from their commit until their outcomes are recorded. With `claim_ahead`, several."""

import time
from collections import deque
from datetime import datetime

from ... import clock
from ...lifecycle.claim import Run, may_claim_ahead
from ...lifecycle.finish import RELEASED, Outcome
from ..shared_memory import NEVER
from .claimer import Outcomes

#: After this long, runs that still wait are released and those that have ended are recorded. With the
#: time that this takes, it is done within 100 ms.
HOLD_SECONDS = 0.08
_RETRY_SECONDS = 0.5
_MOST = 128


class ClaimedRuns:
    def __init__(self, runs: list[Run]) -> None:
        self.waiting = deque(runs)
        #: With the seconds that each took.
        self.ended: list[tuple[Run, Outcome, float]] = []
        self._is_overdue = False
        self._is_several = len(runs) > 1
        self._settle_at = time.monotonic() + HOLD_SECONDS

    @property
    def settle_at(self) -> float:
        """When the others must be dealt with, although a job is still running."""
        return self._settle_at if self.waiting or self.ended else NEVER

    def try_again_later(self) -> None:
        """Nothing that waits is started after this."""
        self._is_overdue = True
        self._settle_at = time.monotonic() + _RETRY_SECONDS

    @property
    def may_go_on(self) -> bool:
        return bool(self.waiting) and not self._is_overdue and time.monotonic() < self._settle_at

    def note_end(self, run: Run, outcome: Outcome, started_at: datetime, seconds: float) -> None:
        if self._is_several:
            outcome.times = started_at, clock.now()
        self.ended.append((run, outcome, seconds))

    def outcomes(self) -> Outcomes:
        """What there is to record now, which releases the runs that wait."""
        ended = [(run, outcome) for run, outcome, _seconds in self.ended]
        return ended + [(run, Outcome(cause=RELEASED)) for run in self.waiting]

    def next_count(self) -> int:
        """As many as are likely to start in time, so that slow jobs are not claimed only to be released."""
        if not may_claim_ahead(self.ended[-1][0].entry):
            return 1
        each = sum(seconds for _run, _outcome, seconds in self.ended) / len(self.ended)
        fitting = max(min(int(HOLD_SECONDS / 2 / each), _MOST), 1)
        # A power of two, because each count is another prepared statement.
        return 1 << (fitting.bit_length() - 1)
