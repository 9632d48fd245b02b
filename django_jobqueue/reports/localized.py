"""A cell as the project's language writes it."""

from datetime import date, datetime, time
from decimal import Decimal

from django.utils import formats
from django.utils.translation import gettext as _

from .cells import Cell, as_text


def text(cell: Cell, *, places: int = 0, is_amount: bool = False) -> str:
    """A number is padded to `places`, and never rounded.

    A whole number may be a year or an account, so it gets thousands separators only with `is_amount`.
    """
    if isinstance(cell, bool):
        return _("Yes") if cell else _("No")
    if isinstance(cell, float | Decimal) or (isinstance(cell, int) and is_amount):
        number = _decimal(cell)
        if not number.is_finite():
            return as_text(cell)
        return formats.number_format(number, max(places, places_of(number)), True, force_grouping=True)
    if isinstance(cell, datetime):
        return f"{text(cell.date())} {text(cell.time())}"
    if isinstance(cell, date):
        return formats.date_format(cell, "SHORT_DATE_FORMAT", True)
    return as_text(cell.replace(microsecond=0) if isinstance(cell, time) else cell)


def places_of(cell: Cell) -> int:
    if not isinstance(cell, float | Decimal) or not (number := _decimal(cell)).is_finite():
        return 0
    return max(-int(number.as_tuple().exponent), 0)


def _decimal(number: int | float | Decimal) -> Decimal:
    return Decimal(f"{number:.15g}" if isinstance(number, float) else number)
