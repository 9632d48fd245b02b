"""A schedule in words."""

from typing import TYPE_CHECKING

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from . import cron_description, formula_description, phrases
from .kinds import Kind, kind_of

if TYPE_CHECKING:
    from .schedule import Schedule


def describe(schedule: "Schedule", calendar_name: str) -> str:
    if problems := schedule.problems():
        return _("Invalid schedule: %(problems)s") % {"problems": " ".join(problems.values())}
    kind = kind_of(schedule)
    limits = [
        _hours(schedule, kind),
        phrases.on_weekdays(schedule.days) if kind.uses_weekdays else "",
        _calendar(schedule, kind, calendar_name),
    ]
    # The zone says nothing about an entry that never looks at a clock.
    zone = schedule.time_zone if kind.is_dated or any(limits) else ""
    return ", ".join(filter(None, [_rule(schedule, kind), *limits, zone]))


def _rule(schedule: "Schedule", kind: Kind) -> str:
    match kind:
        case Kind.FORMULA:
            return formula_description.describe(schedule.next_run_date_formula)
        case Kind.CRON:
            return cron_description.describe(schedule.cron)
        case Kind.WHOLE_DAYS | Kind.INTERVAL:
            return phrases.every(schedule.minutes_between_runs)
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


def _hours(schedule: "Schedule", kind: Kind) -> str:
    start = schedule.starting_time
    end = schedule.ending_time
    if kind is Kind.CRON or (start is None and end is None):
        return ""
    times = {"start": phrases.clock(start), "end": phrases.clock(end)}
    if start is None:
        return _("until %(end)s") % times
    if start == end or (kind.is_dated and end is None):
        return _("at %(start)s") % times
    if kind.is_dated:
        return _("at %(start)s (%(end)s at the latest)") % times
    return (_("from %(start)s") if end is None else _("%(start)s to %(end)s")) % times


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
