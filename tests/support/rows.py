"""Rows in states that only time or a worker would bring about."""

from datetime import timedelta

from django.core.files.base import ContentFile

from django_jobqueue import clock
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification, JobQueueReport


def ago(**length):
    return clock.stored(clock.now() - timedelta(**length))


def make_entry(object_id="noop", **fields):
    columns = {
        name: fields.pop(name) for name in list(fields) if not JobQueueEntry._meta.get_field(name).editable
    }
    entry = JobQueueEntry.objects.create(object_id=object_id, **fields)
    if columns.get("status") == "ready" and not entry.earliest_start:
        columns["earliest_start"] = ago()
    if columns:
        JobQueueEntry.objects.filter(pk=entry.pk).update(**columns)
        entry.refresh_from_db()
    return entry


def make_run(entry=None, at=None, **fields):
    at = at or ago()
    state = {"status": "error" if fields.get("cause") else "success", "ended_at": at}
    if fields.get("status") == "in_process":
        state = {"open_for": entry.pk}
    if entry:
        state |= {"user_id": entry.user_id, "description": entry.description}
        state["category_code"] = entry.category_id or ""
    if "user" in fields:
        state.pop("user_id", None)
    values = {"object_type": "codeunit", "object_id": "noop", **state, **fields}
    return JobQueueLogEntry.objects.create(entry=entry, started_at=at, **values)


def make_notification(**fields):
    return JobQueueNotification.objects.create(
        **{"kind": "success", "subject": "Done", "body": "Done.", **fields}
    )


def make_report(**fields):
    report = JobQueueReport(
        description="Sales", file_name="sales.csv", content_type="text/csv", size=4, **fields
    )
    report.file.save("sales.csv", ContentFile(b"a,b\n"))
    return report
