"""Counts that stay cheap however large the tables are."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import QuerySet

from .. import clock
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification, Status, database

#: Counting stops here.
MOST = 10_000


def up_to_most(rows: QuerySet[Any]) -> int:
    return rows.order_by()[:MOST].count()


def entries(status: str) -> int:
    if status == Status.IN_PROCESS:
        # No index holds these, but each has an open run.
        return up_to_most(
            database.rows(JobQueueLogEntry).filter(open_for__isnull=False).exclude(trigger="run_once")
        )
    return up_to_most(database.rows(JobQueueEntry).filter(status=status))


def undelivered_notifications() -> int:
    """Those that wait for another try. One that is merely new, or gathers a digest, is no trouble."""
    waiting = database.rows(JobQueueNotification).filter(deliver_at__isnull=False)
    return up_to_most(waiting.exclude(delivery_error="", deliver_at__gt=_a_while_ago()))


def _a_while_ago() -> Any:
    return clock.stored(clock.now() - timedelta(minutes=5))


def entries_whose_owner_is_gone() -> int:
    """Unfinished entries whose runs would be refused, because the owner is deleted or inactive."""
    unfinished = database.rows(JobQueueEntry).exclude(status=Status.FINISHED)
    count = up_to_most(unfinished.filter(user=None, owner_name__gt=""))
    users = database.rows(get_user_model())
    if any(field.name == "is_active" for field in users.model._meta.concrete_fields):
        count += up_to_most(unfinished.filter(user__isnull=False, user__in=users.filter(is_active=False)))
    return min(count, MOST)
