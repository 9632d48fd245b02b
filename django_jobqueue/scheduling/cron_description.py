"""A cron expression in words.

cronsim explains any expression, but only in English. So the usual ones are put into the phrases that other
schedules use, which are translated.
"""

from calendar import monthrange
from itertools import pairwise

from cronsim import CronSim
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from . import phrases
from .cron import ANY_START, parse_cron, without_alias
from .days import EVERY_DAY
from .kinds import MINUTES_PER_DAY

_MOST_LISTED = 4
_COMMON_YEAR = 2023


def describe(expression: str) -> str:
    fields = without_alias(expression)
    parsed = CronSim(fields, ANY_START)
    if words := _in_phrases(fields, parsed):
        return words
    is_english = (get_language() or "en").partition("-")[0] == "en"
    return parsed.explain() if is_english else _('By cron "%(cron)s"') % {"cron": fields}


def _in_phrases(fields: str, parsed: CronSim) -> str:
    numbers = [day for day in parsed.weekdays if isinstance(day, int)]
    if not parsed.day_and or len(numbers) < len(parsed.weekdays):
        return ""
    weekdays = {(number - 1) % 7 for number in numbers}
    is_weekly = parsed.days == set(range(1, 32)) and len(parsed.months) == 12
    times = parse_cron(fields).times
    if len(times) > _MOST_LISTED:
        interval = _interval(fields) if is_weekly else ""
        return interval and ", ".join(filter(None, [interval, phrases.on_weekdays(weekdays)]))
    if is_weekly:
        days = phrases.every_weekday(weekdays)
    elif weekdays != EVERY_DAY:
        return ""
    elif parsed.days == {CronSim.LAST}:
        days = phrases.before_month_end(0, parsed.months)
    elif min(parsed.days) > 0 and len(parsed.days) <= _MOST_LISTED:
        days = phrases.on_days(parsed.days, parsed.months)
    else:
        return ""
    words = _("%(days)s at %(times)s") % {"days": days, "times": phrases.listed(map(phrases.clock, times))}
    shortest = min(monthrange(_COMMON_YEAR, month)[1] for month in parsed.months)
    if not is_weekly and max(parsed.days) > shortest:
        return _("%(rule)s (skipped where a month has no such day)") % {"rule": words}
    return words


def _interval(fields: str) -> str:
    """Blank unless the times are evenly spaced, which those of `*/45` are not."""
    times = parse_cron(fields).times
    minutes = [moment.hour * 60 + moment.minute for moment in times]
    gap, *other_gaps = {later - minute for minute, later in pairwise(minutes)}
    if other_gaps:
        return ""
    if minutes[0] == 0 and gap * len(times) == MINUTES_PER_DAY:
        return phrases.every(gap)
    hours = _("%(start)s to %(end)s") % {"start": phrases.clock(times[0]), "end": phrases.clock(times[-1])}
    return f"{phrases.every(gap)}, {hours}"
