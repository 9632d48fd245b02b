from __future__ import annotations

from collections.abc import Collection
from typing import Any

from django.db.models import OuterRef, Subquery

from .. import db
from ..models import Cause, JobQueueEntry, JobQueueLogEntry, LogStatus, Trigger


def last_run_ids(entry_ids: Collection[Any]) -> list[int]:
    """The newest log row of each entry that has one, with one index probe per entry."""
    runs, entry = db.rows(JobQueueLogEntry), OuterRef("pk")
    if db.connection().vendor == "postgresql":
        # With `=` it may walk the primary key backwards, through a million rows of another entry.
        runs = runs.filter(entry__gte=entry, entry__lte=entry).order_by("-entry_id", "-id")
    else:
        runs = runs.filter(entry=entry).order_by("-id")
    entries = db.rows(JobQueueEntry).filter(pk__in=entry_ids)
    return list(filter(None, entries.values_list(Subquery(runs.values("pk")[:1]), flat=True)))


def last_call_stack(entry: JobQueueEntry) -> str:
    """The call stack that belongs to the entry's `error_message`."""
    if not entry.error_message:
        return ""
    # The failure is among the last runs, since a success would have cleared the message.
    runs = db.rows(JobQueueLogEntry).filter(entry=entry.pk).order_by("-id")
    for key, status, cause, trigger in runs.values_list("pk", "status", "cause", "trigger")[:1000]:
        if status == LogStatus.ERROR and cause != Cause.STOPPED and trigger != Trigger.RUN_ONCE:
            return runs.filter(pk=key).values_list("call_stack", flat=True).first() or ""
    return ""
