"""Other programs' cron dialects, rewritten to mean the same in ours."""

import re
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from django.utils.translation import gettext as _

from ...scheduling.cron import ALIASES
from ..rows import BadValue, shown


class Field(NamedTuple):
    low: int
    high: int
    names: tuple[str, ...] = ()

    @property
    def all(self) -> list[int]:
        return list(range(self.low, self.high + 1))


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MINUTE = Field(0, 59)
HOUR = Field(0, 23)
DAY = Field(1, 31)
MONTH = Field(1, 12, _MONTHS)
WEEKDAY = Field(0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat"))
#: Cron, unlike Celery, also knows Sunday as 7.
_WEEKDAY_TO_7 = WEEKDAY._replace(high=7)

CELERY_FIELDS = {
    "minute": MINUTE,
    "hour": HOUR,
    "day_of_month": DAY,
    "month_of_year": MONTH,
    "day_of_week": WEEKDAY,
}

_TERM = re.compile(r"(?:\*|([a-z0-9]{1,9})(?:-([a-z0-9]{1,9}))?)(?:/([0-9]{1,4}))?")


def _no_exact_form(spelled: str) -> BadValue:
    return BadValue(
        _("“%s” is not valid, or has no exact form in a five-field cron expression.") % shown(spelled)
    )


def _number(field: Field, word: str) -> int:
    if word[:3] in field.names:
        return field.low + field.names.index(word[:3])
    if word.isdigit() and int(word) in field.all:
        return int(word)
    raise _no_exact_form(word)


def _expand(field: Field, term: str) -> list[int]:
    """A range may wrap: fri-mon."""
    match = _TERM.fullmatch(term)
    if not match or (match[3] and not (int(match[3]) and (match[2] or not match[1]))):
        raise _no_exact_form(term)
    numbers = field.all
    if match[1]:
        first = _number(field, match[1])
        last = _number(field, match[2] or match[1])
        numbers = (numbers * 2)[first - field.low :][: (last - first) % len(numbers) + 1]
    return numbers[:: int(match[3] or 1)]


def _as_star(field: Field, numbers: set[int]) -> str:
    steps = range(1, len(field.all) // 2 + 1)
    step = next((step for step in steps if numbers == set(field.all[::step])), None)
    return "" if step is None else "*" if step == 1 else f"*/{step}"


def _as_list(numbers: set[int]) -> str:
    ordered = sorted(numbers)
    step = ordered[1] - ordered[0] if len(ordered) > 3 else 1
    if step > 1 and ordered == list(range(ordered[0], ordered[-1] + 1, step)):
        return f"{ordered[0]}-{ordered[-1]}/{step}"
    runs = [[n for _i, n in run] for _k, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _spell(field: Field, numbers: set[int]) -> str:
    return _as_star(field, numbers) or _as_list(numbers)


def celery_numbers(field: Field, spelled: str) -> set[int]:
    terms = (spelled.replace(" ", "").lower() or "*").split(",")
    return {number for term in terms for number in _expand(field, term)}


def from_celery(numbers: Mapping[str, set[int]]) -> str:
    """Celery needs both day fields to match. Cron does so only if one of them starts with a star."""
    minute, hour, day, month, weekday = (
        _spell(field, numbers[name]) for name, field in CELERY_FIELDS.items()
    )
    if "*" not in day + weekday:
        days = numbers["day_of_month"]
        weeks = sorted({(number + 6) // 7 for number in days})
        if days != {number for number in DAY.all if (number + 6) // 7 in weeks}:
            message = _(
                "Celery needs both day %(day)s and weekday %(weekday)s to match. Cron cannot say that."
            )
            raise BadValue(message % {"day": day, "weekday": weekday})
        day = "*"
        weekday = ",".join(f"{one}#{week}" for one in sorted(numbers["day_of_week"]) for week in weeks)
    return f"{minute} {hour} {day} {month} {weekday}"


def from_croniter(expression: str) -> str:
    """croniter lets either day field match unless one is a bare star."""
    if expression.strip().lower() in ALIASES:
        return expression.strip().lower()
    parts = expression.lower().split()
    if len(parts) < 5 or parts[5:] not in ([], ["0"], ["00"], ["0", "*"]):
        raise _no_exact_form(expression)
    minute, hour, month = (
        _spell(field, _croniter_numbers(field, parts[index]))
        for index, field in ((0, MINUTE), (1, HOUR), (3, MONTH))
    )
    day = _croniter_days(parts[2])
    weekday = _croniter_weekdays(parts[4])
    # Beside a second day field, what croniter makes of these depends on how they are spelled.
    if "*" not in (day, weekday) and (
        re.search("[#L]", weekday) or day in ("1-31", "1-31,L") or weekday == "0-6"
    ):
        raise _no_exact_form(expression)
    return f"{minute} {hour} {day} {month} {weekday}"


def _croniter_numbers(field: Field, spelled: str) -> set[int]:
    numbers: set[int] = set()
    top = WEEKDAY.high if field is _WEEKDAY_TO_7 else field.high
    for term in spelled.split(","):
        term = re.sub(r"^(\w+)/", rf"\1-{top}/", re.sub(r"^\*/", f"{field.low}-{top}/", term))
        found = _expand(field, term)
        if match := re.match(r"(\w+)-(\w+)", term):
            first = _number(field, match[1])
            last = _number(field, match[2])
            # croniter takes 5-5 for the whole cycle, and its versions step over a wrap differently.
            if first == last or (first > last and ("/" in term or first > top)):
                raise _no_exact_form(term)
        numbers.update(found)
    return numbers


def _croniter_days(spelled: str) -> str:
    terms = spelled.split(",")
    if "*" in terms or spelled == "?":
        return "*"
    numbered = ",".join(term for term in terms if term != "l")
    found = [_as_list(_croniter_numbers(DAY, numbered))] if set(terms) != {"l"} else []
    return ",".join([*found, "L"] if "l" in terms else found)


def _croniter_weekdays(spelled: str) -> str:
    if "*" in spelled.split(",") or spelled == "?":
        return "*"
    if not re.search(r"#|(^|,)l", spelled):
        return _as_list({number % 7 for number in _croniter_numbers(_WEEKDAY_TO_7, spelled)})
    terms = []
    for term in spelled.split(","):
        if match := re.fullmatch(r"l([0-7])", term):
            terms.append(f"{int(match[1]) % 7}L")
        elif match := re.fullmatch(r"([a-z]{3}|[0-7])#([1-5])", term):
            terms.append(f"{_number(_WEEKDAY_TO_7, match[1]) % 7}#{match[2]}")
        else:
            raise _no_exact_form(spelled)
    return ",".join(terms)
