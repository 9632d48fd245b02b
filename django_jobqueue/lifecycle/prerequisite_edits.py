"""A change of `run_after` is an edit like any other, though it does not pass through `save()`."""

from __future__ import annotations

from typing import Any

from django.db.models import F

from .. import db
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event


def record(entry: JobQueueEntry, actor: Any) -> None:
    """In the transaction that changed it. Refreshes the instance."""
    record_event(entry.pk, JobQueueEvent.Action.EDIT, actor, "run_after")
    db.rows(JobQueueEntry).filter(pk=entry.pk).update(revision=F("revision") + 1)
    entry.refresh_from_db()
