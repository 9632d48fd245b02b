"""Counts that stay cheap however large the tables are."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import OuterRef, QuerySet, Subquery

from .. import clock, db
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification, Status, Trigger

#: Counting stops here.
MOST = 10_000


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
    return up_to_most(waiting.exclude(delivery_error="", deliver_at__gt=_a_while_ago()))


def _a_while_ago() -> datetime:
    return clock.stored(clock.now() - timedelta(minutes=5))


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
