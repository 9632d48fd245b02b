"""A table as CSV."""

import csv
import re
from pathlib import Path

from .cells import Cell, as_text
from .tables import Document

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-]?[\d.,]*")


def write(table: Document, path: Path) -> None:
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_field, table.columns))
        writer.writerows(map(_field, row) for row in table)


def _field(cell: Cell) -> str:
    if not isinstance(cell, str):
        return as_text(cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell
