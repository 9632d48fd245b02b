"""Searching the calendar day by day, and what a business calendar does to a day."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import takewhile
from typing import Literal

DayTest = Callable[[date], bool]
OnClosedDay = Literal["skip", "next", "previous"]

EVERY_DAY = frozenset(range(7))

# Where a search gives up. The rarest cron day, a 29 February on a given weekday, can take 40 years.
HORIZON_DAYS = 50 * 366


def days_from(start: date, direction: int = 1) -> Iterator[date]:
    """`start` and the days after (or before) it, as far as the horizon."""
    first = start.toordinal()
    stop = min(max(first + direction * HORIZON_DAYS, 0), date.max.toordinal() + 1)
    return map(date.fromordinal, range(first, stop, direction))


@dataclass
class _Closure:
    """The closed days that were last crossed, from the first one to the working day that ends them."""

    days: tuple[date, date] = (date.min, date.min)


@dataclass(frozen=True)
class ClosedDays:
    """Skips or moves the runs that fall on closed days. Without `is_closed` it changes nothing."""

    is_closed: DayTest | None
    policy: OnClosedDay
    _last_closure: _Closure = field(default_factory=_Closure, init=False, repr=False, compare=False)

    def is_working(self, day: date) -> bool:
        return self.is_closed is None or not self.is_closed(day)

    def move(self, day: date, not_before: date) -> date | None:
        """Where a run planned for `day` takes place, if anywhere."""
        if self.is_working(day):
            return day
        if self.policy == "next":
            return self._reopening(day)
        if self.policy == "previous":
            earlier = takewhile(lambda other: other >= not_before, days_from(day, -1))
            return next(filter(self.is_working, earlier), None)
        return None

    def _reopening(self, day: date) -> date | None:
        """A series asks this for each of its dates in a closure, which must not be crossed anew each time."""
        first, end = self._last_closure.days
        if first <= day < end:
            return end
        if found := next(filter(self.is_working, days_from(day)), None):
            self._last_closure.days = (day, found)
        return found

    def has_run(self, day: date, is_planned: DayTest) -> bool:
        """Whether a run takes place on `day`: its own, or one moved there."""
        if not self.is_working(day):
            return False
        if is_planned(day):
            return True
        if self.is_closed is None or self.policy == "skip":
            return False
        return _takes_a_moved_run(day, -1 if self.policy == "next" else 1, self.is_closed, is_planned)


@lru_cache(maxsize=256)
def _takes_a_moved_run(day: date, direction: int, is_closed: DayTest, is_planned: DayTest) -> bool:
    """Cached, because each of the day's runs asks, and the closure beside it may last years."""
    neighbours = days_from(day, direction)
    next(neighbours)  # the day itself
    return any(map(is_planned, takewhile(is_closed, neighbours)))
