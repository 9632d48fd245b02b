"""Showing log rows."""

from __future__ import annotations

from typing import Any

from ... import formatting
from ...models import JobQueueLogEntry, LogStatus
from ._terminal import one_line


def as_json(run: JobQueueLogEntry) -> dict[str, Any]:
    from ...api.serializers.logs import JobQueueLogEntrySerializer

    return dict(JobQueueLogEntrySerializer(run).data)


def took(run: JobQueueLogEntry) -> str:
    return formatting.rough_duration(run.duration)


def progress_in_words(done: int | None, total: int | None, message: str) -> str:
    count = "" if done is None else str(done) if total is None else f"{done}/{total}"
    return one_line(f"{count} {message}".strip())


def remark(run: JobQueueLogEntry) -> str:
    if run.status == LogStatus.ERROR:
        return one_line(f"{run.cause}: {run.error_message}")
    return progress_in_words(run.progress_done, run.progress_total, run.progress_message)


def summary(run: JobQueueLogEntry) -> str:
    started = formatting.timestamp(run.started_at)
    return f"#{run.pk}  {started}  {run.get_status_display()}  {took(run)}  {remark(run)}".strip()
