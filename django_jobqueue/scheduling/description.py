"""A schedule in words."""

from datetime import time
from typing import TYPE_CHECKING

from django.utils.dates import WEEKDAYS
from django.utils.translation import get_language, ngettext
from django.utils.translation import gettext as _

from .days import EVERY_DAY
from .formula.calculation import to_language
from .kinds import MINUTES_PER_DAY, Kind, kind_of

if TYPE_CHECKING:
    from .schedule import Schedule


def describe(schedule: "Schedule", calendar_name: str) -> str:
    if problems := schedule.problems():
        return _("Invalid schedule: %(problems)s") % {"problems": " ".join(problems.values())}
    kind = kind_of(schedule)
    limits = [
        _hours(schedule, kind),
        _weekdays(schedule.days) if kind.uses_weekdays else "",
        _calendar(schedule, kind, calendar_name),
    ]
    # The zone says nothing about an entry that never looks at a clock.
    zone = schedule.time_zone if kind.is_dated or any(limits) else ""
    return ", ".join(filter(None, [_rule(schedule, kind), *limits, zone]))


def _rule(schedule: "Schedule", kind: Kind) -> str:
    match kind:
        case Kind.FORMULA:
            formula = to_language(schedule.next_run_date_formula, get_language())
            return _("By date formula %(formula)s") % {"formula": formula}
        case Kind.CRON:
            return _('By cron "%(cron)s"') % {"cron": " ".join(schedule.cron.split())}
        case Kind.WHOLE_DAYS | Kind.INTERVAL:
            return _every(schedule.minutes_between_runs)
        case Kind.DAILY:
            return _("Once a day")
        case Kind.CONTINUOUS:
            return ngettext(
                "Continuously, %(count)d second after each run",
                "Continuously, %(count)d seconds after each run",
                schedule.rerun_delay,
            ) % {"count": schedule.rerun_delay}
        case _:
            return _("Once")


def _every(minutes: int) -> str:
    # The singulars stand apart: in some languages the singular form also serves 21 and 31.
    if minutes % MINUTES_PER_DAY == 0:
        count = minutes // MINUTES_PER_DAY
        one = _("Every day")
        many = ngettext("Every %(count)d day", "Every %(count)d days", count)
    elif minutes % 60 == 0:
        count = minutes // 60
        one = _("Every hour")
        many = ngettext("Every %(count)d hour", "Every %(count)d hours", count)
    else:
        count = minutes
        one = _("Every minute")
        many = ngettext("Every %(count)d minute", "Every %(count)d minutes", count)
    return one if count == 1 else many % {"count": count}


def _hours(schedule: "Schedule", kind: Kind) -> str:
    start = schedule.starting_time
    end = schedule.ending_time
    if kind is Kind.CRON or (start is None and end is None):
        return ""
    times = {"start": _clock(start), "end": _clock(end)}
    if start is None:
        return _("until %(end)s") % times
    if start == end or (kind.is_dated and end is None):
        return _("at %(start)s") % times
    if kind.is_dated:
        return _("at %(start)s (%(end)s at the latest)") % times
    return (_("from %(start)s") if end is None else _("%(start)s to %(end)s")) % times


def _clock(value: time | None) -> str:
    return "" if value is None else value.isoformat("seconds" if value.second else "minutes")


def _weekdays(days: frozenset[int]) -> str:
    ticked = sorted(EVERY_DAY & days)
    names = [str(WEEKDAYS[day]) for day in ticked]
    if len(ticked) == 7:
        return ""
    if len(ticked) == 1:
        return _("on %(day)s") % {"day": names[0]}
    if len(ticked) > 2 and ticked[-1] - ticked[0] == len(ticked) - 1:
        return _("%(first)s to %(last)s") % {"first": names[0], "last": names[-1]}
    return _("on %(days)s and %(last)s") % {"days": ", ".join(names[:-1]), "last": names[-1]}


def _calendar(schedule: "Schedule", kind: Kind, name: str) -> str:
    if schedule.is_closed is None:
        return ""
    if not kind.is_dated or schedule.on_closed_day == "skip":
        text = _("not on closed days")
    elif schedule.on_closed_day == "next":
        text = _("moved from closed days to the next working day")
    else:
        text = _("moved from closed days to the previous working day")
    return f"{text} ({name})" if name else text
