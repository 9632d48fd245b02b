"""What each term of a date formula does to a date."""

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
