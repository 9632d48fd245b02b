"""Business Central's Job Queue Entries: API v2.0, "Open in Excel", and configuration packages."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import time, timedelta
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from ... import formatting, registry
from ...lifecycle.planning import BACKOFF_CAP
from ...models.entry import WEEKDAY_FIELDS
from ...scheduling.kinds import MINUTES_PER_DAY
from ..parsing import text, values
from ..parsing.dates import Dates
from ..parsing.tables import Record, Vocabulary
from ..rows import BadValue, ImportFile, Row, check_row_count, derive_missing_ids, shown, stable_id

NAME = "Business Central"

#: Our field, with its caption and its name in the API.
_COLUMNS = {
    "id": ("ID",),
    "api_id": ("jobQueueEntryId",),
    "object_type": ("Object Type to Run",),
    "object_id": ("Object ID to Run",),
    "caption": ("Object Caption to Run",),
    "user": ("User ID",),
    "description": ("Description",),
    "parameter_string": ("Parameter String",),
    "notify_on_success": ("Notify On Success",),
    "rerun_delay": ("Rerun Delay (sec.)", "rerunDelay"),
    "earliest_start": ("Earliest Start Date/Time",),
    "expiration": ("Expiration Date/Time",),
    "starting_time": ("Starting Time",),
    "ending_time": ("Ending Time",),
    "recurring": ("Recurring Job",),
    "minutes_between_runs": ("No. of Minutes between Runs", "numberOfMinutesBetweenRuns"),
    **{name: (f"Run on {name.removeprefix('run_on_').title()}s", name) for name in WEEKDAY_FIELDS},
    "next_run_date_formula": ("Next Run Date Formula",),
    "max_attempts": ("Maximum No. of Attempts to Run", "maxNumberAttemptsToRun"),
    "category": ("Job Queue Category Code",),
    "priority": ("Priority Within Category",),
    "page_priority": ("Priority",),
    "job_timeout": ("Job Timeout",),
    "inactivity_timeout_minutes": ("Inactivity Timeout Period",),
    "report_output_type": ("Report Output Type",),
    "status": ("Status",),
    "record": ("Record ID to Process",),
    "report_options": ("Report Request Page Options",),
    "xml": ("XML",),
    "printer": ("Printer Name",),
}
VOCABULARY = Vocabulary(_COLUMNS, [{"object_id"}])

_SCHEDULE = (
    "recurring", "minutes_between_runs", *WEEKDAY_FIELDS, "starting_time", "ending_time",
    "next_run_date_formula", "max_attempts", "rerun_delay",
)  # fmt: skip
_TYPES = {"Codeunit": "codeunit", "Report": "report", "5": "codeunit", "3": "report"}
_ACTIVE: dict[str, bool | None] = {
    **dict.fromkeys(("Ready", "In Process", "Waiting", "On Hold with Inactivity Timeout"), True),
    "On Hold": False,
    # How a run ended there is nobody's decision to stop the entry here.
    **dict.fromkeys(("Error", "Finished"), None),
}
_PRIORITIES = {"High": 10, "Normal": 0, "Low": -10, "1000": 10, "2000": 0, "3000": -10}
_OUTPUTS = {"PDF": "pdf", "Excel": "xlsx", "None (Processing only)": "none", "None": "none"}
_DEFAULT_TIMEOUT = timedelta(hours=12)
#: The seconds that Business Central adds to the Rerun Delay before each retry. It makes no further ones.
_EXTRA_WAITS = (0.01, 0.1, 1, 10, 100, 1000, 10_000, 21_600, 21_600, 21_600)
#: Up to this many retries, those add up to about a second.
_PROMPT_RETRIES = 3
#: Validation refuses a longer one.
_LONGEST_DELAY = 366 * 86400


def json_records(document: Any, import_file: ImportFile) -> Iterator[Record]:
    if isinstance(document, dict):
        if document.get("@odata.nextLink"):
            import_file.note(
                _("This is one page of several (@odata.nextLink): entries are missing. Import each page.")
            )
        document = document.get("value", [document])
    check_row_count(len(document))
    for number, item in enumerate(document, 1):
        yield VOCABULARY.from_object(_("Entry %d") % number, item)


def read(records: list[Record], import_file: ImportFile, dates: Dates) -> None:
    import_file.source = NAME
    dates.learn_order(
        record.cells.get(name) for record in records for name in ("earliest_start", "expiration")
    )
    rows = [_row(record, dates) for record in records]
    derive_missing_ids(rows)
    categories: dict[str, Row] = {}
    for row in rows:
        if (code := row.values.get("category")) and not row.problems:
            setup = {"code": code, "max_concurrency": 1}
            categories.setdefault(code, Row(row.place, "category", setup, implied=True))
    import_file.rows += [*rows, *categories.values()]
    _note_gaps([record for record in records if not record.problem], import_file, dates)


def _note_gaps(records: list[Record], import_file: ImportFile, dates: Dates) -> None:
    if missing := [_COLUMNS[name][0] for name in _SCHEDULE if any(name not in r.cells for r in records)]:
        message = _("Schedules are incomplete. Check each entry, because the file lacks: %s.")
        import_file.note(message % ", ".join(missing))
    if any(record.cells.keys().isdisjoint({"id", "api_id"}) for record in records):
        import_file.note(
            _("Without IDs, a later import knows an entry by its object, description and parameter string.")
        )
    if unknown := dict.fromkeys(name for r in records for name in r.unknown if not name.startswith("@")):
        import_file.note(_("Not imported: %s.") % ", ".join(unknown))
    if not dates.time_zone:
        import_file.note(_("Times that name no zone are taken to be in the project's, %s.") % dates.zone())
    if any(
        row.values.get("recurring") and row.values.get("minutes_between_runs") for row in import_file.rows
    ):
        import_file.note(
            _("Intervals count from a run's scheduled start. Business Central counts from its end.")
        )
    if any(row.values.get("priority") for row in import_file.rows):
        import_file.note(
            _(
                "Business Central ranks priorities only inside a category. Here High also starts before "
                "the entries of other categories, and Low after them, when all workers are busy."
            )
        )


def _row(record: Record, dates: Dates) -> Row:
    row = record.row()
    if row.problems:
        return row
    cells = {"object_id": None} | record.cells
    for name, value in cells.items():
        if type(value) is str and (record.in_table or name != "parameter_string"):
            cells[name] = text.normalized(value)
    parsers: dict[str, Callable[[Any], Any]] = {
        "object_type": partial(values.choice, _TYPES),
        "object_id": _object_id,
        **dict.fromkeys(("description", "parameter_string", "next_run_date_formula", "user"), values.text),
        **dict.fromkeys(("recurring", "notify_on_success", *WEEKDAY_FIELDS), _ticked),
        **dict.fromkeys(("rerun_delay", "minutes_between_runs"), _count),
        **dict.fromkeys(("earliest_start", "expiration"), dates.moment),
        **dict.fromkeys(("starting_time", "ending_time"), _time),
        "max_attempts": lambda value: _count(value) + 1,
        "inactivity_timeout_minutes": lambda value: max(_count(value), 5),
        "category": lambda value: values.text(value) or None,
        "job_timeout": partial(_timeout, row),
    }
    row.values = {
        name: row.read(name, parse, cells[name]) for name, parse in parsers.items() if name in cells
    }
    row.values |= {"id": _id(cells), "stop_on_final_failure": True}
    if "object_type" not in cells:
        row.refuse(_COLUMNS["object_type"][0], _("This column is missing."))
    if not row.values.get("description") and cells.get("caption"):
        row.values["description"] = row.read("caption", values.text, cells["caption"])
    if not row.values.get("user"):
        row.values.pop("user", None)
        row.note(_("The file names no owner."))
    if dates.time_zone:
        row.values["time_zone"] = dates.time_zone
    if not values.is_blank(cells.get("status")):
        row.active = row.read("status", partial(values.choice, _ACTIVE), cells["status"])
    _read_options(row, cells)
    if not row.problems:
        _convert_schedule(row)
        _convert_attempts(row)
        _convert_priority(row)
    if "category" in cells and not row.values["category"]:
        row.left_empty.add("category")
    return row


def _id(cells: dict[str, Any]) -> Any:
    """In the API, `id` is the system's own and `jobQueueEntryId` the entry's."""
    for name in ("api_id", "id"):
        with suppress(BadValue):
            if (found := values.identifier(cells.get(name))).int:
                return stable_id(NAME, found) if name == "id" and "api_id" in cells else found
    return None


def _object_id(value: Any) -> str:
    """A number, unless someone has put in the name of the object that takes over."""
    name = values.object_id(value)
    if registry.find("codeunit", name) or registry.find("report", name):
        return name
    return str(_count(name))


def _ticked(value: Any) -> bool:
    return not values.is_blank(value) and values.boolean(value)


def _count(value: Any) -> int:
    number = 0 if values.is_blank(value) else values.whole_number(value)
    if number < 0:
        raise BadValue(_("“%s” must not be negative.") % shown(value))
    return number


def _time(value: Any) -> time | None:
    found = None if values.is_blank(value) else values.time_of_day(value)
    return None if found == time.min else found


def _timeout(row: Row, value: Any) -> timedelta:
    try:
        number = _count(value)
    except BadValue:
        return values.duration(value) or _DEFAULT_TIMEOUT
    # Business Central counts milliseconds, but Microsoft's example says 60, which would kill every run.
    if 60_000 <= number < 10**12:
        row.note(_("The Job Timeout %d is read as milliseconds.") % number)
        return timedelta(milliseconds=number)
    if number:
        row.note(_("The Job Timeout %d has no unit. It is set to 12 hours.") % number)
    return _DEFAULT_TIMEOUT


def _read_options(row: Row, cells: dict[str, Any]) -> None:
    priority = cells.get("priority", cells.get("page_priority"))
    with suppress(BadValue):
        priority = values.whole_number(priority)
    options: list[tuple[str, Any, dict[str, Any], str]] = [("priority", priority, _PRIORITIES, "Normal")]
    if row.values.get("object_type") == "report":
        options.append(("report_output_type", cells.get("report_output_type"), _OUTPUTS, "PDF"))
    for name, value, choices, fallback in options:
        if values.is_blank(value):
            continue
        try:
            row.values[name] = values.choice(choices, value)
        except BadValue:
            row.values[name] = choices[fallback]
            message = _("%(column)s “%(value)s” has no equivalent. It is set to %(fallback)s.")
            row.note(message % {"column": _COLUMNS[name][0], "value": shown(value), "fallback": fallback})
    for name in ("record", "report_options", "xml", "printer"):
        if cells.get(name) and values.plain(cells[name]) not in ("no", "false", "0"):
            row.note(_("Not imported: %s.") % f"{_COLUMNS[name][0]} ({shown(cells[name])})")


def _convert_attempts(row: Row) -> None:
    retries = row.values.get("max_attempts", 1) - 1
    if retries > len(_EXTRA_WAITS):
        retries = len(_EXTRA_WAITS)
        row.values["max_attempts"] = retries + 1
        row.note(_("Business Central runs a job at most 11 times, so that is its number of attempts."))
    delay = row.values.get("rerun_delay", 0)
    if retries <= _PROMPT_RETRIES or delay > _LONGEST_DELAY:
        return
    theirs = retries * delay + sum(_EXTRA_WAITS[:retries])
    even = retries * delay
    cap = max(BACKOFF_CAP.total_seconds(), delay)
    doubled = sum(min(max(delay, 1) * 2**retry, cap) for retry in range(retries))
    doubles = row.values["retry_backoff"] = abs(doubled - theirs) < abs(even - theirs)
    message = (
        _("Business Central backs off: its attempts span %(theirs)s. Here the delay doubles, over %(ours)s.")
        if doubles
        else _("Business Central backs off: its attempts span %(theirs)s. Here they span %(ours)s.")
    )
    spans = {"theirs": theirs, "ours": doubled if doubles else even}
    row.note(
        message % {name: formatting.exact_duration(timedelta(seconds=round(n))) for name, n in spans.items()}
    )


def _convert_priority(row: Row) -> None:
    if row.values.get("priority") and "category" in row.values and not row.values["category"]:
        row.values["priority"] = 0
        row.note(_("Without a category, its priority has no effect in Business Central. It is set to 0."))


def _convert_schedule(row: Row) -> None:
    fields = row.values
    days = [fields[name] for name in WEEKDAY_FIELDS if name in fields]
    formula = fields.get("next_run_date_formula")
    if "recurring" not in fields and (days or formula or fields.get("minutes_between_runs")):
        fields["recurring"] = bool(any(days) or formula or (not days and fields["minutes_between_runs"]))
    if days and (formula or not (fields["recurring"] or any(days))):
        fields |= dict.fromkeys(WEEKDAY_FIELDS, True)
    if fields.get("ending_time") and fields["ending_time"] == fields.get("starting_time"):
        fields["ending_time"] = None
    if fields.get("recurring") and not formula and not fields.get("minutes_between_runs"):
        if "next_run_date_formula" not in fields or "minutes_between_runs" not in fields:
            row.note(_("The file does not say how often it runs. It is set to daily, and is not started."))
            row.active = None if row.active else row.active
        fields["minutes_between_runs"] = MINUTES_PER_DAY
