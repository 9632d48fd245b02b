"""Daily and cron entries: fixed times on fixed days, whatever ran before."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial

from ..days import ClosedDays, DayTest, days_from
from ..occurrence import Occurrence
from ..zones import DAY, TICK, first_day_reaching, instant, wall_clock
from .base import Rule


@dataclass(frozen=True)
class ClockTimes(Rule):
    closed_days: ClosedDays
    is_planned: DayTest
    times: Sequence[time]
    #: An hourly pattern names no time of day, so it keeps its pace through a clock change.
    every_hour: bool = False

    def first(self, now: datetime) -> Occurrence | None:
        floor = self._not_before(now)
        for day in self._days(floor):
            if at := self._first_on(day, floor):
                return self._occurrence(at)
        return None

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        return self.first(self._later_than(last, after))

    def count_between(self, last: Occurrence, until: datetime) -> int:
        zone = self.window.zone
        floor = self._later_than(last, last.at)
        count = 0
        for day in self._days(floor):
            start = instant(day, self.times[0], zone)
            if instant(day, time.min, zone) > until:
                break
            end = instant(day, self.times[-1], zone)
            if floor <= start and end <= until and not self._clocks_change(day):
                count += len(self.times)
                floor = end + TICK
            elif runs := [at for at in self._all_on(day) if floor <= at <= until]:
                count += len(runs)
                floor = runs[-1] + TICK
        return count

    def _days(self, floor: datetime) -> Iterator[date]:
        has_run = partial(self.closed_days.has_run, is_planned=self.is_planned)
        day = first_day_reaching(floor, self.window.zone)
        while found := next(filter(has_run, days_from(day)), None):
            yield found
            if found == date.max:
                return
            day = found + DAY

    def _first_on(self, day: date, floor: datetime) -> datetime | None:
        if self.every_hour and self._clocks_change(day):
            return next((at for at in self._all_on(day) if at >= floor), None)
        on_day = partial(instant, day, zone=self.window.zone)
        if on_day(self.times[-1]) < floor:
            return None
        return on_day(self.times[bisect_left(self.times, floor, key=on_day)])

    def _all_on(self, day: date) -> list[datetime]:
        zone = self.window.zone
        if not self.every_hour:
            return sorted({instant(day, time_of_day, zone) for time_of_day in self.times})
        runs: set[datetime] = set()
        for time_of_day in self.times:
            local = datetime.combine(day, time_of_day)
            passes = (local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            runs.update(at for at in passes if wall_clock(at, zone) == local)
        return sorted(runs)

    def _clocks_change(self, day: date) -> bool:
        start = datetime.combine(day, time.min, self.window.zone)
        end = datetime.combine(day, time.max, self.window.zone).replace(fold=1)
        return start.utcoffset() != end.utcoffset()
