"""Writing the set-up as JSON, CSV or a workbook. The same set-up gives the same bytes."""

from __future__ import annotations

import codecs
import csv
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, time, timedelta
from typing import IO, Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.duration import duration_iso_string
from django.utils.translation import gettext as _

from .. import clock, db, limits
from ..conf import Actor
from ..db import portions
from ..exceptions import import_extra
from ..lifecycle import permissions
from ..models import JobQueueEntry
from ..reports import formats
from . import activity
from .parsing import text
from .rows import MAX_BYTES, MAX_ROWS, TransferError
from .sources.own_format import ALL_FIELDS, FIELDS, MODELS, NAME, SECTIONS, TABLE_FIELDS, VERSION

CONTENT_TYPES = {"json": "application/json"} | {name: formats.CONTENT_TYPES[name] for name in ("csv", "xlsx")}
_PAGE = 500
#: The most bytes of XML around a row and around a cell of a workbook.
_ROW_MARKUP = 30
_CELL_MARKUP = 60

Sections = Mapping[str, Iterator[dict[str, Any]]]


def export(
    file: IO[bytes],
    format: str = "json",
    *,
    entries: QuerySet[JobQueueEntry] | None = None,
    user: Actor = None,
) -> list[str]:
    """Returns warnings. With a `user`, categories and calendars need their own view permissions."""
    if user is not None and not permissions.has(user, permissions.CHANGE):
        permissions.require(user, permissions.VIEW)
    count = 0
    start = file.tell()

    def section(kind: str) -> Iterator[dict[str, Any]]:
        nonlocal count
        model = MODELS[kind]
        if kind == "entry":
            items = _entries(db.rows(JobQueueEntry) if entries is None else entries)
        elif user is None or permissions.has(user, f"django_jobqueue.view_{model._meta.model_name}"):
            # Sorted here, because databases differ in how they sort text.
            found = sorted(db.rows(model), key=lambda item: item.code)
            items = ({name: getattr(item, name) for name in FIELDS[kind]} for item in found)
        else:
            return
        for item in items:
            count += 1
            yield item

    write = {"json": _write_json, "csv": _write_csv, "xlsx": _write_workbook}[format]
    unpacked = write(file, {kind: section(kind) for kind in SECTIONS})
    if count > MAX_ROWS or (unpacked or file.tell() - start) > MAX_BYTES:
        return [_("An import takes at most 50,000 rows and 20 MB. Export in parts, such as by category.")]
    return []


def _entries(entries: QuerySet[JobQueueEntry]) -> Iterator[dict[str, Any]]:
    unused = set(limits.BULKY_ENTRY_FIELDS) - set(FIELDS["entry"])
    # A batch's members and callbacks are work. Imported, they would run again, outside any batch.
    entries = entries.filter(batch=None).select_related("user").defer(None).defer(*unused)
    for page in portions.of_rows(entries, _keys(entries), portions.length_of("parameters")):
        links = db.rows(JobQueueEntry.run_after.through).filter(from_jobqueueentry__in=page)
        prerequisites = defaultdict(list)
        for entry_id, needed in links.values_list("from_jobqueueentry", "to_jobqueueentry"):
            prerequisites[entry_id].append(str(needed))
        for entry in page:
            values = values_of(entry, sorted(prerequisites[entry.pk]))
            yield {name: _spelled(value) for name, value in values.items()}


def _keys(entries: QuerySet[JobQueueEntry]) -> Iterator[UUID]:
    keys = entries.order_by("pk").values_list("pk", flat=True)
    page = list(keys[:_PAGE])
    while page:
        yield from page
        page = list(keys.filter(pk__gt=page[-1])[:_PAGE])


def values_of(entry: JobQueueEntry, run_after: list[str]) -> dict[str, Any]:
    special = {
        "active": activity.is_active(entry),
        "user": entry.owner_label,
        "category": entry.category_id,
        "calendar": entry.calendar_id,
        "earliest_start": entry.not_before,
        # Databases differ in the order of keys.
        "parameters": json.loads(json.dumps(entry.parameters, sort_keys=True)),
        "run_after": run_after,
    }
    return {name: special[name] if name in special else getattr(entry, name) for name in FIELDS["entry"]}


