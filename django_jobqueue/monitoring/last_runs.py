from __future__ import annotations

from collections.abc import Collection
from typing import Any

from django.db.models import OuterRef, Subquery

from ..models import JobQueueEntry, JobQueueLogEntry, database


def last_run_ids(entry_ids: Collection[Any]) -> list[int]:
    """The newest log row of each entry that has one, with one index probe per entry."""
    runs, entry = database.rows(JobQueueLogEntry), OuterRef("pk")
    if database.connection().vendor == "postgresql":
        # With `=` it may walk the primary key backwards, through a million rows of another entry.
        runs = runs.filter(entry__gte=entry, entry__lte=entry).order_by("-entry_id", "-id")
    else:
        runs = runs.filter(entry=entry).order_by("-id")
    entries = database.rows(JobQueueEntry).filter(pk__in=entry_ids)
    return list(filter(None, entries.values_list(Subquery(runs.values("pk")[:1]), flat=True)))
