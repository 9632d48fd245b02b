"""Counts and the longest wait, at a cost that does not grow with the tables."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db.models import OuterRef, QuerySet, Subquery

from .. import clock, db
from ..lifecycle import forecast, lanes, rate_limits
from ..models import (
    JobQueueCategory,
    JobQueueEntry,
    JobQueueLogEntry,
    JobQueueNotification,
    JobQueueState,
    Status,
    Trigger,
)
from ..models.entry import EntryQuerySet

#: Counting stops here.
MOST = 10_000
#: A notification that has been due for longer counts as undelivered, even if no try has failed.
_USUAL_DELIVERY = timedelta(minutes=5)


def up_to_most(rows: QuerySet[Any]) -> int:
    return rows.order_by()[:MOST].count()


def entries(status: str) -> int:
    if status == Status.IN_PROCESS:
        # PostgreSQL has no index of these, but each has an open run.
        return up_to_most(JobQueueLogEntry.objects.open().exclude(trigger=Trigger.RUN_ONCE))
    return up_to_most(db.rows(JobQueueEntry).filter(status=status))


def undelivered_notifications() -> int:
    """Those that wait for another try. One that is merely new, or gathers a digest, is no trouble."""
    waiting = db.rows(JobQueueNotification).filter(deliver_at__isnull=False)
    new_since = clock.stored(clock.now() - _USUAL_DELIVERY)
    return up_to_most(waiting.exclude(delivery_error="", deliver_at__gt=new_since))


def entries_whose_owner_is_gone() -> int:
    """Unfinished entries whose runs would be refused, because the owner is deleted or inactive."""
    unfinished = db.rows(JobQueueEntry).exclude(status=Status.FINISHED)
    count = up_to_most(unfinished.filter(user=None, owner_name__gt=""))
    if inactive := _inactive_owners():
        count += up_to_most(unfinished.filter(user__in=inactive))
    return min(count, MOST)


def _inactive_owners() -> list[Any]:
    users = db.rows(get_user_model())
    if not any(field.name == "is_active" for field in users.model._meta.concrete_fields):
        return []
    # One index probe per user. As a join, it is planned as a scan when one user owns most entries.
    owned = db.rows(JobQueueEntry).filter(user=OuterRef("pk")).order_by("user_id", "owner_name")
    owners = users.filter(is_active=False).alias(owns=Subquery(owned.values("owner_name")[:1]))
    return list(owners.filter(owns__isnull=False).values_list("pk", flat=True)[:MOST])


#: How far a lane is searched behind a first entry that became Ready after its Earliest Start.
_MOST_SEARCHED = 1000


class Overdue(NamedTuple):
    id: UUID
    description: str
    due_at: datetime
    seconds: float


def oldest_overdue(state: JobQueueState) -> Overdue | None:
    """A wait for a prerequisite, a hold or a rate limit does not count, nor does a pause that is over."""
    now = clock.now()
    due = JobQueueEntry.objects.primary().filter(earliest_start__lte=clock.stored(now))
    due = due.only("description", "priority", "category", "earliest_start", "last_ready_state")
    released = dict(db.rows(JobQueueCategory).exclude(released_at=None).values_list("pk", "released_at"))
    openings = rate_limits.openings()
    found = []
    for head in due.filter(pk__in=[head.entry_id for head in lanes.due_heads(now)]):
        code = head.category_id or ""
        if openings.get(code, now) > now:
            continue
        for entry in (head, *_ready_for_longer(head, due)):
            since = forecast.waiting_since(entry, released.get(code), openings.get(code), state.resumed_at)
            found.append(Overdue(entry.pk, entry.description, since, round((now - since).total_seconds(), 3)))
    return min(found, key=lambda each: (each.due_at, each.id), default=None)


def _ready_for_longer(head: JobQueueEntry, due: EntryQuerySet) -> list[JobQueueEntry]:
    """If a lane's first entry became Ready after its Earliest Start: the longest-waiting one behind it."""
    start, ready_since = clock.aware(head.earliest_start), clock.aware(head.last_ready_state)
    if not (start and ready_since and ready_since > start):
        return []
    waits = lanes.waits_between(head.priority, head.category_id, start, ready_since, _MOST_SEARCHED)
    return list(due.filter(pk=min(waits)[1])) if waits else []
