"""Telling a file's format by its content, and reading it into rows. Nothing here writes."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any, TypeVar

from django.utils.translation import gettext as _

from .parsing import tables, text, values, workbook
from .parsing.dates import Dates
from .parsing.tables import Line, Record
from .rows import MAX_BYTES, MAX_ROWS, ImportFile, TransferError, as_flag, check_row_count, shown
from .sources import business_central, celery_beat, own_format, q2

Item = TypeVar("Item")

_FENCE = re.compile(r"\A\s*```\w*[\r\n]++(.*)```\s*\Z", re.DOTALL)


def read(
    file: IO[bytes],
    *,
    time_zone: str = "",
    date_order: str = "",
    encoding: str = "",
    name_of: Callable[[str], str] = as_flag,
) -> ImportFile:
    """`name_of` gives what messages call one of the other options."""
    import_file = ImportFile()
    dates = Dates(time_zone, date_order, name_of("date_order"))
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TransferError(_("The file is larger than 20 MB, which is the limit. Split it."))
    if data.startswith(b"PK\x03\x04"):
        _read_tables(workbook.sheets(data), import_file, dates)
    else:
        _refuse_binary(data)
        _read_text(text.decode(data, encoding, import_file, name_of("encoding")), import_file, dates)
    if not import_file.rows:
        import_file.note(_("The file holds nothing to import."))
    return import_file


def _refuse_binary(data: bytes) -> None:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise TransferError(
            _("This is an old (.xls) or encrypted workbook. Save it as .xlsx, without a password.")
        )
    if data.startswith((b"\x1f\x8b", b"BZh9", b"\xfd7zXZ")):
        raise TransferError(_("The file is compressed. Unpack it first."))


def _read_text(content: str, import_file: ImportFile, dates: Dates) -> None:
    if fenced := _FENCE.match(content):
        content = fenced[1]
    if not content.strip():
        raise TransferError(_("The file is empty."))
    if re.match(r'\s*(\{|\[\s*[\[\]{"]|//|/\*)', content):
        _read_json(_parse_json(content), import_file, dates)
    else:
        _read_tables([("", tables.csv_lines(content, _vocabularies()))], import_file, dates)


def _parse_json(content: str) -> Any:
    try:
        return values.load_json(content)
    except json.JSONDecodeError as error:
        message = _("The file is not valid JSON at line %(line)d, column %(column)d: %(cause)s.")
        cause = error.msg
        if content[error.pos : error.pos + 1] == "/":
            cause = _("JSON has no comments")
        elif re.search(r",\s*[\]}]$", content[max(error.pos - 200, 0) : error.pos + 1]):
            cause = _("a comma must not follow the last item")
        raise TransferError(message % {"line": error.lineno, "column": error.colno, "cause": cause}) from None
    except ValueError as error:
        raise TransferError(_("This is not valid JSON: %s.") % error) from None


def _read_json(document: Any, import_file: ImportFile, dates: Dates) -> None:
    if isinstance(document, dict) and document.get("format") == own_format.NAME:
        return own_format.read(_limited(own_format.json_records(document, import_file)), import_file, dates)
    items = document.get("value", [document]) if isinstance(document, dict) else document
    if not isinstance(items, list):
        raise _unknown_format()
    objects = [item for item in items if isinstance(item, dict)]
    if any("model" in item and "fields" in item for item in objects):
        return _read_dump(items, import_file, dates)
    if any(business_central.VOCABULARY.fit(item) for item in objects[:100]):
        return business_central.read(
            _limited(business_central.json_records(document, import_file)), import_file, dates
        )
    if items:
        raise _unknown_format()
    return None


def _read_dump(items: list[Any], import_file: ImportFile, dates: Dates) -> None:
    check_row_count(len(items))
    for number, item in enumerate(items, 1):
        if not (
            isinstance(item, dict)
            and isinstance(item.get("model"), str)
            and isinstance(item.get("fields"), dict)
        ):
            raise TransferError(_("Item %d of the dump lacks its “model” or its “fields”.") % number)
        item["model"] = item["model"].lower()
    schedules = [item for item in items if item["model"] == q2.MODEL]
    beat = [item for item in items if item["model"].startswith(celery_beat.APP)]
    if not schedules and not beat:
        raise TransferError(_("The dump holds no schedules of django-q2 or django-celery-beat."))
    import_file.source = ", ".join(
        name for name, found in ((q2.NAME, schedules), (celery_beat.NAME, beat)) if found
    )
    import_file.rows += [q2.read(item, dates) for item in schedules]
    import_file.rows += celery_beat.read(beat, import_file, dates)
    if schedules and not dates.time_zone:
        import_file.note(_("Times that name no zone are taken to be in the project's, %s.") % dates.zone())
    others = Counter(item["model"] for item in items)
    if ignored := [
        shown(name) for name in others if name != q2.MODEL and not name.startswith(celery_beat.APP)
    ]:
        import_file.note(_("Not imported: %s.") % ", ".join(ignored))


def _vocabularies() -> list[tables.Vocabulary]:
    return [own_format.vocabulary(), business_central.VOCABULARY]


def _read_tables(sheets: Iterable[tuple[str, Iterable[Line]]], import_file: ImportFile, dates: Dates) -> None:
    records: list[Record] = []
    vocabularies = _vocabularies()
    source = None
    for sheet, content in sheets:
        lines = iter(content)
        if found := tables.find_header(lines, [source] if source else vocabularies):
            source, header = found
            records += source.from_table(sheet, header, _limited(lines))
            check_row_count(len(records))
        elif sheet and content:
            import_file.note(_("The sheet “%s” has no header that is known, and is left out.") % sheet)
    if source is None:
        raise _unknown_format()
    (business_central if source is business_central.VOCABULARY else own_format).read(
        records, import_file, dates
    )


def _limited(records: Iterator[Item]) -> list[Item]:
    found = list(islice(records, MAX_ROWS + 1))
    check_row_count(len(found))
    return found


def _unknown_format() -> TransferError:
    return TransferError(
        _(
            "The format is not known. A table needs a header with the column “object_id” or "
            "“Object ID to Run” (in English) in its first 30 rows. JSON must be an export of the job queue, "
            "Business Central's jobQueueEntries, or a dumpdata of django-q2 or django-celery-beat."
        )
    )
