"""The schedule fields of an entry, and the questions that the queue asks of them."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from .cron import parse_cron
from .days import EVERY_DAY, ClosedDays, DayTest, OnClosedDay
from .description import describe
from .kinds import Kind, kind_of
from .occurrence import Occurrence
from .rules.base import Rule
from .rules.clock import ClockTimes
from .rules.elapsed import Continuous, Interval, OneOff
from .rules.stepped import Formula, WholeDays
from .validation import find_problems
from .window import Window
from .zones import find_zone, utc, wall_clock


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Takes aware datetimes in any zone and returns them in UTC.

    Planning runs of a schedule that has `problems()` raises ValueError. The questions about the
    window (`next_start`, `may_start`) and `occurrence_at` need only a known zone.
    """

    recurring: bool = False
    time_zone: str = "UTC"
    #: 0 is Monday.
    days: frozenset[int] = EVERY_DAY
    minutes_between_runs: int = 0
    starting_time: time | None = None
    ending_time: time | None = None
    next_run_date_formula: str = ""
    cron: str = ""
    rerun_delay: int = 0
    #: The one that a person typed, not the one that the queue moves.
    earliest_start: datetime | None = None
    expiration: datetime | None = None
    is_closed: DayTest | None = None
    on_closed_day: OnClosedDay = "skip"

    @property
    def is_continuous(self) -> bool:
        return kind_of(self) is Kind.CONTINUOUS

    @property
    def is_dated(self) -> bool:
        return kind_of(self).is_dated

    def is_ticked(self, day: date) -> bool:
        return day.weekday() in self.days

    def problems(self) -> dict[str, str]:
        """A message per entry field that is wrong. Never raises."""
        return find_problems(self)

    def describe(self, calendar_name: str = "") -> str:
        return describe(self, calendar_name)

    def occurrence_at(self, at: datetime) -> Occurrence:
        return Occurrence(utc(at), wall_clock(at, self._window.zone))

    def first(self, now: datetime) -> Occurrence | None:
        """The first run of an entry that is set to Ready at `now`. Ignores the expiration."""
        with suppress(OverflowError):  # here and below: time ends with the year 9999
            return self._rule.first(utc(now))
        return None

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        """The first occurrence on the grid of `last` that is later than both. Ignores the expiration."""
        with suppress(OverflowError):
            return self._rule.following(Occurrence(utc(last.at), last.anchor), utc(after))
        return None

    def carry_over(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        """What becomes of an occurrence that was planned under another calendar. The rhythm stays."""
        with suppress(OverflowError):
            return self._rule.carry_over(planned, utc(now))
        return None

    def first_in_rhythm(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        """Like `first`, but a formula or whole-day entry stays on the dates that `planned` is one of."""
        with suppress(OverflowError):
            return self._rule.first_in_rhythm(planned, utc(now))
        return None

    def count_between(self, last: Occurrence, until: datetime) -> int:
        """How many occurrences come after `last`, up to and including `until`."""
        with suppress(OverflowError):
            return self._rule.count_between(Occurrence(utc(last.at), last.anchor), utc(until))
        return 0

    def next_start(self, at: datetime) -> datetime | None:
        """`at` if it lies inside the days and the window, else the next opening."""
        with suppress(OverflowError):
            return self._window.next_start(utc(at))
        return None

    def may_start(self, due: datetime, now: datetime) -> bool:
        """Whether the window is open, or closed at most a minute ago with `due` inside it."""
        with suppress(OverflowError):
            return self._window.may_start(utc(due), utc(now))
        return False

    def upcoming(self, count: int, after: datetime) -> list[datetime]:
        """The next runs if the entry were set to Ready at `after` and no run took any time."""
        runs: list[datetime] = []
        occurrence = self.first(after)
        while occurrence and len(runs) < count:
            at = max(occurrence.at, utc(after))  # an overdue one-off runs now
            if self.expiration and at > utc(self.expiration):
                break
            runs.append(at)
            occurrence = self.following(occurrence, at)
        return runs

    @cached_property
    def _window(self) -> Window:
        zone = find_zone(self.time_zone)
        if zone is None:
            raise ValueError(self.problems()["time_zone"])
        return build_window(self, zone)

    @cached_property
    def _rule(self) -> Rule:
        if problems := self.problems():
            raise ValueError(" ".join(problems.values()))
        return build_rule(self, self._window)


def build_window(schedule: Schedule, zone: ZoneInfo) -> Window:
    kind = kind_of(schedule)
    if kind is Kind.CRON:
        return Window(zone)
    closed_days = ClosedDays(schedule.is_closed, schedule.on_closed_day)

    def opens_on(day: date) -> bool:
        if kind.is_dated:
            # The calendar never holds back a retry, and it can move a run onto an unticked day.
            return schedule.is_ticked(day) or closed_days.has_run(day, schedule.is_ticked)
        return schedule.is_ticked(day) and closed_days.is_working(day)

    all_ticked = not kind.uses_weekdays or schedule.days == EVERY_DAY
    every_day = all_ticked and (kind.is_dated or schedule.is_closed is None)
    return Window(
        zone,
        opens_on=None if every_day else opens_on,
        opens=schedule.starting_time or time.min,
        closes=schedule.ending_time,
        round_the_clock=kind.is_dated,
    )


def build_rule(schedule: Schedule, window: Window) -> Rule:
    """For a schedule without problems."""
    earliest = utc(schedule.earliest_start) if schedule.earliest_start else None
    closed_days = ClosedDays(schedule.is_closed, schedule.on_closed_day)
    match kind_of(schedule):
        case Kind.FORMULA:
            formula = schedule.next_run_date_formula
            return Formula(window, earliest, closed_days, schedule.starting_time, formula)
        case Kind.CRON:
            cron = parse_cron(schedule.cron)
            return ClockTimes(window, earliest, closed_days, cron.is_planned, cron.times, cron.every_hour)
        case Kind.WHOLE_DAYS:
            step = timedelta(minutes=schedule.minutes_between_runs)
            return WholeDays(window, earliest, closed_days, schedule.starting_time, step, schedule.days)
        case Kind.INTERVAL:
            return Interval(window, earliest, timedelta(minutes=schedule.minutes_between_runs))
        case Kind.DAILY:
            return ClockTimes(window, earliest, closed_days, schedule.is_ticked, [window.opens])
        case Kind.CONTINUOUS:
            return Continuous(window, earliest, timedelta(seconds=schedule.rerun_delay))
        case _:
            return OneOff(window, earliest)
