"""A table as a PDF: A4, turned or widened when the columns need it, with the heading on every page."""

from __future__ import annotations

from datetime import datetime, time
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import import_extra
from .cells import Cell, ReportError, as_text, is_number
from .pdf_type import Typesetter
from .tables import Table

# Lengths are millimetres, font sizes points.
_A4_SHORT = 210
_A4_LONG = 297
_MARGIN = 15
_PADDING = 1.5
_LINE = 4.2
_FONT_SIZE = 8
#: A column may be squeezed to this width, at which a date with its time still fits.
_NARROW = 36
_SAMPLE_ROWS = 2000
_MOST_HEADING_LINES = 12


def write(table: Table, path: Path) -> None:
    pdf = import_extra("fpdf", "pdf", ReportError).FPDF()
    rows = iter(table)
    sample = list(islice(rows, _SAMPLE_ROWS))
    pages = _Pages(pdf, table, sample)
    for number, row in enumerate(chain(sample, rows)):
        pages.add(row, is_shaded=number % 2 == 1)
    if not sample:
        pages.say(_("No rows."))
    pdf.output(path)


class _Pages:
    def __init__(self, pdf: Any, table: Table, sample: list[list[Cell]]) -> None:
        self._pdf = pdf
        self._table = table
        self._type = Typesetter(pdf)
        pdf.set_title(table.title)
        pdf.set_auto_page_break(False)
        # A cell that says "{nb}" is not the number of pages.
        pdf.alias_nb_pages(None)
        pdf.c_margin = 0
        self._names = [self._type.printable(name) for name in table.columns]
        columns = [[row[index] for row in sample] for index in range(len(self._names))]
        self._are_numeric = [any(map(is_number, cells)) for cells in columns]
        # Amounts line up when a column's decimals all have as many places.
        self._places = [max((p for p in map(_places, cells) if p <= 6), default=0) for cells in columns]
        self._size, self._widths = _fit(self._natural_widths(columns))
        self._bottom = self._size[1] - _MARGIN
        self._begin_page()

    def _text(self, cell: Cell, places: int) -> str:
        if isinstance(cell, bool):
            cell = _("Yes") if cell else _("No")
        elif isinstance(cell, datetime | time):
            cell = cell.replace(microsecond=0)
        elif isinstance(cell, float):
            cell = f"{cell:.15g}"
        elif isinstance(cell, Decimal) and _places(cell) < places:
            cell = f"{cell:.{places}f}"
        return self._type.printable(as_text(cell))

    def _natural_widths(self, columns: list[list[Cell]]) -> list[float]:
        def widest(texts: Any) -> float:
            lines = (line[:200] for text in texts for line in text.split("\n"))
            return max(map(self._type.width, lines), default=0)

        self._type.use(_FONT_SIZE, bold=True)
        headings = [widest([name]) for name in self._names]
        self._type.use(_FONT_SIZE)
        # Numbers get room to grow in the rows that were not measured.
        spare = [self._type.width("000") if numeric else 0.1 for numeric in self._are_numeric]
        return [
            max(heading, widest(self._text(cell, places) for cell in cells) + extra, 8) + 2 * _PADDING
            for heading, cells, places, extra in zip(headings, columns, self._places, spare, strict=True)
        ]

    def _begin_page(self) -> None:
        pdf = self._pdf
        right = self._size[0] - _MARGIN
        pdf.add_page(format=self._size)
        self._y: float = _MARGIN
        self._type.use(13, bold=True)
        for line in islice(self._type.lines(self._type.printable(self._table.title), right - _MARGIN), 6):
            self._type.draw(line, _MARGIN, self._y, 6)
            self._y += 6
        self._y += 3
        self._type.use(7)
        page = self._type.printable(_("Page %d") % pdf.page)
        self._type.draw(f"{self._table.made_at:%Y-%m-%d %H:%M %Z}", _MARGIN, self._bottom + 3, _LINE)
        self._type.draw(page, right - self._type.width(page), self._bottom + 3, _LINE)
        self._type.use(_FONT_SIZE, bold=True)
        heading = [lines[:_MOST_HEADING_LINES] for lines in self._wrapped(self._names)]
        self._draw(heading, self._are_numeric, is_shaded=False)
        pdf.line(_MARGIN, self._y, right, self._y)
        self._top = self._y = self._y + 0.5
        self._type.use(_FONT_SIZE)

    def _wrapped(self, texts: list[str]) -> list[list[str]]:
        return [
            list(self._type.lines(text, width - 2 * _PADDING))
            for text, width in zip(texts, self._widths, strict=True)
        ]

    def add(self, row: list[Cell], *, is_shaded: bool) -> None:
        cells = self._wrapped(list(map(self._text, row, self._places)))
        to_right = list(map(is_number, row))
        while any(cells):
            needed = max(map(len, cells))
            room = self._lines_below(self._y)
            # A row moves to the next page whole, unless no page could hold it.
            if room < 1 or room < needed <= self._lines_below(self._top):
                self._begin_page()
                continue
            self._draw([lines[:room] for lines in cells], to_right, is_shaded=is_shaded)
            cells = [lines[room:] for lines in cells]

    def say(self, text: str) -> None:
        self._type.draw(self._type.printable(text), _MARGIN + _PADDING, self._y + 1, _LINE)

    def _lines_below(self, y: float) -> int:
        return int((self._bottom - y - 1) // _LINE)

    def _draw(self, cells: list[list[str]], to_right: list[bool], *, is_shaded: bool) -> None:
        height = max(map(len, cells), default=0) * _LINE + 1
        if is_shaded:
            self._pdf.set_fill_color(242)
            self._pdf.rect(_MARGIN, self._y, sum(self._widths), height, "F")
            self._pdf.set_fill_color(0)
        left: float = _MARGIN
        for lines, width, is_right in zip(cells, self._widths, to_right, strict=True):
            for index, line in enumerate(lines):
                if line:
                    x = left + width - _PADDING - self._type.width(line) if is_right else left + _PADDING
                    self._type.draw(line, x, self._y + 0.5 + index * _LINE, _LINE)
            left += width
        self._y += height


def _places(cell: Cell) -> int:
    return -int(cell.as_tuple().exponent) if isinstance(cell, Decimal) and cell.is_finite() else 0


def _fit(natural: list[float]) -> tuple[tuple[float, float], list[float]]:
    """The page's size, and column widths that fill it."""
    least = [min(width, _NARROW) for width in natural]
    if sum(min(width, 2 * _NARROW) for width in natural) <= _A4_SHORT - 2 * _MARGIN:
        size: tuple[float, float] = (_A4_SHORT, _A4_LONG)
    else:
        size = (max(_A4_LONG, sum(least) + 2 * _MARGIN), _A4_SHORT)
    room = size[0] - 2 * _MARGIN
    if sum(natural) <= room + 1e-6:
        return size, [width * room / sum(natural) for width in natural]
    share = (room - sum(least)) / (sum(natural) - sum(least))
    return size, [low + (width - low) * share for low, width in zip(least, natural, strict=True)]
