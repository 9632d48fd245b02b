"""Whole-day and formula entries: each date follows from the one before."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import takewhile

from ..days import HORIZON_DAYS, ClosedDays, days_from
from ..formula.calculation import next_date
from ..occurrence import Occurrence
from ..window import Window
from ..zones import DAY, TICK, first_day_reaching, instant, wall_clock
from .base import Rule


@dataclass(frozen=True)
class Stepped(Rule):
    closed_days: ClosedDays
    starting_time: time | None

    @abstractmethod
    def _step(self, day: date) -> date | None:
        """The nominal date after `day`, before the business calendar is applied."""

    @abstractmethod
    def _first(self, now: datetime) -> Occurrence | None:
        """The first occurrence whose nominal time has not passed."""

    @abstractmethod
    def _could_begin_on(self, day: date) -> bool:
        """Whether an entry switched on early that day would have it as its first nominal date."""

    def first(self, now: datetime) -> Occurrence | None:
        return min(filter(None, [self._first(now), self._put_off(now)]), key=lambda run: run.at, default=None)

    def _put_off(self, now: datetime) -> Occurrence | None:
        """The run of a closed day just gone by, which the calendar moves to a time still ahead."""
        is_closed = self.closed_days.is_closed
        if is_closed is None or self.closed_days.policy != "next" or self.starting_time is None:
            return None
        if self._not_before(now) > now:
            return None
        today = wall_clock(now, self.window.zone).date()
        for day in [today, *takewhile(is_closed, days_from(today - DAY, -1))]:
            if is_closed(day) and self._could_begin_on(day):
                return next(self._walk(day, self.starting_time, now), None)
        return None

    def carry_over(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        day = (planned.ruled_out or planned.anchor).date()
        return next(self._walk(day, self._time_of_day(planned.anchor), self._not_before(now)), None)

    def first_in_rhythm(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        kept = self.carry_over(planned, now)
        fresh = self.first(now)
        # A daily run that is moved from tomorrow morning to the evening starts this evening.
        if kept and fresh and self.starting_time is not None and fresh.at < kept.at:
            return fresh if self._step(fresh.anchor.date()) == planned.anchor.date() else kept
        return kept

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        return next(self._after(last, after), None)

    def count_between(self, last: Occurrence, until: datetime) -> int:
        return sum(1 for _ in takewhile(lambda run: run.at <= until, self._after(last, last.at)))

    def _after(self, last: Occurrence, after: datetime) -> Iterator[Occurrence]:
        floor = self._later_than(last, after)
        return self._walk(self._step(last.anchor.date()), self._time_of_day(last.anchor), floor)

    def _time_of_day(self, anchor: datetime) -> time:
        if self.starting_time is not None:
            return self.starting_time
        if self.window.closes is not None and anchor.time() > self.window.closes:
            return self.window.opens
        return anchor.time()

    def _begin_at(self, start: datetime, floor: datetime) -> Occurrence | None:
        """The first occurrence from `floor` on, of the series that begins on the date of `start`."""
        anchor = wall_clock(start, self.window.zone)
        if (
            self.starting_time is None
            and floor <= start == self.window.next_start(start)
            and self.closed_days.is_working(anchor.date())
        ):
            # Not through the wall clock, which would lose the second pass of a repeated hour.
            return Occurrence(start, anchor)
        return next(self._walk(anchor.date(), self._time_of_day(anchor), floor), None)

    def _walk(self, day: date | None, time_of_day: time, floor: datetime) -> Iterator[Occurrence]:
        """The occurrences from `floor` on, of the series that has `day` as a nominal date."""
        zone = self.window.zone
        # Days before `settled` can take no further run. That keeps a long closure to one pass.
        settled = first_day_reaching(floor, zone)
        closed_since = ruled_out = None
        with suppress(OverflowError):
            while day is not None:
                if moved := self.closed_days.move(day, not_before=settled):
                    closed_since = None
                    if moved >= settled and (at := instant(moved, time_of_day, zone)) >= floor:
                        yield Occurrence(at, datetime.combine(day, time_of_day), ruled_out)
                        floor = at + TICK
                elif self.closed_days.policy == "next":
                    return  # closed as far as the horizon
                elif day >= settled:
                    closed_since = closed_since or day
                    if (day - closed_since).days > HORIZON_DAYS:
                        return
                if moved != day and day >= settled:
                    ruled_out = ruled_out or datetime.combine(day, time_of_day)
                settled = max(settled, day)
                day = self._step(day)


@dataclass(frozen=True)
class WholeDays(Stepped):
    step: timedelta
    days: frozenset[int]

    def _first(self, now: datetime) -> Occurrence | None:
        zone = self.window.zone
        floor = self._not_before(now)
        if self.starting_time is None:
            # Not self.window, which also opens on days that a run can be moved to.
            start = Window(zone, self._is_ticked, closes=self.window.closes).next_start(floor)
            return self._begin_at(start, floor) if start else None
        for day in filter(self._is_ticked, days_from(first_day_reaching(floor, zone))):
            if instant(day, self.starting_time, zone) >= floor:
                return next(self._walk(day, self.starting_time, floor), None)
        return None

    def _step(self, day: date) -> date | None:
        if date.max - day < self.step:
            return None
        return next(filter(self._is_ticked, days_from(day + self.step)), None)

    def _could_begin_on(self, day: date) -> bool:
        return self._is_ticked(day)

    def _is_ticked(self, day: date) -> bool:
        return day.weekday() in self.days


@dataclass(frozen=True)
class Formula(Stepped):
    formula: str

    def _first(self, now: datetime) -> Occurrence | None:
        if self.earliest_start:
            return self._begin_at(self.earliest_start, self._not_before(now))
        local = wall_clock(now, self.window.zone)
        today = local.date()
        today_counts = (
            self.starting_time is not None
            and instant(today, self.starting_time, self.window.zone) >= now
            and self._could_begin_on(today)
        )
        day = today if today_counts else self._step(today)
        return next(self._walk(day, self._time_of_day(local), now), None)

    def _could_begin_on(self, day: date) -> bool:
        # With an Earliest Start, the series counts from that.
        return self.earliest_start is None and self._step(day - DAY) == day

    def _step(self, day: date) -> date | None:
        return next_date(self.formula, day)
