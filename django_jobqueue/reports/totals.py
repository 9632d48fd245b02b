"""The sums under a table's columns, added up while its rows pass."""

import math
from collections.abc import Collection
from datetime import timedelta
from decimal import Context, Decimal
from typing import Any

from django.utils.translation import gettext as _

from .cells import Cell, ReportError, as_text, is_number

#: Its own, so that the project's precision rounds no total. Infinity minus infinity is NaN, not an error.
_EXACT = Context(prec=1000, traps=[])


class Totals:
    def __init__(self, columns: list[str], indexes: Collection[int]) -> None:
        self._columns = columns
        self._sums: dict[int, Any] = dict.fromkeys(indexes)
        self._with_floats: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._sums)

    def __contains__(self, index: int) -> bool:
        return index in self._sums

    def add(self, row: list[Cell], number: int) -> None:
        for index, total in self._sums.items():
            if (cell := row[index]) is None or cell == "" or _is_nan(cell):
                continue
            if is_number(cell) and not isinstance(total, timedelta):
                self._sums[index] = _sum(0 if total is None else total, cell)
                if isinstance(cell, float):
                    self._with_floats.add(index)
            elif isinstance(cell, timedelta) and not is_number(total):
                self._sums[index] = (total or timedelta()) + cell
            else:
                message = _("Row %(row)d, column “%(column)s”: “%(value).60s” cannot be added to the total.")
                raise ReportError(
                    message % {"row": number, "column": self._columns[index], "value": as_text(cell)}
                )

    def row(self) -> list[Cell]:
        """The sums so far, with their caption in the first column, unless that has a sum."""
        cells: list[Cell] = [None] * len(self._columns)
        for index, total in self._sums.items():
            cells[index] = 0 if total is None else total
        for index in self._with_floats:
            # Further digits would only be the floats' rounding errors.
            cells[index] = float(f"{self._sums[index]:.15g}")
        if 0 not in self._sums:
            cells[0] = _("Total")
        return cells


def _is_nan(cell: Cell) -> bool:
    """It is how pandas spells an empty cell."""
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return isinstance(cell, float) and math.isnan(cell)


def _sum(one: Any, other: Any) -> int | Decimal:
    if isinstance(one, int) and isinstance(other, int):
        return one + other
    return _EXACT.add(one, Decimal(f"{other:.15g}") if isinstance(other, float) else other)
