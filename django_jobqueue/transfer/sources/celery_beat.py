"""django-celery-beat's periodic tasks, from `dumpdata django_celery_beat`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from ...scheduling import Schedule
from ...scheduling.kinds import MINUTES_PER_DAY
from ..parsing import values
from ..parsing.dates import Dates, zone_name
from ..rows import BadValue, ImportFile, Row, shown, stable_id
from . import cron, dumps

NAME = "django-celery-beat"
APP = "django_celery_beat."

_MICROSECONDS = {
    "days": 86400 * 10**6,
    "hours": 3600 * 10**6,
    "minutes": 60 * 10**6,
    "seconds": 10**6,
    "microseconds": 1,
}
#: In the order in which beat prefers them.
_KINDS = ("interval", "crontab", "solar", "clocked")


def read(items: list[dict[str, Any]], import_file: ImportFile, dates: Dates) -> Iterator[Row]:
    schedules = {(item["model"], _key(item.get("pk"))): item["fields"] for item in items}
    for item in items:
        if item["model"] != f"{APP}periodictask":
            continue
        if item["fields"].get("task") == "celery.backend_cleanup":
            import_file.note(_("celery.backend_cleanup is left out: it serves only Celery itself."))
        else:
            yield _row(item, schedules, dates)


def _key(value: Any) -> str:
    return values.plain(value).removesuffix(".0")


def _row(item: dict[str, Any], schedules: dict[tuple[str, str], Any], dates: Dates) -> Row:
    fields = item["fields"]
    row = dumps.task_row(item, "task")
    row.columns |= {"earliest_start": "start_time", "expiration": "expires", "cron": "crontab"}
    row.columns |= {"minutes_between_runs": "interval", "time_zone": "timezone"}
    row.values |= {
        "id": stable_id(NAME, row.values["description"]),
        "parameters": {
            "args": row.read("args", partial(values.json_of_type, list), fields.get("args")),
            "kwargs": row.read("kwargs", partial(values.json_of_type, dict), fields.get("kwargs")),
        },
        "earliest_start": row.read("start_time", dates.moment, fields.get("start_time")),
        "expiration": row.read("expires", dates.moment, fields.get("expires")),
        "time_zone": dates.time_zone,
    }
    row.active = bool(row.read("enabled", values.boolean, fields.get("enabled", True)))
    dumps.note_dropped(
        row,
        fields,
        "queue",
        "exchange",
        "routing_key",
        "headers",
        "priority",
        "expire_seconds",
        "description",
    )
    kind = next((kind for kind in _KINDS if fields.get(kind) is not None), "")
    schedule = schedules.get((f"{APP}{kind}schedule", _key(fields.get(kind))))
    if not kind:
        row.refuse(", ".join(_KINDS), _("The task has no schedule."))
    elif kind == "solar":
        row.refuse(kind, _("A solar schedule has no equivalent."))
    elif schedule is None:
        message = _("The schedule %s is not in the file. Dump the whole app: dumpdata django_celery_beat.")
        row.refuse(kind, message % shown(fields[kind]))
    else:
        row.read(kind, partial(_read_schedule, row, kind, fields, dates), schedule)
    return row


def _read_schedule(row: Row, kind: str, task: dict[str, Any], dates: Dates, schedule: dict[str, Any]) -> None:
    once = kind == "clocked" or row.read("one_off", values.boolean, task.get("one_off", False))
    if once and row.read("total_run_count", values.whole_number, task.get("total_run_count") or 0):
        row.active = False
        row.note(_("This one-off task has already run."))
    start = row.values["earliest_start"]
    expiration = row.values["expiration"]
    last_run = row.read("last_run_at", dates.moment, task.get("last_run_at"))
    # Beat counts a task that never ran from its last edit.
    since = last_run or (row.read("date_changed", dates.moment, task.get("date_changed")) if once else None)
    due = None
    if kind == "clocked":
        if (due := dates.moment(schedule.get("clocked_time"))) is None:
            raise BadValue(_("The clocked schedule has no time."))
    elif kind == "interval":
        length = _length(schedule)
        if since and (last_run or not start):
            due = since + length
        if not once:
            _set_interval(row, length)
            due = None if due and expiration and due > expiration else due
    else:
        expression, zone = _crontab(row, schedule, dates)
        if once:
            due = _first_match(expression, zone or str(dates.zone()), start or since)
        else:
            row.values |= {"recurring": True, "cron": expression, "time_zone": zone}
    row.values["earliest_start"] = max(filter(None, (start, due)), default=None)


def _length(schedule: dict[str, Any]) -> timedelta:
    microseconds = values.whole_number(schedule.get("every")) * values.choice(
        _MICROSECONDS, schedule.get("period")
    )
    if not 0 < microseconds <= 3650 * _MICROSECONDS["days"]:
        raise BadValue(_("The interval must be more than nothing and at most ten years."))
    return timedelta(microseconds=microseconds)


def _set_interval(row: Row, length: timedelta) -> None:
    minutes, rest = divmod(length, timedelta(minutes=1))
    if rest:
        raise BadValue(_("Every %g seconds is no whole number of minutes.") % length.total_seconds())
    row.values |= {"recurring": True, "minutes_between_runs": minutes}
    if minutes % MINUTES_PER_DAY == 0:
        row.values["time_zone"] = "UTC"  # elapsed time, which the clock change must not stretch


def _crontab(row: Row, schedule: dict[str, Any], dates: Dates) -> tuple[str, str]:
    numbers = {}
    for name, field in cron.CELERY_FIELDS.items():
        try:
            numbers[name] = cron.celery_numbers(field, values.text(schedule.get(name)))
        except BadValue as error:
            raise BadValue(f"{name}: {error}") from None
    zone = zone_name(schedule.get("timezone"))
    if not zone:
        row.note(_("The crontab names no time zone. It is taken to be in %s.") % dates.zone())
    return cron.from_celery(numbers), zone or dates.time_zone


def _first_match(expression: str, zone: str, since: datetime | None) -> datetime:
    schedule = Schedule(recurring=True, cron=expression, time_zone=zone)
    if problems := schedule.problems():
        raise BadValue(" ".join(problems.values()))
    if since is None or (first := schedule.first(since)) is None:
        raise BadValue(_("The file does not say when this one-off task is due."))
    return first.at
