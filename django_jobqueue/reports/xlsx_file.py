"""A table as an Excel workbook, written row by row."""

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import import_extra
from .cells import Cell, ReportError, as_text
from .tables import Table

#: Excel's limits. A longer table goes on in further sheets.
SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
_EXACT_BELOW = 10**15

_SAMPLE_ROWS = 200


def write(table: Table, path: Path) -> None:
    xlsxwriter = import_extra("xlsxwriter", "xlsx", ReportError)
    if len(table.columns) > _SHEET_COLUMNS:
        raise ReportError(_("An Excel sheet holds at most 16,384 columns. Choose CSV."))
    rows = iter(table)
    sample = list(islice(rows, _SAMPLE_ROWS))
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    try:
        sheets = _Sheets(book, table, sample)
        for number, row in enumerate(chain(sample, rows), 1):
            sheets.add(row, number)
        sheets.end_sheet()
        book.close()
    finally:
        for sheet in book.worksheets():
            sheet._opt_close()


class _Sheets:
    def __init__(self, book: Any, table: Table, sample: list[list[Cell]]) -> None:
        self._book = book
        self._columns = table.columns
        # Excel counts a name's 31 characters in UTF-16, and keeps "History" for itself.
        name = re.sub(r"[\[\]:*?/\\'\x00-\x1f\U00010000-\U0010ffff]", " ", table.title)[:25].strip()
        self._name = name if name.lower() not in ("", "history") else "Report"
        self._widths = [
            min(max(map(len, map(as_text, column))) + 4, 60)
            for column in zip(table.columns, *sample, strict=True)
        ]
        self._formats: dict[str, Any] = {}
        self._heading = book.add_format({"bold": True, "bottom": 1})
        self._begin_sheet()

    def _begin_sheet(self) -> None:
        earlier = len(self._book.worksheets())
        self._sheet = self._book.add_worksheet(f"{self._name} ({earlier + 1})" if earlier else self._name)
        self._sheet.freeze_panes(1, 0)
        self._row = 0
        for column, (name, width) in enumerate(zip(self._columns, self._widths, strict=True)):
            self._sheet.set_column(column, column, width)
            self._sheet.write_string(0, column, name, self._heading)

    def end_sheet(self) -> None:
        if self._columns:
            self._sheet.autofilter(0, 0, self._row, len(self._columns) - 1)

    def add(self, cells: list[Cell], number: int) -> None:
        if self._row + 1 == SHEET_ROWS:
            self.end_sheet()
            self._begin_sheet()
        self._row += 1
        for column, cell in enumerate(cells):
            if cell is None or self._write_typed(column, cell):
                continue
            text = as_text(cell)
            if len(text) > _CELL_CHARACTERS:
                message = _(
                    "Row %(row)d, column “%(column)s”: "
                    "an Excel cell holds at most 32,767 characters. Choose CSV."
                )
                raise ReportError(message % {"row": number, "column": self._columns[column]})
            self._sheet.write_string(self._row, column, text)

    def _write_typed(self, column: int, cell: Cell) -> bool:
        """False for text, and for what Excel's own types would falsify."""
        if isinstance(cell, str):
            return False
        if isinstance(cell, bool):
            self._sheet.write_boolean(self._row, column, cell)
        elif isinstance(cell, int | float | Decimal):
            if (pattern := _number_pattern(cell)) is None:
                return False
            self._sheet.write_number(self._row, column, cell, self._format(pattern))
        elif pattern := _time_pattern(cell):
            self._sheet.write_datetime(self._row, column, cell, self._format(pattern))
        else:
            return False
        return True

    def _format(self, pattern: str) -> Any:
        if pattern not in self._formats:
            self._formats[pattern] = self._book.add_format({"num_format": pattern})
        return self._formats[pattern]


def _number_pattern(number: int | float | Decimal) -> str | None:
    if isinstance(number, float):
        return "General" if math.isfinite(number) else None
    if (isinstance(number, Decimal) and not number.is_finite()) or abs(int(number)) >= _EXACT_BELOW:
        return None
    places = 0 if isinstance(number, int) else -int(number.as_tuple().exponent)
    if places <= 0:
        return "0"
    return f"#,##0.{'0' * places}" if places <= 6 else "General"


def _time_pattern(cell: Cell) -> str | None:
    if isinstance(cell, date):
        if (cell.year, cell.month) < (1900, 3):
            return None
        return "yyyy-mm-dd hh:mm:ss" if isinstance(cell, datetime) else "yyyy-mm-dd"
    if isinstance(cell, timedelta):
        return "[h]:mm:ss" if cell.days >= 0 else None
    return "hh:mm:ss" if isinstance(cell, time) else None
