"""Questions about entries and runs, each put so that an index answers it on every database."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery

from .. import db
from ..models import JobQueueEntry, JobQueueLogEntry, Status

#: Up to a megabyte each, and no list shows them.
BULKY_RUN_FIELDS = ("output", "call_stack", "result", "parameters", "parameter_string")


def runs() -> QuerySet[JobQueueLogEntry]:
    return db.rows(JobQueueLogEntry).defer(*BULKY_RUN_FIELDS)


def open_runs() -> QuerySet[JobQueueLogEntry]:
    # A range, because SQLite scans the table for `IS NOT NULL`.
    return runs().filter(open_for__gte=UUID(int=0))


def of_entry(queryset: QuerySet[JobQueueLogEntry], entry_id: Any) -> QuerySet[JobQueueLogEntry]:
    """One entry's runs, newest first."""
    if db.connection().vendor != "postgresql":
        return queryset.filter(entry=entry_id).order_by("-pk")
    # Given `=`, PostgreSQL may walk the primary key past a million runs of other entries.
    return queryset.filter(entry__gte=entry_id, entry__lte=entry_id).order_by("-entry_id", "-pk")


def last_runs(entries: Iterable[JobQueueEntry]) -> dict[Any, JobQueueLogEntry]:
    newest = Subquery(of_entry(runs(), OuterRef("pk")).values("pk")[:1])
    own = db.rows(JobQueueEntry).filter(pk__in=[entry.pk for entry in entries])
    found = [pk for pk in own.annotate(newest=newest).values_list("newest", flat=True) if pk]
    return {run.entry_id: run for run in runs().filter(pk__in=found)}


def recurring(queryset: QuerySet[JobQueueEntry], statuses: Iterable[str]) -> QuerySet[JobQueueEntry]:
    # SQLite uses an index for `IN (1)`, and none for the bare column that `recurring=True` becomes.
    return queryset.filter(status__in=statuses, recurring__in=[True])


def with_status(queryset: QuerySet[JobQueueEntry], status: str) -> QuerySet[JobQueueEntry]:
    queryset = queryset.filter(status=status)
    if db.connection().vendor != "postgresql":
        return queryset
    # There the status indexes leave these two out.
    if status == Status.IN_PROCESS:
        return queryset.filter(pk__in=open_runs().values("open_for"))
    return queryset.filter(finished_at__isnull=False) if status == Status.FINISHED else queryset
