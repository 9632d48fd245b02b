"""Locking an entry's row, moving it to a status and writing it."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from django.db import DataError, transaction
from django.utils.translation import gettext as _

from .. import clock, db
from ..exceptions import InvalidTransition
from ..models.choices import Status
from ..models.entry import JobQueueEntry
from . import receivers

_UNREADABLE = (DataError, ValueError, TypeError, OverflowError, AttributeError, RecursionError)


def lock(entry_id: Any) -> JobQueueEntry:
    entry = lock_if_present(entry_id)
    if entry is None:
        raise InvalidTransition(_("The entry is not saved, or it has been deleted."))
    return entry


def lock_if_present(entry_id: Any, *, skip_locked: bool = False) -> JobQueueEntry | None:
    row = db.locked_rows(JobQueueEntry, skip_locked=skip_locked).filter(pk=entry_id)
    try:
        return next(iter(row), None)
    except _UNREADABLE:
        return _salvage(row)


def _salvage(row: Any) -> JobQueueEntry:
    """A row that Python cannot load as a whole, with defaults for the columns that are to blame."""
    values, damaged = {}, []
    for field in JobQueueEntry._meta.concrete_fields:
        try:
            with transaction.atomic(row.db):
                values[field.attname] = row.values_list(field.attname, flat=True).get()
        except _UNREADABLE:
            values[field.attname] = field.get_default()
            damaged.append(field.name)
    entry = JobQueueEntry._from_values(values, row.db)
    entry._damaged = tuple(damaged)
    return entry


def move(entry: JobQueueEntry, status: Status, now: datetime, *, expired: bool = False) -> None:
    """Set the status together with the columns that follow from it."""
    if status == Status.READY:
        entry.last_ready_state = clock.stored(now)
    entry.finished_at = clock.stored(now) if status == Status.FINISHED else None
    entry.status, entry.expired = status.value, expired
    entry.hold_requested = entry.wake_requested = False


def store(entry: JobQueueEntry) -> None:
    """Write what changed on the locked row. A new status is announced."""
    changes = entry._changes()
    if changes:
        db.rows(JobQueueEntry).filter(pk=entry.pk).update(**changes)
        written(entry, changes)


def written(entry: JobQueueEntry, changes: dict[str, Any]) -> None:
    entry._mark_written(changes)
    if "status" in changes:
        receivers.send(entry, changed=frozenset(changes))
