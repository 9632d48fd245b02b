"""The terms of a date formula: what each does to a date, and its letter in each language."""

from calendar import monthrange
from datetime import date, timedelta
from typing import Literal, NamedTuple

DAYS_IN = {"D": 1, "WD": 1, "W": 7}
MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}


class Term(NamedTuple):
    form: Literal["count", "current", "numbered"]  # 3M, CM, M3
    sign: int
    unit: str  # in English letters
    number: int = 0

    def apply(self, day: date) -> date:
        """Raises ValueError or OverflowError beyond the ends of the calendar."""
        if self.form == "count":
            return _add(day, self.unit, self.sign * self.number)
        if self.form == "current":
            return _edge_of_period(day, self.unit, self.sign)
        return _seek(day, self.unit, self.number, self.sign)


def _clamped(year: int, month: int, day: int) -> date:
    """`month` may lie outside 1 to 12; `day` is cut to the month's end."""
    years, month = divmod(month - 1, 12)
    first = date(year + years, month + 1, 1)
    return first.replace(day=min(day, monthrange(first.year, first.month)[1]))


def _add(day: date, unit: str, count: int) -> date:
    if unit in DAYS_IN:
        return day + timedelta(days=count * DAYS_IN[unit])
    return _clamped(day.year, day.month + count * MONTHS_IN[unit], day.day)


def _edge_of_period(day: date, unit: str, sign: int) -> date:
    if unit in ("D", "WD"):
        return day
    if unit == "W":
        return day + timedelta(days=(6 if sign > 0 else 0) - day.weekday())
    length = MONTHS_IN[unit]
    first_month = day.month - (day.month - 1) % length
    if sign > 0:
        return _clamped(day.year, first_month + length - 1, 31)
    return date(day.year, first_month, 1)


def _seek(day: date, unit: str, number: int, sign: int) -> date:
    def carry(current: int, wanted: int) -> int:
        """0 if `wanted` is still to come in this period, else one period in the sign's direction."""
        return 0 if (wanted - current) * sign > 0 else sign

    if unit == "WD":
        weekday = day.isoweekday()
        return day + timedelta(days=number - weekday + 7 * carry(weekday, number))
    if unit == "D":
        return _clamped(day.year, day.month + carry(day.day, number), number)
    if unit == "W":
        year, week, _ = day.isocalendar()
        year += carry(week, number)
        last_week = date(year, 12, 28).isocalendar().week
        return date.fromisocalendar(year, min(number, last_week), 1)
    if unit == "Y":
        return date(day.year + (number - day.year - 1) % 100 + 1, 1, 1)
    month = (number - 1) * MONTHS_IN[unit] + 1
    return date(day.year + carry(day.month, month), month, 1)


ENGLISH = ("C", "D", "WD", "W", "M", "Q", "Y")

# In the order of ENGLISH: current, day, weekday, week, month, quarter, year.
LETTERS: dict[str, tuple[str, ...]] = {
    "en": ENGLISH,
    "cs": ("B", "D", "DT", "T", "M", "K", "R"),
    "da": ("L", "D", "UD", "U", "M", "K", "Å"),
    "de": ("L", "T", "WT", "W", "M", "Q", "J"),
    "es": ("P", "D", "DS", "S", "M", "T", "A"),
    "fi": ("N", "P", "VP", "VI", "K", "Q", "V"),
    "fr": ("F", "J", "JS", "S", "M", "T", "A"),
    "is": ("L", "D", "VD", "V", "M", "F", "Á"),
    "it": ("C", "G", "GS", "S", "M", "T", "A"),
    "nb": ("N", "D", "UD", "U", "M", "K", "Å"),
    "nl": ("L", "D", "WD", "W", "M", "K", "J"),
    "pl": ("B", "D", "DT", "T", "M", "K", "R"),
    "pt": ("C", "D", "DS", "S", "M", "T", "A"),
    "sv": ("L", "D", "VD", "V", "M", "K", "Å"),
}

ALIASES = {"no": "nb", "nn": "nb"}


def letters_of(language: str | None) -> tuple[str, ...]:
    """The letters for a code such as "de", "de-at" or "pt_BR"; English if it has none of its own."""
    code = (language or "en").lower().replace("_", "-").partition("-")[0]
    return LETTERS.get(ALIASES.get(code, code), ENGLISH)
