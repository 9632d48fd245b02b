"""The entry that has waited longest, found by the head of each lane rather than by a scan."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from .. import clock, db
from ..lifecycle import explain, lanes, prerequisites
from ..models import JobQueueCategory, JobQueueEntry, JobQueueState

#: How far a lane is searched behind a first entry that became Ready after its Earliest Start.
_MOST_SEARCHED = 1000


class Overdue(NamedTuple):
    id: UUID
    description: str
    due_at: datetime
    seconds: float


def oldest(state: JobQueueState) -> Overdue | None:
    """A wait for a prerequisite or a held category does not count, nor does a pause that is over."""
    now = clock.now()
    due = JobQueueEntry.objects.primary().filter(earliest_start__lte=clock.stored(now))
    due = due.only("description", "priority", "category", "earliest_start", "last_ready_state")
    released = dict(db.rows(JobQueueCategory).exclude(released_at=None).values_list("pk", "released_at"))
    found = []
    for head in due.filter(pk__in=[head.entry_id for head in lanes.due_heads(now)]):
        candidates = [head]
        if head.earliest_start and head.last_ready_state and head.last_ready_state > head.earliest_start:
            # An entry behind it may have been Ready for longer.
            lane = prerequisites.only_met(due.in_lane(head.priority, head.category_id))
            between = lane.filter(earliest_start__range=(head.earliest_start, head.last_ready_state))
            candidates += between[:_MOST_SEARCHED]
        for entry in candidates:
            since = explain.waiting_since(entry, released.get(entry.category_id or ""), state.resumed_at)
            found.append(Overdue(entry.pk, entry.description, since, round((now - since).total_seconds(), 3)))
    return min(found, key=lambda each: (each.due_at, each.id), default=None)
