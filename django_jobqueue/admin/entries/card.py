"""What the card shows: its groups of fields, its status panel, and how it differs from its declaration."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from zoneinfo import available_timezones

from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.translation import gettext_lazy as _

from ... import formatting, registry
from ...lifecycle import actions, checkpoints, explain, forecast, past_runs, permissions, refusals
from ...models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, LogStatus, Status
from ...models.entry import WEEKDAY_FIELDS
from ...runtime import forks
from .. import charts
from ..fields import in_words
from ..frame import admin_url, may_view, openable
from . import declaration
from .actions import BUTTONS, caption
from .form import EntryForm
from .listing import state_of

if TYPE_CHECKING:
    from .model_admin import JobQueueEntryAdmin

_RECENT_RUNS = 30
_FOLDED = {"classes": ["collapse"]}


FIELDSETS: list[tuple[Any, dict[str, Any]]] = [
    (
        _("General"),
        {
            "classes": ["jq-general"],
            "fields": [
                ("object_type", "object_id", "object_caption"),
                ("description", "parameter_string"),
                ("category", "user", "as_system"),
                ("earliest_start", "expiration"),
                ("report_output_type", "email_to"),
            ],
        },
    ),
    (
        _("Recurrence"),
        {
            "fields": [
                ("recurring",),
                WEEKDAY_FIELDS,
                ("starting_time", "ending_time", "time_zone"),
                ("minutes_between_runs", "next_run_date_formula", "inactivity_timeout_minutes"),
            ]
        },
    ),
    (
        _("Failure handling"),
        {
            "fields": [
                ("max_attempts", "rerun_delay", "job_timeout"),
                ("stop_on_final_failure", "notify_on_success"),
            ]
        },
    ),
    (_("Backoff and late runs"), {**_FOLDED, "fields": [("retry_backoff", "expected_duration")]}),
    (
        _("Cron, calendar and missed runs"),
        {**_FOLDED, "fields": [("cron",), ("calendar", "on_closed_day"), ("missed_runs", "start_within")]},
    ),
    (
        _("Order and keys"),
        {
            **_FOLDED,
            "fields": [
                ("run_after",),
                ("priority", "partition", "concurrency_key"),
                ("unique_key", "unique_until", "unique_for"),
            ],
        },
    ),
    (_("Record and parameters"), {**_FOLDED, "fields": [("record_type", "record_id"), ("parameters",)]}),
]


@cache
def zone_options() -> str:
    names = sorted(name for name in available_timezones() if "/" in name or name == "UTC")
    return format_html_join("", '<option value="{}">', zip(names))


def field_group(fieldset: Any, form: EntryForm) -> dict[str, Any]:
    """A folded group opens when it holds an error, and says how many of its fields are in use."""
    columns: dict[str, Any] = {
        field.name: field for field in JobQueueEntry._meta.get_fields() if field.concrete
    }
    lines = []
    in_use = 0
    has_errors = False
    for line in fieldset:
        cells = []
        for item in line:
            name = item.field["name"] if item.is_readonly else item.field.name
            column = columns.get(name)
            if column is None:
                value = None
            elif column.many_to_many:
                value = form.shown[name] if name in form.shown else form.instance.run_after.exists()
                in_use += bool(value)
            else:
                value = form.shown.get(name, column.value_from_object(form.instance))
                in_use += value != column.get_default()
            has_errors = has_errors or name in form.errors
            cell = {"name": name, "item": item}
            if item.is_readonly and column and not column.is_relation:
                cell["words"] = "-" if value in (None, "") else in_words(column, value, shorten=False)
            elif item.is_readonly and column and column.many_to_one:
                # Django links to the other row, whether or not the viewer may open it.
                other = getattr(form.instance, name)
                if other and not may_view(form.admin_site, form.request, type(other), other):
                    cell["words"] = str(other)
            cells.append(cell)
        lines.append(cells)
    folded = "collapse" in fieldset.classes
    return {"fieldset": fieldset, "lines": lines, "folded": folded, "in_use": in_use, "open": has_errors}


def status_panel(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry
) -> dict[str, Any]:
    recent = list(JobQueueLogEntry.objects.summaries().of_entry(entry.pk)[:_RECENT_RUNS])
    last_run = recent[0] if recent else None
    running = bool(last_run and last_run.open_for)
    fitting = (
        actions.available(entry, running=running)
        if model_admin.has_operate_permission(request, entry)
        else ()
    )
    if fitting and entry.status == Status.ON_HOLD_INACTIVE:
        fitting = [*fitting, "wake"]
    refused = refusals.foresee(entry, fitting, request.user)
    if "run_once" in fitting and not forks.can_run_jobs():
        refused["run_once"] = forks.UNSUPPORTED
    why = explain.why_not_starting(entry, formatting.local_time)
    obj = registry.find(entry.object_type, entry.object_id)
    sees_log = may_view(model_admin.admin_site, request, JobQueueLogEntry)
    natural = "restart" if entry.status == Status.ERROR else "set_status_to_ready"
    if entry.status == Status.FINISHED or past_runs.has_done_its_work(entry, last_run):
        natural = ""
    elif entry.is_snoozed:
        natural = "wake"
    return {
        "entry": entry,
        "state": state_of(entry, last_run),
        "why": why,
        "batch": openable(model_admin.admin_site, request, JobQueueBatch, entry.batch_id),
        "refusals": _unexplained(refused, why),
        "attempts": past_runs.attempts_made(entry, last_run) if last_run else entry.attempts,
        "declaration": declaration.panel(model_admin, request, entry),
        "checkpoint": checkpoints.state_of(entry) if permissions.is_superuser(request.user) else None,
        "next_run": forecast.next_start(entry),
        "last_run": last_run,
        "running": running,
        "buttons": [
            {"name": name, "label": caption(name), "natural": name == natural}
            for name in BUTTONS
            if name in fitting and name not in refused
        ],
        "has_error": bool(entry.error_message) or any(run.status == LogStatus.ERROR for run in recent),
        "has_request_page": bool(obj and obj.has_request_page),
        "sees_log": sees_log,
        "run_chart": charts.durations(recent[::-1], partial(_run_url, model_admin) if sees_log else None),
        "preserved_filters": model_admin.get_preserved_filters(request),
    }


def _unexplained(refused: dict[str, str], why: str) -> list[tuple[str, str]]:
    """The captions of the missing buttons, by each reason that the panel does not give already."""
    captions = defaultdict(list)
    for action, reason in refused.items():
        if reason not in why:
            captions[reason].append(str(caption(action)))
    return [(", ".join(names), reason) for reason, names in captions.items()]


def _run_url(model_admin: JobQueueEntryAdmin, run: JobQueueLogEntry) -> str:
    return admin_url(model_admin.admin_site, JobQueueLogEntry, "change", run.pk)
