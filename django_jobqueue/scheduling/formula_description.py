"""A date formula in words, as the rule of a recurring entry.

The words follow from the dates that it gives, not from its terms: `1M+CM` stays on the month's last day,
and `CM+1M` does not.
"""

from calendar import monthrange
from datetime import date
from functools import lru_cache
from itertools import pairwise

from django.utils.translation import get_language, ngettext
from django.utils.translation import gettext as _

from . import phrases
from .formula.calculation import next_date, to_language
from .formula.parser import parse
from .formula.terms import DAYS_IN, MONTHS_IN, Term
from .kinds import MINUTES_PER_DAY

#: They differ in weekday, day, month and quarter.
_STARTS = (date(2023, 1, 31), date(2023, 2, 1), date(2023, 9, 14))
#: A monthly series then has both kinds of February.
_STEPS = 26

Series = tuple[date, ...]


def describe(formula: str) -> str:
    first, *others = (term for _position, term in parse(formula))
    if first.form == "count" and not others:
        return _interval(first)
    samples = _samples(formula)
    words = samples and (_weekly(samples) or _monthly(samples) or _after_month_end(first, others))
    return words or _("By date formula %(formula)s") % {"formula": to_language(formula, get_language())}


def _interval(term: Term) -> str:
    if term.unit in DAYS_IN and term.unit != "W":
        return phrases.every(term.number * MINUTES_PER_DAY)
    count = term.number * MONTHS_IN.get(term.unit, 1)
    if term.unit == "W":
        one = _("Every week")
        many = ngettext("Every %(count)d week", "Every %(count)d weeks", count)
    elif count % 12:
        one = _("Every month")
        many = ngettext("Every %(count)d month", "Every %(count)d months", count)
    else:
        count //= 12
        one = _("Every year")
        many = ngettext("Every %(count)d year", "Every %(count)d years", count)
    return one if count == 1 else many % {"count": count}


@lru_cache(maxsize=1024)
def _samples(formula: str) -> tuple[Series, ...]:
    """Empty if a series ends."""
    samples = []
    for start in _STARTS:
        series = [start]
        while len(series) <= _STEPS:
            if (following := next_date(formula, series[-1])) is None:
                return ()
            series.append(following)
        samples.append(tuple(series[1:]))
    return tuple(samples)


def _weekly(samples: tuple[Series, ...]) -> str:
    gaps = {(later - day).days for series in samples for day, later in pairwise(series)}
    weekdays = {day.weekday() for series in samples for day in series}
    return phrases.every_weekday(weekdays) if gaps == {7} and len(weekdays) == 1 else ""


def _monthly(samples: tuple[Series, ...]) -> str:
    days = [day for series in samples for day in series]
    months = {day.month for day in days}
    gaps = {
        (later.year - day.year) * 12 + later.month - day.month
        for series in samples
        for day, later in pairwise(series)
    }
    # Otherwise the months depend on the first date.
    if gaps != {12 / len(months)}:
        return ""
    before_end = {_length_of_month(day) - day.day for day in days}
    number = max(day.day for day in days)
    if before_end != {0} and all(day.day == number for day in days):
        return phrases.on_days([number], months)
    if len(before_end) == 1:
        return phrases.before_month_end(min(before_end), months)
    if all(day.day == min(number, _length_of_month(day)) for day in days):
        return _("%(rule)s (the last day of a shorter month)") % {"rule": phrases.on_days([number], months)}
    return ""


def _after_month_end(first: Term, others: list[Term]) -> str:
    """`CM+1M` drifts through the month, so only its terms can describe it."""
    match first, others:
        case Term("current", 1, "M"), [Term("count", 1, "M", count)]:
            return ngettext(
                "%(count)d month after the last day of the previous run's month",
                "%(count)d months after the last day of the previous run's month",
                count,
            ) % {"count": count}
    return ""


def _length_of_month(day: date) -> int:
    return monthrange(day.year, day.month)[1]
