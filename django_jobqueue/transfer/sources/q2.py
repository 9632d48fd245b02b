"""django-q2's schedules, from `dumpdata django_q.schedule`."""

import ast
from datetime import timedelta
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from ... import limits
from ...models.entry import WEEKDAY_FIELDS
from ...scheduling.kinds import MINUTES_PER_DAY
from ..parsing import values
from ..parsing.dates import Dates
from ..rows import BadValue, Row, shown, stable_id
from . import commands, cron, dumps

NAME = "django-q2"
MODEL = "django_q.schedule"

_DAYS = {"D": 1, "W": 7, "BW": 14}
_FORMULAS = {"M": "1M", "BM": "2M", "Q": "3M", "Y": "1Y"}
_TYPES = {name: name for name in ("O", "I", "H", *_DAYS, *_FORMULAS, "C")}
#: Python's parser needs hundreds of bytes for each one that it reads.
_LONGEST_LITERAL = 100_000


def read(item: dict[str, Any], dates: Dates) -> Row:
    fields = item["fields"]
    row = dumps.task_row(item, "func")
    row.columns |= {"earliest_start": "next_run", "minutes_between_runs": "minutes"}
    # With the function, so that another database's schedule 1 does not replace this one.
    row.values["id"] = stable_id(NAME, shown(item.get("pk", row.label)), row.values["object_id"])
    _read_arguments(row, fields)
    _read_schedule(row, fields, dates)
    dumps.note_dropped(row, fields, "hook", "intended_date_kwarg", "cluster")
    return row


def _read_schedule(row: Row, fields: dict[str, Any], dates: Dates) -> None:
    kind = row.read("schedule_type", partial(values.choice, _TYPES), fields.get("schedule_type", "O"))
    repeats = row.read("repeats", values.whole_number, fields.get("repeats", -1))
    start = row.read("next_run", dates.moment, fields.get("next_run"))
    if row.problems:
        return
    start = start and start.replace(microsecond=0)
    row.active = repeats != 0 and start is not None
    row.values |= {
        "recurring": kind != "O",
        "earliest_start": start,
        "time_zone": dates.time_zone,
        "starting_time": None,
        "next_run_date_formula": _FORMULAS.get(kind, ""),
        **dict.fromkeys(WEEKDAY_FIELDS, True),
    }
    if repeats > 0 and kind != "O":
        message = _(
            "A number of runs (%d) has no equivalent. Set it to -1, and give the entry an expiration."
        )
        row.refuse("repeats", message % repeats)
    if kind == "C":
        row.values["cron"] = row.read(
            "cron", lambda value: cron.from_croniter(values.text(value)), fields.get("cron")
        )
    elif kind == "I":
        row.values["minutes_between_runs"] = row.read(
            "minutes", values.whole_number, fields.get("minutes") or 1
        )
        if (row.values["minutes_between_runs"] or 1) % MINUTES_PER_DAY == 0:
            row.values["time_zone"] = "UTC"  # elapsed time, which the clock change must not stretch
    elif kind == "H":
        row.values["minutes_between_runs"] = 60
    elif kind != "O" and start is None:
        row.refuse("next_run", _("It is empty, so the day and time of the runs are unknown."))
    elif kind != "O":
        local = start.astimezone(dates.zone())
        row.values |= {
            "starting_time": local.time(),
            "minutes_between_runs": _DAYS.get(kind, 0) * MINUTES_PER_DAY,
        }
        if kind in ("W", "BW"):
            # So that it keeps its weekday when it is set to Ready after next_run has passed.
            row.values |= {name: day == local.weekday() for day, name in enumerate(WEEKDAY_FIELDS)}


def _read_arguments(row: Row, fields: dict[str, Any]) -> None:
    args = row.read("args", _positional, fields.get("args")) or []
    kwargs = row.read("kwargs", _keywords, fields.get("kwargs")) or {}
    options = kwargs.pop("q_options", None)
    if isinstance(options, dict):
        if type(timeout := options.get("timeout")) is int and 0 < timeout < 10**8:
            row.values["job_timeout"] = timedelta(seconds=options.pop("timeout"))
        if options:
            row.note(_("Not imported: %s.") % ", ".join(f"q_options.{shown(name)}" for name in options))
    parameters: dict[str, Any] = {"args": args, "kwargs": kwargs}
    if problem := limits.json_problem(parameters):
        row.refuse("parameters", _("This cannot be stored as JSON: %s.") % problem)
    elif (stored := _as_json(parameters)) != parameters:
        row.note(_("In the arguments, tuples become lists and keys become text."))
        parameters = stored
    row.values["parameters"] = parameters
    if not row.problems:
        commands.convert(row, **parameters)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _literal(source: str, *, as_call: bool = False) -> Any:
    if len(source) > _LONGEST_LITERAL:
        raise BadValue(_("At most 100,000 characters are allowed."))
    try:
        if not as_call:
            return ast.literal_eval(source)
        match ast.parse(f"f({source})", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                return {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise BadValue(_("“%s” is not made of Python literals.") % shown(source))


def _positional(value: Any) -> list[Any]:
    if values.is_blank(value):
        return []
    args = _literal(values.text(value).strip())
    return list(args) if isinstance(args, tuple) else [args]


def _keywords(value: Any) -> dict[str, Any]:
    source = values.text(value).strip()
    kwargs = _literal(source, as_call=not source.startswith("{"))
    if not isinstance(kwargs, dict) or not all(isinstance(name, str) for name in kwargs):
        raise BadValue(_("“%s” does not name keyword arguments.") % shown(source))
    return kwargs
