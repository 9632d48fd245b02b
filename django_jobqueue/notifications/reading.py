"""Who sees a notification, for whom it is new, and marking it as read.

An owner's notification is new to that owner. One about an entry without an owner is new to everyone who
may see all notifications, until one of them marks it.
"""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from .. import clock, db
from ..conf import Actor
from ..db import portions
from ..lifecycle import permissions
from ..models import JobQueueNotification

Kind = JobQueueNotification.Kind
Rows = QuerySet[JobQueueNotification]

VIEW_ALL = "django_jobqueue.view_jobqueuenotification"

#: Every page counts what is unread. No index serves those without an owner, so only the newest count.
MOST_SEARCHED = 10_000
_CHUNK = 500


def visible_to(user: Actor) -> Rows:
    """The user's own notifications; with the view permission, everyone's. The newest first."""
    rows = db.rows(JobQueueNotification).order_by("-pk")
    if user is None or not user.is_active:
        return rows.none()
    return rows if permissions.has(user, VIEW_ALL) else rows.filter(user=user.pk)


def unread_without_owner(user: Actor) -> Rows:
    """One row for each event, however many recipients it has."""
    if not permissions.has(user, VIEW_ALL):
        return db.rows(JobQueueNotification).none()
    newest: Any = Subquery(db.rows(JobQueueNotification).order_by("-pk").values("pk")[:1])
    rows = visible_to(user).filter(user=None, read_at=None, pk__gt=newest - MOST_SEARCHED).order_by()
    # An owner's row is written first.
    is_first = ~Exists(_of_same_event().filter(pk__lt=OuterRef("pk")))
    is_alert = ~Q(kind__in=[Kind.REPORT, Kind.SUCCESS])
    return rows.filter(is_alert & is_first | Q(kind=Kind.REPORT, refused=True))


def _of_same_event() -> Rows:
    same = {name: OuterRef(name) for name in ("kind", "created_at", "body")}
    return db.rows(JobQueueNotification).filter(**same)


def may_mark(user: Actor, row: JobQueueNotification) -> bool:
    return user is not None and (
        row.user_id == user.pk if row.user_id is not None else permissions.has(user, VIEW_ALL)
    )


def mark_read(user: Any, rows: Rows) -> int:
    """Returns how many of the rows were marked. Another user's stay new to them."""
    now = clock.stored_now()
    unread = rows.filter(read_at=None).order_by()
    count = unread.filter(user=user.pk).update(read_at=now)
    if not permissions.has(user, VIEW_ALL):
        return count
    chosen = list(unread.filter(user=None).values_list("pk", "kind", "created_at"))
    ownerless = db.rows(JobQueueNotification).filter(user=None, read_at=None)
    for portion in portions.of_count(chosen, _CHUNK):
        keys, kinds, times = zip(*portion, strict=True)
        copies = ownerless.filter(
            Exists(_of_same_event().filter(pk__in=keys)), kind__in=set(kinds), created_at__in=set(times)
        )
        # MySQL cannot update a table that a subquery reads.
        ownerless.filter(pk__in=list(copies.values_list("pk", flat=True))).update(read_at=now)
    return count + len(chosen)
