"""Noticing that the database's clock, or this machine's, was set."""

import time
from datetime import timedelta

from ... import formatting, trouble
from ...lifecycle.clock_steps import TOLERANCE

#: Less than the time by which a job is killed before its lease ends.
_STEP_SECONDS = 0.25


class Clocks:
    def __init__(self) -> None:
        #: The least and the most that the database's clock can be ahead of the monotonic one.
        self._offset: tuple[float, float] | None = None
        self._skew = 0.0
        #: Since maintenance last dealt with it. This machine's counts only if it had been far ahead.
        self.own_was_set_back = self.databases_was_set_back = False

    def step(self, database_time: float, asked_at: float) -> float:
        """By how many seconds the database's clock was set since the last reading; 0 if it was not."""
        before = self._offset
        least, most = self._offset = database_time - time.monotonic(), database_time - asked_at
        self._compare_own(least, most)
        if before and (least - before[1] > _STEP_SECONDS or before[0] - most > _STEP_SECONDS):
            self.databases_was_set_back |= least < before[0]
            return least - before[0]
        return 0

    def _compare_own(self, least: float, most: float) -> None:
        own = time.time() - time.monotonic()
        skew = own - min(max(own, least), most)
        tolerance = TOLERANCE.total_seconds()
        self.own_was_set_back |= self._skew > tolerance >= skew
        self._skew = skew
        if abs(skew) > tolerance:
            side = "ahead of" if skew > 0 else "behind"
            by = formatting.rough_duration(timedelta(seconds=abs(skew)))
            trouble.report(trouble.CLOCK, f"This machine's clock is {by} {side} the database's.")
