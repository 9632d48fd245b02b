"""Records, from a table whose header has to be found or from JSON objects."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

from django.utils.translation import gettext as _

from ..rows import MAX_BYTES, Row, TransferError, shown
from . import values

#: A header is looked for in this many rows that are not blank.
HEADER_SEARCH = 30
MAX_COLUMNS = 256
#: As a spreadsheet writes them to CSV. Hashes stand for a value that was too wide for its column.
_ERROR = re.compile(r"#(N/A|NV|NAME\?|(DIV/0|REF|VALUE|NUM|NULL|SPILL|BEZUG|WERT|ZAHL)!|#{4,})")

Line = tuple[int, Sequence[Any]]


@dataclass
class Record:
    place: str
    cells: dict[str, Any]
    #: For each of `cells`, the name that the file uses.
    headings: dict[str, str]
    #: The headings with a value that the source has no name for.
    unknown: list[str] = field(default_factory=list)
    problem: str = ""
    in_table: bool = False

    def row(self) -> Row:
        row = Row(self.place, columns=dict(self.headings), is_in_table=self.in_table)
        if self.problem:
            row.refuse("", self.problem)
        return row


class Vocabulary:
    """The spellings of a source's columns."""

    def __init__(self, spellings: Mapping[str, Iterable[str]], header_needs: Iterable[set[str]]) -> None:
        self._names = {values.name_key(one): name for name, others in spellings.items() for one in others}
        self._header_needs = list(header_needs)

    def names(self, headings: Iterable[Any]) -> list[str]:
        return [self._names.get(values.name_key(heading), "") for heading in headings]

    def fit(self, headings: Iterable[Any]) -> int:
        """How many of the headings it knows; 0 if they are no header."""
        names = set(self.names(headings)) - {""}
        return len(names) if any(needed <= names for needed in self._header_needs) else 0

    def from_object(self, place: str, item: Any) -> Record:
        if not isinstance(item, dict):
            return Record(place, {}, {}, problem=_("This must be a JSON object."))
        return _record(place, self._checked(place, [*item]), [*item], [*item.values()])

    def from_table(self, sheet: str, header: Line, lines: Iterable[Line]) -> Iterator[Record]:
        headings = ["" if cell is None else str(cell).strip() for cell in header[1]]
        names = self._checked(_place(sheet, header[0]), headings)
        for number, cells in lines:
            if list(cells) == list(header[1]):  # repeated for each printed page
                continue
            record = _record(_place(sheet, number), names, headings, cells)
            record.in_table = True
            if not sheet and not all(map(values.is_blank, cells[len(headings) :])):
                record.problem = _(
                    "The row has more cells than the header. Put text with a separator in quotes."
                )
            elif not sheet and any(names[len(cells) :]):
                record.problem = _("The row has fewer cells than the header. Is the file cut off?")
            yield record

    def _checked(self, place: str, headings: list[str]) -> list[str]:
        names = self.names(headings)
        seen = set()
        for name, heading in zip(names, headings, strict=True):
            if name and name in seen:
                message = _("%(place)s: the column “%(name)s” comes twice.")
                raise TransferError(message % {"place": place, "name": shown(heading)})
            seen.add(name)
        return names


def _record(place: str, names: list[str], headings: list[str], cells: Sequence[Any]) -> Record:
    record = Record(place, {}, {})
    for index, (name, heading, cell) in enumerate(zip_longest(names, headings, cells), 1):
        if name:
            record.cells[name] = cell
            record.headings[name] = heading
        elif not values.is_blank(cell):
            record.unknown.append(shown(heading or _("column %d") % index))
    return record


def _place(sheet: str, number: int) -> str:
    if sheet:
        return _("Sheet %(sheet)s, row %(number)d") % {"sheet": sheet, "number": number}
    return _("Row %d") % number


def find_header(lines: Iterator[Line], vocabularies: Sequence[Vocabulary]) -> tuple[Vocabulary, Line] | None:
    """Leaves `lines` at the first row of data."""
    for line in islice(lines, HEADER_SEARCH):
        best = max(vocabularies, key=lambda vocabulary: vocabulary.fit(line[1]))
        if best.fit(line[1]):
            return best, line
    return None


def csv_lines(text: str, vocabularies: Sequence[Vocabulary]) -> Iterator[Line]:
    """The separator is the one under which the header makes most sense."""
    # The limit is the process's, and its default is less than an entry's parameters may be.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))

    def fit(separator: str) -> int:
        try:
            found = find_header(_split(text[:200_000], separator, strict=False), vocabularies)
        except TransferError:
            return 0
        return found[0].fit(found[1][1]) if found else 0

    named = re.match(r'"?sep=([^\r\n"])', text, re.IGNORECASE)
    separator = max(",;\t|" + (named[1] if named else ""), key=fit)
    return _split(text, separator, strict=True) if fit(separator) else iter(())


def _split(text: str, separator: str, *, strict: bool) -> Iterator[Line]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if any(map(str.strip, cells[MAX_COLUMNS:])):
                raise TransferError(_("Row %d has more than 256 columns, which is the limit.") % number)
            if any(map(str.strip, cells)):
                yield number, [values.CellError(c) if _ERROR.fullmatch(c) else c for c in cells[:MAX_COLUMNS]]
    except csv.Error:
        message = _("Row %d has a quotation mark that is not closed, or text after a closing one.")
        raise TransferError(message % (number + 1)) from None
