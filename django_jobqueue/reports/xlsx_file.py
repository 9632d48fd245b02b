"""A table as an Excel workbook, written row by row. Its last sheet names the options."""

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import import_extra
from .cells import Cell, ReportError, as_text, is_number, plain
from .formats import CELL_CHARACTERS, SHEET_COLUMNS, SHEET_ROWS, fits_excel_cell
from .tables import Document

#: Excel's limits for numbers and times.
_DIGITS = 15
_LAST_MOMENT = datetime(9999, 12, 31, 23, 59, 59)
_LONGEST_DURATION = _LAST_MOMENT - datetime(1899, 12, 30)

_SAMPLE_ROWS = 200
#: Widths are in characters.
_WIDEST = 60
_PORTRAIT_WIDTH = 90
#: Excel's number for the paper size.
_A4 = 9


def write(table: Document, path: Path) -> None:
    xlsxwriter = import_extra("xlsxwriter", "xlsx", ReportError)
    if len(table.columns) > SHEET_COLUMNS:
        raise ReportError(_("An Excel sheet holds at most 16,384 columns. Choose CSV."))
    rows = iter(table)
    sample = list(islice(rows, _SAMPLE_ROWS))
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    try:
        sheets = _Sheets(book, table, sample)
        for number, row in enumerate(chain(sample, rows), 1):
            table.totals.add(row, number)
            sheets.add(row, number)
        sheets.end_table()
        sheets.add_options()
        book.close()
    finally:
        for sheet in book.worksheets():
            sheet._opt_close()


class _Sheets:
    def __init__(self, book: Any, table: Document, sample: list[list[Cell]]) -> None:
        self._book = book
        self._table = table
        self._columns = table.columns
        self._options_name = _sheet_name(_("Options"))
        self._name = _sheet_name(table.title)
        # Excel keeps "History" for itself.
        if self._name.lower() in ("", "history", self._options_name.lower()):
            self._name = "Report"
        columns = list(zip(table.columns, *sample, strict=True))
        self._widths = [max(map(_width, column)) for column in columns]
        self._are_numeric = [any(map(is_number, column)) for column in columns]
        self._formats: dict[tuple[object, ...], Any] = {}
        self._begin_sheet()

    def _begin_sheet(self) -> None:
        earlier = len(self._book.worksheets())
        self._add_sheet(f"{self._name} ({earlier + 1})" if earlier else self._name)
        self._sheet.freeze_panes(1, 0)
        self._sheet.repeat_rows(0)
        for column, name in enumerate(self._columns):
            self._require_room(name, 0, column)
            # The indent keeps a heading clear of its filter button.
            place: dict[str, Any] = {"align": "right", "indent": 2} if self._are_numeric[column] else {}
            self._write(column, name, bold=True, bottom=1, **place)

    def _add_sheet(self, name: str) -> None:
        self._sheet = self._book.add_worksheet(name)
        self._sheet.set_paper(_A4)
        self._sheet.fit_to_pages(1, 0)
        self._row = 0

    def _end_sheet(self, last_row: int) -> None:
        for column, width in enumerate(self._widths):
            self._sheet.set_column(column, column, width)
        if sum(self._widths) > _PORTRAIT_WIDTH:
            self._sheet.set_landscape()
        if self._columns:
            self._sheet.autofilter(0, 0, last_row, len(self._columns) - 1)

    def _next_row(self) -> None:
        """A table that is too long for one sheet goes on in another."""
        if self._row + 1 == SHEET_ROWS:
            self._end_sheet(self._row)
            self._begin_sheet()
        self._row += 1

    def add(self, cells: list[Cell], number: int) -> None:
        self._next_row()
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                self._require_room(cell, number, column)
            if cell is not None:
                self._write(column, cell, is_amount=column in self._table.totals)

    def end_table(self) -> None:
        if not self._table.totals:
            self._end_sheet(self._row)
            return
        self._next_row()
        for column, cell in enumerate(self._table.totals.row()):
            self._write(column, cell, is_amount=True, bold=True, top=1)
            self._widths[column] = max(self._widths[column], _width(cell))
        # Outside the filter, so that sorting leaves the totals where they are.
        self._end_sheet(self._row - 1)

    def add_options(self) -> None:
        table = self._table
        lines: list[tuple[str, list[Cell]]] = [
            (_("Report"), [plain(table.title, None)]),
            *table.options(),
            (_("Run by"), [table.run_by]),
            (_("Run at"), [table.made_at.replace(tzinfo=None, microsecond=0)]),
            (_("Time Zone"), [str(table.made_at.tzinfo)]),
        ]
        self._add_sheet(self._options_name)
        self._sheet.set_column(0, 0, max(_width(label) for label, _values in lines))
        self._sheet.set_column(1, 1, _WIDEST)
        for label, values in lines:
            self._write(0, label, bold=True)
            for value in chain.from_iterable(map(_in_pieces, values or [_("(empty)")])):
                self._write(1, value, align="left")
                self._row += 1

    def _require_room(self, text: str, row: int, column: int) -> None:
        if not fits_excel_cell(text):
            message = _(
                "Row %(row)d, column “%(column)s”: an Excel cell holds at most 32,767 characters. Choose CSV."
            )
            raise ReportError(message % {"row": row, "column": self._columns[column][:100]})

    def _write(self, column: int, cell: Cell, *, is_amount: bool = False, **style: object) -> None:
        """What Excel's own types would falsify is written as text."""
        sheet = self._sheet
        if cell is None:
            sheet.write_blank(self._row, column, None, self._format(style))
        elif isinstance(cell, bool):
            sheet.write_boolean(self._row, column, cell, self._format(style))
        elif isinstance(cell, int | float | Decimal):
            if pattern := _number_pattern(cell, is_amount):
                sheet.write_number(self._row, column, cell, self._format({"num_format": pattern, **style}))
            else:
                sheet.write_string(
                    self._row, column, as_text(cell), self._format({"align": "right", **style})
                )
        elif pattern := _time_pattern(cell):
            sheet.write_datetime(self._row, column, cell, self._format({"num_format": pattern, **style}))
        else:
            sheet.write_string(self._row, column, as_text(cell), self._format(style))

    def _format(self, style: dict[str, object]) -> Any:
        key = tuple(style.items())
        if key and key not in self._formats:
            self._formats[key] = self._book.add_format(style)
        return self._formats.get(key)


