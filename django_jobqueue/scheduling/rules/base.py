"""What every rule answers. All instants are in UTC."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime

from ..occurrence import Occurrence
from ..window import Window
from ..zones import TICK, wall_clock


@dataclass(frozen=True)
class Rule(ABC):
    window: Window
    earliest_start: datetime | None

    @abstractmethod
    def first(self, now: datetime) -> Occurrence | None:
        """The first occurrence of an entry that is switched on at `now`."""

    @abstractmethod
    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        """The first occurrence later than both."""

    def carry_over(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        """What becomes of an occurrence that was planned under another calendar."""
        return self.first(now)

    def first_in_rhythm(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        """Like `first`, but on the dates of the series that `planned` belongs to, if the rule has one."""
        return self.first(now)

    def count_between(self, last: Occurrence, until: datetime) -> int:
        return 0

    def _not_before(self, at: datetime) -> datetime:
        return max(at, self.earliest_start or at)

    def _later_than(self, last: Occurrence, after: datetime) -> datetime:
        """The first instant at which `following` may land."""
        return self._not_before(max(last.at, after) + TICK)

    def _occurrence(self, at: datetime | None) -> Occurrence | None:
        return Occurrence(at, wall_clock(at, self.window.zone)) if at else None