def _spelled(value: Any) -> Any:
    if isinstance(value, datetime):
        return clock.aware(value).isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return duration_iso_string(value)
    return str(value) if isinstance(value, UUID | time) else value


def _write_json(file: IO[bytes], sections: Sections) -> int:
    file.write(f'{{\n  "format": "{NAME}",\n  "version": {VERSION}'.encode())
    for kind, items in sections.items():
        file.write(f',\n  "{SECTIONS[kind]}": ['.encode())
        separator = ""
        for item in items:
            lines = json.dumps(item, indent=2, ensure_ascii=False)
            file.write((separator + f"\n{lines}".replace("\n", "\n    ")).encode())
            separator = ","
        file.write(b"\n  ]" if separator else b"]")
    file.write(b"\n}\n")
    return 0


def _cells(kind: str, item: dict[str, Any]) -> dict[str, Any]:
    cells = item | {"kind": kind, "format_version": VERSION}
    for name, value in item.items():
        if name == "parameters" or isinstance(value, list):
            cells[name] = json.dumps(value, ensure_ascii=False) if value else None
    return cells


def _write_csv(file: IO[bytes], sections: Sections) -> int:
    file.write(codecs.BOM_UTF8)  # without it, Excel assumes the machine's code page
    # Quoted throughout, or a spreadsheet that splits at semicolons could start a cell inside a text.
    writer = csv.writer(codecs.getwriter("utf-8")(file), quoting=csv.QUOTE_ALL)
    names = ("kind", *ALL_FIELDS, "format_version")
    writer.writerow(names)
    times = ("earliest_start", "expiration", "starting_time", "ending_time")
    for kind, items in sections.items():
        for item in items:
            cells = _cells(kind, item)
            for name, value in cells.items():
                if isinstance(value, str) and name not in times:
                    cells[name] = text.for_csv(value)
            writer.writerow(map(cells.get, names))
    return 0


def _write_workbook(file: IO[bytes], sections: Sections) -> int:
    """Returns about how many bytes it unpacks to."""
    size = 0
    library = import_extra("xlsxwriter", "xlsx", TransferError)
    with (
        tempfile.TemporaryDirectory() as scratch,
        library.Workbook(file, {"constant_memory": True, "tmpdir": scratch}) as book,
    ):
        book.set_properties({"created": datetime(2000, 1, 1)})
        bold = book.add_format({"bold": True})
        as_text = book.add_format({"num_format": "@"})
        for kind, items in sections.items():
            sheet = book.add_worksheet(SECTIONS[kind])
            names = (*FIELDS[kind], *TABLE_FIELDS)
            # XlsxWriter's own misses an escape that overlaps the one before it.
            sheet._escape_control_characters = lambda value: text.with_xml_escapes(str(value))
            sheet.freeze_panes(1, 0)
            for column, name in enumerate(names):
                sheet.set_column(
                    column, column, 38 if name in ("id", "description") else max(len(name) + 2, 14)
                )
                sheet.write_string(0, column, name, bold)
            for number, item in enumerate(items, 1):
                size += _ROW_MARKUP
                for column, value in enumerate(map(_cells(kind, item).get, names)):
                    if value is None or value == "":
                        continue
                    value = text.for_workbook(value) if isinstance(value, str) else value
                    if number >= formats.SHEET_ROWS or not formats.fits_excel_cell(str(value)):
                        message = _("“%(field)s” of %(id)s does not fit into a workbook. Export JSON or CSV.")
                        raise TransferError(message % {"field": names[column], "id": item[names[0]]})
                    if isinstance(value, str):
                        size += _CELL_MARKUP + len(value.encode())
                        sheet.write_string(number, column, value, as_text)
                    else:
                        size += _CELL_MARKUP // 2
                        sheet.write(number, column, value)
    return size
