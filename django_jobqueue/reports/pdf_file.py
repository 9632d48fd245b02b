"""A table as a PDF: A4, turned or widened when the columns need it, with the heading on every page."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import import_extra
from . import localized
from .cells import Cell, ReportError, is_number
from .options import Option
from .pdf_type import Typesetter
from .tables import Document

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
_WIDEST_LABEL = 60
_MOST_OPTION_LINES = 40
#: Of the options, as the later pages repeat them.
_MOST_SUMMARY_LINES = 2


def write(table: Document, path: Path) -> None:
    pdf = import_extra("fpdf", "pdf", ReportError).FPDF()
    rows = _added_up(table)
    sample = list(islice(rows, _SAMPLE_ROWS))
    with _quiet_font_tools():
        pages = _Pages(pdf, table, sample)
        for number, row in enumerate(chain(sample, rows)):
            pages.add(row, is_shaded=number % 2 == 1)
        if not sample:
            pages.say(_("No rows."))
        if table.totals:
            pages.add_totals(table.totals.row())
        pages.add_footers()
        pdf.output(path)


def _added_up(table: Document) -> Iterator[list[Cell]]:
    for number, row in enumerate(table, 1):
        table.totals.add(row, number)
        yield row


@contextmanager
def _quiet_font_tools() -> Iterator[None]:
    """It logs each step of embedding a font, which would fill the run's output."""
    logger = logging.getLogger("fontTools")
    level = logger.level
    logger.setLevel(level or logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


class _Pages:
    def __init__(self, pdf: Any, table: Document, sample: list[list[Cell]]) -> None:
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
        self._are_numeric = [
            any(map(is_number, cells)) if cells else index in table.totals
            for index, cells in enumerate(columns)
        ]
        # Amounts line up when a column's decimals all have as many places.
        self._places = [
            max((places for places in map(localized.places_of, cells) if places <= 6), default=0)
            for cells in columns
        ]
        self._size, self._widths = _fit(self._natural_widths(columns))
        self._right = self._size[0] - _MARGIN
        self._bottom = self._size[1] - _MARGIN
        options = [self._printable_option(option) for option in table.options()]
        self._type.use(_FONT_SIZE)
        self._summary = self._summary_lines(options)
        self._begin_page()
        self._draw_options(options)
        self._draw_heading()

    def _text(self, column: int, cell: Cell) -> str:
        places = self._places[column]
        is_amount = places > 0 or column in self._table.totals
        return self._type.printable(localized.text(cell, places=places, is_amount=is_amount))

    def _natural_widths(self, columns: list[list[Cell]]) -> list[float]:
        def widest(texts: Iterable[str]) -> float:
            lines = (line[:200] for text in texts for line in text.split("\n"))
            return max(map(self._type.width, lines), default=0)

        totals = self._table.totals.row() if self._table.totals else [None] * len(columns)
        widths = []
        for index, cells in enumerate(columns):
            self._type.use(_FONT_SIZE, bold=True)
            heading = widest([self._names[index]])
            total = widest([self._text(index, totals[index])])
            self._type.use(_FONT_SIZE)
            content = max(total, widest(self._text(index, cell) for cell in cells))
            # Numbers get room to grow in the rows that were not measured.
            may_grow = self._are_numeric[index] and len(cells) == _SAMPLE_ROWS
            spare = self._type.width(",000") if may_grow else 0
            widths.append(max(heading, content + spare, 8) + 0.1 + 2 * _PADDING)
        return widths

    def _printable_option(self, option: Option) -> tuple[str, str]:
        value = "; ".join(map(localized.text, option.values)) or _("(empty)")
        return self._type.printable(option.label, may_spell=True), self._type.printable(value, may_spell=True)

    def _summary_lines(self, options: list[tuple[str, str]]) -> list[str]:
        texts = [f"{label}: {value}".replace("\n", " ") for label, value in options]
        # Long ones last, so that a list does not push out a date.
        texts.sort(key=lambda text: len(text) > 50)
        return self._cut("  |  ".join(texts), self._right - _MARGIN, _MOST_SUMMARY_LINES) if texts else []

    def _cut(self, text: str, room: float, most: int) -> list[str]:
        lines = list(islice(self._type.lines(text, room - self._type.width(" …")), most + 1))
        return lines if len(lines) <= most else [*lines[: most - 1], f"{lines[most - 1]} …"]

    def _begin_page(self) -> None:
        self._pdf.add_page(format=self._size)
        self._y: float = _MARGIN
        self._type.use(13, bold=True)
        title = self._type.printable(self._table.title)
        for line in islice(self._type.lines(title, self._right - _MARGIN), 6):
            self._type.draw(line, _MARGIN, self._y, 6)
            self._y += 6
        self._y += 1.5
        self._type.use(_FONT_SIZE)

    def _draw_options(self, options: list[tuple[str, str]]) -> None:
        widest = max((self._type.width(label) for label, _value in options), default=0)
        room = min(widest + 0.1, _WIDEST_LABEL)
        left = _MARGIN + room + 4
        for label, value in options:
            labels = self._type.lines(label, room)
            values = self._cut(value, self._right - left, _MOST_OPTION_LINES)
            for label_line, value_line in zip_longest(labels, values, fillvalue=""):
                if self._lines_below(self._y) < 1:
                    self._begin_page()
                self._draw_grey(label_line, _MARGIN, self._y)
                self._type.draw(value_line, left, self._y, _LINE)
                self._y += _LINE
        if self._lines_below(self._y) < _MOST_HEADING_LINES + 3:
            self._begin_page()

    def _continue_table(self) -> None:
        """A page that is read by itself must not pass for the unfiltered whole."""
        self._begin_page()
        for line in self._summary:
            self._draw_grey(line, _MARGIN, self._y)
            self._y += _LINE
        self._draw_heading()

    def _draw_heading(self) -> None:
        self._y += 3
        self._type.use(_FONT_SIZE, bold=True)
        heading = [lines[:_MOST_HEADING_LINES] for lines in self._wrapped(self._names)]
        self._draw(heading, self._are_numeric, is_shaded=False)
        self._pdf.line(_MARGIN, self._y, self._right, self._y)
        self._top = self._y = self._y + 0.5
        self._type.use(_FONT_SIZE)

    def _draw_grey(self, line: str, x: float, y: float) -> None:
        self._pdf.set_text_color(90)
        self._type.draw(line, x, y, _LINE)
        self._pdf.set_text_color(0)

    def _wrapped(self, texts: list[str]) -> list[list[str]]:
        return [
            list(self._type.lines(text, width - 2 * _PADDING))
            for text, width in zip(texts, self._widths, strict=True)
        ]

    def _lines_of(self, row: list[Cell]) -> list[list[str]]:
        return self._wrapped([self._text(column, cell) for column, cell in enumerate(row)])

    def add(self, row: list[Cell], *, is_shaded: bool) -> None:
        cells = self._lines_of(row)
        to_right = list(map(is_number, row))
        while any(cells):
            needed = max(map(len, cells))
            room = self._lines_below(self._y)
            # A row moves to the next page whole, unless no page could hold it.
            if room < 1 or room < needed <= self._lines_below(self._top):
                self._continue_table()
                continue
            self._draw([lines[:room] for lines in cells], to_right, is_shaded=is_shaded)
            cells = [lines[room:] for lines in cells]

    def add_totals(self, row: list[Cell]) -> None:
        self._type.use(_FONT_SIZE, bold=True)
        cells = self._lines_of(row)
        if self._lines_below(self._y + 1) < max(map(len, cells)):
            self._continue_table()
            self._type.use(_FONT_SIZE, bold=True)
        self._pdf.line(_MARGIN, self._y + 0.5, self._right, self._y + 0.5)
        self._y += 1
        self._draw(cells, list(map(is_number, row)), is_shaded=False)

    def add_footers(self) -> None:
        """Last, when the number of pages is known."""
        table = self._table
        made_at = f"{localized.text(table.made_at.date())} {table.made_at:%H:%M %Z}"
        run = _("Run by %(user)s on %(time)s") % {"user": table.run_by, "time": made_at}
        run = self._type.printable(run, may_spell=True)
        count = self._pdf.page
        for number in range(1, count + 1):
            self._pdf.page = number
            # fpdf2 writes a font into a page only when it differs from the one before.
            self._type.use(_FONT_SIZE)
            self._type.use(7)
            page = self._type.printable(_("Page %(page)d of %(pages)d") % {"page": number, "pages": count})
            left_of_page = self._right - self._type.width(page)
            for index, line in enumerate(islice(self._type.lines(run, left_of_page - _MARGIN - 5), 2)):
                self._draw_grey(line, _MARGIN, self._bottom + 3 + index * 3)
            self._draw_grey(page, left_of_page, self._bottom + 3)

    def say(self, text: str) -> None:
        self._type.draw(self._type.printable(text), _MARGIN + _PADDING, self._y + 1, _LINE)
        self._y += _LINE + 2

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
