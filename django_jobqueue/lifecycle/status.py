"""Locking an entry's row, moving it to a status and writing it."""

from datetime import datetime
from uuid import UUID

from django.db import DataError, transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from .. import clock, db
from ..db.base import Values
from ..exceptions import InvalidTransition
from ..models import tracking
from ..models.choices import Status
from ..models.entry import JobQueueEntry
from . import receivers

_UNREADABLE = (DataError, ValueError, TypeError, OverflowError, AttributeError, RecursionError)


def lock(entry_id: UUID | str) -> JobQueueEntry:
    entry = lock_if_present(entry_id)
    if entry is None:
        raise InvalidTransition(_("The entry is not saved, or it has been deleted."))
    return entry


def lock_if_present(entry_id: UUID | str, *, skip_locked: bool = False) -> JobQueueEntry | None:
    row = db.locked_rows(JobQueueEntry, skip_locked=skip_locked).filter(pk=entry_id)
    try:
        return next(iter(row), None)
    except _UNREADABLE:
        return _salvage(row)


def _salvage(row: QuerySet[JobQueueEntry]) -> JobQueueEntry:
    """A row that Python cannot load as a whole, with defaults for the columns that are to blame."""
    values = {}
    damaged = []
    for field in JobQueueEntry._meta.concrete_fields:
        try:
            with transaction.atomic(row.db):
                values[field.attname] = row.values_list(field.attname, flat=True).get()
        except _UNREADABLE:
            values[field.attname] = field.get_default()
            damaged.append(field.name)
    return tracking.from_row(JobQueueEntry, values, row.db, unreadable=tuple(damaged))


def move(entry: JobQueueEntry, status: Status, now: datetime, *, expired: bool = False) -> None:
    """Set the status together with the columns that follow from it."""
    if status == Status.READY:
        entry.last_ready_state = clock.stored(now)
    entry.finished_at = clock.stored(now) if status == Status.FINISHED else None
    entry.status = status.value
    entry.expired = expired
    entry.hold_requested = entry.wake_requested = False


def store(entry: JobQueueEntry) -> None:
    """Write what changed on the locked row. A new status is announced."""
    changes = tracking.changes(entry)
    if changes:
        db.rows(JobQueueEntry).filter(pk=entry.pk).update(**changes)
        written(entry, changes)


def written(entry: JobQueueEntry, changes: Values) -> None:
    tracking.mark_written(entry, changes)
    if "status" in changes:
        receivers.send(entry, changed=frozenset(changes))


def move_to_expired(entry: JobQueueEntry, now: datetime) -> None:
    entry.held_key = None
    move(entry, Status.FINISHED, now, expired=True)