def _sheet_name(title: str) -> str:
    """Excel allows 31 characters, counted in UTF-16, of which a further sheet's number takes some."""
    return re.sub(r"[\[\]:*?/\\'\x00-\x1f\U00010000-\U0010ffff]", " ", title)[:25].strip()


def _width(cell: Cell) -> int:
    length = len(as_text(cell))
    separators = length // 3 if is_number(cell) else 0
    return min(length + separators + 5, _WIDEST)


def _in_pieces(cell: Cell) -> list[Cell]:
    """A long option goes on in the next row, rather than failing the report."""
    if not isinstance(cell, str):
        return [cell]
    size = CELL_CHARACTERS // 2
    return [cell[start : start + size] for start in range(0, len(cell) or 1, size)]


def _number_pattern(number: int | float | Decimal, is_amount: bool) -> str | None:
    any_places = f"#,##0.00{'#' * (_DIGITS - 2)}" if is_amount else "General"
    if isinstance(number, float):
        return any_places if math.isfinite(number) else None
    if (isinstance(number, Decimal) and not number.is_finite()) or not -(10**_DIGITS) < number < 10**_DIGITS:
        return None
    if isinstance(number, int):
        return "#,##0" if is_amount else "0"
    if Decimal(f"{float(number):.{_DIGITS}g}") != number:
        return None
    places = -int(number.as_tuple().exponent)
    if places <= 0:
        return "#,##0"
    return f"#,##0.{'0' * places}" if places <= 6 else any_places


def _time_pattern(cell: Cell) -> str | None:
    if isinstance(cell, date):
        if (cell.year, cell.month) < (1900, 3):
            return None
        if isinstance(cell, datetime):
            # A later fraction of a second would be rounded into the year 10000.
            return "yyyy-mm-dd hh:mm:ss" if cell <= _LAST_MOMENT else None
        return "yyyy-mm-dd"
    if isinstance(cell, timedelta):
        return "[h]:mm:ss" if timedelta() <= cell <= _LONGEST_DURATION else None
    return "hh:mm:ss" if isinstance(cell, time) else None
