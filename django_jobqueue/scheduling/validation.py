"""What is wrong with a schedule, by the name of the entry's field."""

from collections.abc import Iterator
from datetime import date, datetime, time
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, get_args

from .cron import parse_cron
from .days import EVERY_DAY, OnClosedDay, days_from
from .formula.calculation import calc_date
from .formula.parser import is_blank
from .kinds import MINUTES_PER_DAY, Kind, kind_of
from .translation import gettext as _
from .zones import find_zone, utc

if TYPE_CHECKING:
    from .schedule import Schedule

MAX_MINUTES = 100 * 365 * MINUTES_PER_DAY
Problems = Iterator[tuple[str, str]]


def find_problems(schedule: "Schedule") -> dict[str, str]:
    # Which rule applies cannot be told from values of the wrong type.
    problems = dict(_wrong_values(schedule)) or dict(_wrong_rule(schedule))
    if not isinstance(schedule.time_zone, str) or find_zone(schedule.time_zone) is None:
        message = _('"%(name)s" is not a known time zone. Use an IANA name such as Europe/Berlin.')
        problems["time_zone"] = message % {"name": str(schedule.time_zone)[:100]}
    return problems


def _wrong_values(schedule: "Schedule") -> Problems:
    limits = {"rerun_delay": MAX_MINUTES * 60}
    if schedule.recurring:
        limits["minutes_between_runs"] = MAX_MINUTES
        for name in ("next_run_date_formula", "cron"):
            if not isinstance(getattr(schedule, name), str):
                yield name, _("Enter text, or leave it blank.")
    for name, limit in limits.items():
        value = getattr(schedule, name)
        if not isinstance(value, int) or not 0 <= value <= limit:
            yield name, _("Enter a whole number from 0 to %(limit)d.") % {"limit": limit}
    for name in ("starting_time", "ending_time"):
        value = getattr(schedule, name)
        if value is not None and (not isinstance(value, time) or value.tzinfo is not None):
            yield name, _("Enter a time of day, without a time zone.")
    for name in ("earliest_start", "expiration"):
        value = getattr(schedule, name)
        if value is not None and not _is_instant(value):
            yield name, _("Enter a date and time with a time zone, in the years 1 to 9999.")
    if schedule.is_closed is not None and schedule.on_closed_day not in get_args(OnClosedDay):
        yield "on_closed_day", _('Choose "skip", "next" or "previous".')


def _wrong_rule(schedule: "Schedule") -> Problems:
    kind = kind_of(schedule)
    if kind is Kind.NO_RULE:
        message = _(
            "A recurring job needs a Next Run Date Formula, a cron expression, "
            "No. of Minutes between Runs, a Starting Time or a Rerun Delay."
        )
        yield "recurring", message
    if kind.uses_weekdays and EVERY_DAY.isdisjoint(schedule.days or ()):
        yield "run_on_monday", _("Tick at least one day of the week.")
    if not schedule.recurring:
        return
    if not is_blank(schedule.next_run_date_formula):
        try:
            if not _moves_forward(schedule.next_run_date_formula):
                yield "next_run_date_formula", _("This date formula never leads to a later date.")
        except ValueError as error:
            yield "next_run_date_formula", str(error)
    if schedule.cron.strip():
        try:
            parse_cron(schedule.cron)
        except ValueError as error:
            yield "cron", str(error)


def _is_instant(value: object) -> bool:
    try:
        return isinstance(value, datetime) and bool(utc(value))
    except (ValueError, OverflowError):
        return False


@lru_cache(maxsize=1024)
def _moves_forward(formula: str) -> bool:
    # One leap cycle shows every month length, and every weekday at a month's edge.
    return any(calc_date(formula, day) > day for day in islice(days_from(date(2024, 1, 1)), 4 * 366))
