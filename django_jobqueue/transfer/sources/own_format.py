"""Our own export: which fields it holds, and reading them back."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from django.db import models
from django.utils import translation
from django.utils.translation import gettext as _

from ...models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from ...models.entry import WEEKDAY_FIELDS
from ..parsing import text, values
from ..parsing.dates import Dates, zone_name
from ..parsing.tables import Record, Vocabulary
from ..rows import BadValue, ImportFile, Row, TransferError, check_row_count, derive_missing_ids, shown

NAME = "django_jobqueue"
VERSION = 1

MODELS: dict[str, Any] = {"category": JobQueueCategory, "calendar": JobQueueCalendar, "entry": JobQueueEntry}
#: The keys of the JSON file, and the names of the sheets.
SECTIONS = {"entry": "entries", "category": "categories", "calendar": "calendars"}
#: Spelled out, because a change here is a change of the format.
FIELDS = {
    "entry": (
        "id", "object_type", "object_id", "description", "active", "parameter_string", "parameters",
        "record_type", "record_id", "user", "category", "priority", "earliest_start", "expiration",
        "recurring", "minutes_between_runs", *WEEKDAY_FIELDS, "starting_time", "ending_time",
        "next_run_date_formula", "cron", "time_zone", "calendar", "on_closed_day", "missed_runs",
        "start_within", "inactivity_timeout_minutes", "max_attempts", "rerun_delay", "retry_backoff",
        "stop_on_final_failure", "job_timeout", "expected_duration", "notify_on_success",
        "report_output_type", "email_to", "concurrency_key", "unique_key", "unique_for", "run_after", "key",
        "unique_until", "partition",
    ),
    "category": (
        "code", "description", "max_concurrency", "on_hold", "keep_days", "claim_ahead", "rate_limit",
        "max_per_partition",
    ),
    "calendar": ("code", "description", "country", "region", "weekend_days", "closed_days"),
}  # fmt: skip
ALL_FIELDS = tuple(dict.fromkeys(name for names in FIELDS.values() for name in names))
#: In a table every row says what it is, so that rows can be sorted, filtered and copied.
TABLE_FIELDS = ("kind", "format_version")
#: In an exported entry.
_NEVER_EMPTY = ("format_version", "object_type", "priority", "max_attempts")


@cache
def vocabulary() -> Vocabulary:
    spellings = {name: [name] for name in (*ALL_FIELDS, *TABLE_FIELDS)}
    with translation.override(None):
        for field in JobQueueEntry._meta.get_fields():
            if field.name in spellings and field.name not in ("object_type", "object_id"):
                spellings[field.name].append(str(getattr(field, "verbose_name", field.name)))
    return Vocabulary(spellings, [{"object_id"}, {"kind", "code"}])


def json_records(document: dict[str, Any], import_file: ImportFile) -> Iterator[Record]:
    _check_version(document.get("version"))
    if unknown := document.keys() - {"format", "version", *SECTIONS.values()}:
        import_file.note(_("Not imported: %s.") % ", ".join(sorted(map(shown, unknown))))
    for kind, section in SECTIONS.items():
        items = document.get(section, [])
        if not isinstance(items, list):
            raise TransferError(_("“%s” must be a JSON list.") % section)
        check_row_count(len(items))
        for index, item in enumerate(items):
            record = vocabulary().from_object(f"{section}[{index}]", item)
            record.cells["kind"] = kind
            yield record


def _check_version(value: Any) -> None:
    try:
        known = values.whole_number(value) == VERSION
    except BadValue:
        known = False
    if not known:
        message = _("The file has the format version “%(found)s”, and this release reads version %(known)d.")
        raise TransferError(message % {"found": shown("" if value is None else value), "known": VERSION})


def read(records: list[Record], import_file: ImportFile, dates: Dates) -> None:
    import_file.source = NAME
    dates.learn_order(
        record.cells.get(name) for record in records for name in ("earliest_start", "expiration")
    )
    import_file.rows += [_row(record, dates) for record in records]
    if unknown := dict.fromkeys(name for record in records for name in record.unknown):
        import_file.note(_("Not imported: %s.") % ", ".join(unknown))
    derive_missing_ids(import_file.rows)


def _row(record: Record, dates: Dates) -> Row:
    row = record.row()
    cells = dict(record.cells)
    if row.problems:
        return row
    if not values.is_blank(version := cells.pop("format_version", None)):
        if row.read("format_version", values.whole_number, version) is None:
            return row
        _check_version(version)
    if not values.is_blank(kind := cells.pop("kind", None)):
        row.kind = row.read("kind", partial(values.choice, {name: name for name in FIELDS}), kind) or "entry"
    if row.problems:
        return row
    cells.setdefault("object_id" if row.kind == "entry" else "code", None)
    row.is_typed = values.is_blank(cells.get("id")) or any(
        values.is_blank(record.cells[name]) for name in _NEVER_EMPTY if name in record.cells
    )
    if row.is_typed and record.in_table:
        row.left_empty = {name for name, value in cells.items() if values.is_blank(value)}
    if row.kind == "entry" and all(values.is_blank(cells.get(name)) for name in WEEKDAY_FIELDS):
        cells |= {name: True for name in WEEKDAY_FIELDS if name in cells}
    # The zone comes first, since times without an offset are read in it.
    for name in sorted(cells, key=lambda name: name != "time_zone"):
        value = cells[name]
        if record.in_table and type(value) is str:
            value = text.from_cell(value)
        if name in FIELDS[row.kind]:
            row.values[name] = row.read(name, partial(_parse, row, name, dates), value)
        elif not values.is_blank(value):
            row.refuse(name, _("A row of the kind “%s” has no such field.") % row.kind)
    row.active = row.values.pop("active", None)
    if dates.time_zone and row.kind == "entry" and not row.values.get("time_zone"):
        row.values["time_zone"] = dates.time_zone
    return row


def _parse(row: Row, name: str, dates: Dates, value: Any) -> Any:
    blank = values.is_blank(value)
    match name:
        case "id":
            return None if blank else values.identifier(value)
        case "active":
            return None if blank else values.boolean(value)
        case "object_id":
            return values.object_id(value)
        case "parameters":
            return values.json_of_type(dict, value)
        case "run_after":
            return [values.identifier(item) for item in values.items(value)]
        case "weekend_days":
            return sorted({values.whole_number(item) for item in values.items(value)})
        case "closed_days":
            return sorted({dates.day(item).isoformat() for item in values.items(value)})
        case "earliest_start" | "expiration":
            return dates.moment(value, row.values.get("time_zone") or "")
        case "time_zone":
            return zone_name(value)
        case "user":
            return values.text(value)
    return _parse_by_type(MODELS[row.kind]._meta.get_field(name), value)


def _parse_by_type(field: Any, value: Any) -> Any:
    if isinstance(field, models.CharField | models.TextField | models.ForeignKey) and not field.choices:
        return values.text(value) or (None if field.null and not field.has_default() else "")
    # Among ticked days, an empty cell could mean either.
    if values.is_blank(value) and field.name not in WEEKDAY_FIELDS:
        return field.get_default()
    if field.choices:
        options = {str(label): stored for stored, label in field.choices}
        return values.choice(options | {stored: stored for stored in options.values()}, value)
    if isinstance(field, models.BooleanField):
        return values.boolean(value)
    if isinstance(field, models.DurationField):
        return values.duration(value)
    return values.time_of_day(value) if isinstance(field, models.TimeField) else values.whole_number(value)
