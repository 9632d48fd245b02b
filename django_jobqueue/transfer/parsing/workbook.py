"""The rows of an Excel workbook, within limits that hold however well it is compressed."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from ...exceptions import import_extra
from ...reports.formats import SHEET_ROWS
from ..rows import MAX_BYTES, TransferError, check_row_count, shown
from .tables import HEADER_SEARCH, MAX_COLUMNS, Line
from .text import without_xml_escapes
from .values import CellError, is_blank

_MAX_SHEETS = 20
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def sheets(data: bytes) -> list[tuple[str, list[Line]]]:
    import_extra("defusedxml", "xlsx", TransferError)  # openpyxl uses it if it is there
    import_extra("openpyxl", "xlsx", TransferError)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
            return list(_sheets(_open(_unpacked(data))))
    except TransferError:
        raise
    except Exception as error:  # a damaged archive fails in the ways of zip, zlib, XML and openpyxl
        message = _("The file is damaged, or is no Excel workbook (.xlsx): %s")
        raise TransferError(message % shown(error)) from error


def _too_large() -> TransferError:
    return TransferError(_("The workbook unpacks to more than 20 MB, which is the limit. Split it."))


def _unpacked(data: bytes) -> io.BytesIO:
    """An uncompressed copy, so that no later read depends on the sizes that the archive claims."""
    copy = io.BytesIO()
    left = MAX_BYTES
    with zipfile.ZipFile(io.BytesIO(data)) as packed, zipfile.ZipFile(copy, "w") as plain:
        if "[Content_Types].xml" not in packed.namelist():
            raise TransferError(
                _("This archive is no Excel workbook. Unpack it, or save it as .xlsx or CSV.")
            )
        for member in packed.infolist():
            # zipfile cannot bound what the other methods unpack.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(_("unusual compression"))
            with packed.open(member) as stream:
                content = stream.read(left + 1)
            left -= len(content)
            if left < 0:
                raise _too_large()
            if cell := _UNCALCULATED.search(content):
                message = _(
                    "The formula in cell %s has no result. Open the file in a spreadsheet and save it."
                )
                raise TransferError(message % cell[1].decode())
            plain.writestr(member.filename, content)
    return copy


def _open(file: io.BytesIO) -> Any:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

    iterparse = import_extra("defusedxml.ElementTree", "xlsx", TransferError).iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            # The stock method deletes "x005F_", which turns a text such as _x0041_ into an escape.
            package: Any = self.package
            if part := package.find(SHARED_STRINGS):
                for _event, node in iterparse(self.archive.open(part.PartName[1:])):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        text: Any = Text.from_tree(node)
                        self.shared_strings.append(text.content)
                        node.clear()

        def read_worksheets(self) -> None:
            if len(self.parser.sheets) > _MAX_SHEETS:
                raise TransferError(_("The workbook has more than 20 sheets, which is the limit."))
            super().read_worksheets()

    reader = Reader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


def _sheets(book: Any) -> Iterator[tuple[str, list[Line]]]:
    rows = characters = 0
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write wrong ones
        lines: list[Line] = []
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > SHEET_ROWS:
                raise ValueError(_("a row number is too high"))
            if not row:
                continue
            # Empty cells count too, and one shared text can fill any number of cells.
            characters += len(row)
            cells = [_value(cell) for cell in row[:MAX_COLUMNS]]
            characters += sum(len(cell) for cell in cells if isinstance(cell, str))
            if characters > MAX_BYTES:
                raise _too_large()
            if not all(map(is_blank, cells)):
                rows += 1
                check_row_count(rows - HEADER_SEARCH)
                lines.append((number, cells))
        yield shown(sheet.title), lines


def _value(cell: Any) -> Any:
    if not isinstance(cell.value, str):
        return cell.value
    return CellError(cell.value) if cell.data_type == "e" else without_xml_escapes(cell.value)
