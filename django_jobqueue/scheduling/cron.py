"""Five-field cron expressions, as the days and the times of day that they name.

cronsim reads the expression and matches the days. Its iterator is not used: it can go backwards in
the repeated autumn hour, and it knows no business calendar.
"""

from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache

from cronsim import CronSim, CronSimError

from .days import DayTest, days_from
from .translation import gettext as _

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
ANY_START = datetime(2001, 1, 1)


@dataclass(frozen=True)
class Cron:
    is_planned: DayTest
    times: tuple[time, ...]
    every_hour: bool


def without_alias(expression: str) -> str:
    return " ".join(ALIASES.get(expression.strip().lower(), expression).split())


@lru_cache(maxsize=1024)
def parse_cron(expression: str) -> Cron:
    """Raises ValueError with a message for people."""
    fields = without_alias(expression).split()
    if len(fields) != 5:
        message = _(
            "A cron expression has five fields (minute, hour, day of month, month, day of week) "
            "or is one of %(aliases)s."
        )
        raise ValueError(message % {"aliases": ", ".join(ALIASES)})
    _check_each(fields)
    never = _("This cron expression never fires: no date matches it.")
    try:
        parsed = CronSim(" ".join(fields), ANY_START)
    except CronSimError:  # each field is fine alone, so this is a 30 February
        raise ValueError(never) from None

    def is_planned(day: date) -> bool:
        return day.month in parsed.months and parsed.match_day(day)

    if not any(map(is_planned, days_from(ANY_START.date()))):
        raise ValueError(never)
    times = sorted(time(hour, minute) for hour in parsed.hours for minute in parsed.minutes)
    return Cron(is_planned, tuple(times), every_hour=len(parsed.hours) == 24)


def _check_each(fields: list[str]) -> None:
    for index, field in enumerate(fields):
        try:
            CronSim(" ".join(field if other == index else "*" for other in range(5)), ANY_START)
        except (CronSimError, AssertionError, TypeError, ValueError):  # cronsim fails in these ways too
            names = (_("minute"), _("hour"), _("day of month"), _("month"), _("day of week"))
            message = _('"%(value)s" is not a valid %(field)s in a cron expression.')
            raise ValueError(message % {"value": field[:50], "field": names[index]}) from None
