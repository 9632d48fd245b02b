"""Days and times in words, for schedules of every kind."""

from collections.abc import Collection, Iterable
from datetime import time

from django.utils.dates import MONTHS, WEEKDAYS
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from .days import EVERY_DAY
from .kinds import MINUTES_PER_DAY


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return _("%(others)s and %(last)s") % {"others": ", ".join(others), "last": last} if others else last


def clock(value: time | None) -> str:
    return "" if value is None else value.isoformat("seconds" if value.second else "minutes")


def every(minutes: int) -> str:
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


def on_weekdays(days: Collection[int]) -> str:
    """As a limit to a rule. Monday is 0."""
    ticked = sorted(EVERY_DAY.intersection(days))
    if len(ticked) == 7:
        return ""
    return _range_of(ticked) or _("on %(day)s") % {"day": listed(WEEKDAYS[day] for day in ticked)}


def every_weekday(days: Collection[int]) -> str:
    """As a rule of its own."""
    ticked = sorted(days)
    if len(ticked) == 7:
        return _("Every day")
    return _range_of(ticked) or _("Every %(weekdays)s") % {
        "weekdays": listed(WEEKDAYS[day] for day in ticked)
    }


def _range_of(ticked: list[int]) -> str:
    if len(ticked) > 2 and ticked[-1] - ticked[0] == len(ticked) - 1:
        return _("%(first)s to %(last)s") % {"first": WEEKDAYS[ticked[0]], "last": WEEKDAYS[ticked[-1]]}
    return ""


def on_days(numbers: Collection[int], months: Collection[int]) -> str:
    values = {"days": listed(sorted(numbers)), "months": _months(months)}
    return ngettext("On day %(days)s of %(months)s", "On days %(days)s of %(months)s", len(numbers)) % values


def before_month_end(days: int, months: Collection[int]) -> str:
    values = {"count": days, "months": _months(months)}
    if not days:
        return _("On the last day of %(months)s") % values
    return (
        ngettext(
            "%(count)d day before the last day of %(months)s",
            "%(count)d days before the last day of %(months)s",
            days,
        )
        % values
    )


def _months(months: Collection[int]) -> str:
    # Translators: as in "On the last day of each month".
    return _("each month") if len(months) == 12 else listed(MONTHS[month] for month in sorted(months))
