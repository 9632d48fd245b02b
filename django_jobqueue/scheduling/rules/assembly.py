"""From a schedule's fields to the window and the rule that compute its runs."""

from datetime import date, time, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from ..cron import parse_cron
from ..days import EVERY_DAY, ClosedDays
from ..kinds import Kind, kind_of
from ..window import Window
from ..zones import utc
from .base import Rule
from .clock import ClockTimes
from .elapsed import Continuous, Interval, OneOff
from .stepped import Formula, WholeDays

if TYPE_CHECKING:
    from ..schedule import Schedule


def build_window(schedule: "Schedule", zone: ZoneInfo) -> Window:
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


def build_rule(schedule: "Schedule", window: Window) -> Rule:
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
