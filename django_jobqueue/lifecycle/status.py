"""Locking an entry's row, moving it to a status and writing it."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from .. import clock, db
from ..db import pipelines
from ..db.base import UNREADABLE
from ..db.columns import Columns
from ..exceptions import InvalidTransition
from ..models import tracking
from ..models.choices import UNFINISHED, WAITING, Status, UniqueUntil
from ..models.entry import JobQueueEntry
from . import blocking, checkpoints, receivers

_COLUMNS = Columns(JobQueueEntry)


def lock(entry_id: UUID | str) -> JobQueueEntry:
    entry = lock_if_present(entry_id)
    if entry is None:
        raise InvalidTransition(_("The entry is not saved, or it has been deleted."))
    return entry


def lock_if_present(entry_id: UUID | str, *, skip_locked: bool = False) -> JobQueueEntry | None:
    row = db.locked_rows(JobQueueEntry, skip_locked=skip_locked).filter(pk=entry_id)
    try:
        return next(iter(row), None)
    except UNREADABLE:
        return _salvage(row)


class LockedEntries:
    """The entries that a query locks. `sql` is all of it from FROM on, with the table aliased `e`."""

    def __init__(
        self, pipeline: pipelines.Pipeline, sql: str, parameters: Sequence[object], *, pinned: bool = False
    ) -> None:
        self._pipeline = pipeline
        self._sql = sql
        self._parameters = parameters
        self._select = pipeline.select(
            f"SELECT {_COLUMNS.sql(pipeline.backend.connection)} {sql}", parameters, pinned=pinned
        )

    def get(self) -> list[JobQueueEntry]:
        connection = self._pipeline.backend.connection
        try:
            rows = [_COLUMNS.values(row, connection) for row in self._select.rows]
        except UNREADABLE:
            keys = self._pipeline.select(f"SELECT e.id {self._sql}", self._parameters, pinned=True)
            return [lock(key) for (key,) in keys.rows]
        return [tracking.from_row(JobQueueEntry, values, connection.alias) for values in rows]


def as_it_is_now(entry: JobQueueEntry) -> JobQueueEntry | None:
    """After `store`, whose receivers may have changed or deleted the row."""
    pipeline = pipelines.current(db.backend())
    is_unsent = pipeline and pipeline.has_unsent_update(JobQueueEntry, entry.pk)
    return entry if is_unsent else lock_if_present(entry.pk)


def _salvage(row: QuerySet[JobQueueEntry]) -> JobQueueEntry:
    """A row that Python cannot load as a whole, with defaults for the columns that are to blame."""
    values = {}
    damaged = []
    for field in JobQueueEntry._meta.concrete_fields:
        try:
            with transaction.atomic(row.db):
                values[field.attname] = row.values_list(field.attname, flat=True).get()
        except UNREADABLE:
            values[field.attname] = field.get_default()
            damaged.append(field.name)
    return tracking.from_row(JobQueueEntry, values, row.db, unreadable=tuple(damaged))


def move(entry: JobQueueEntry, status: Status, now: datetime, *, expired: bool = False) -> None:
    """Set the status together with the columns that follow from it."""
    if status == Status.READY:
        entry.last_ready_state = clock.stored(now)
    elif entry.unique_until == UniqueUntil.START:
        entry.held_key = None
    if entry.snooze_message is not None and status not in (*WAITING, Status.IN_PROCESS):
        entry.snooze_message = None
    entry.finished_at = clock.stored(now) if status == Status.FINISHED else None
    entry.status = status.value
    entry.expired = expired
    entry.hold_requested = entry.wake_requested = entry.cancelled = False
    # A batch's cancel sets it on waiting members too, and only their end withdraws it.
    entry.cancel_requested = entry.cancel_requested and entry.is_batch_member and status in UNFINISHED


def store(entry: JobQueueEntry) -> None:
    """Write what changed on the locked row. A new status also sends `post_save`."""
    changes = tracking.changes(entry)
    if not changes:
        return
    if entry.blocked_by:
        entry.blocked_by = changes["blocked_by"] = None
    pipelines.update(db.backend(), JobQueueEntry, entry.pk, changes)
    tracking.mark_written(entry, changes)
    # An entry that starts unblocks no other.
    if changes.get("status") != Status.IN_PROCESS:
        blocking.follow_change(entry)
    if "status" in changes:
        receivers.send(entry, changed=frozenset(changes))


def move_to_expired(entry: JobQueueEntry, now: datetime) -> None:
    entry.held_key = None
    move(entry, Status.FINISHED, now, expired=True)


def move_to_cancelled(entry: JobQueueEntry, now: datetime) -> None:
    entry.held_key = None
    checkpoints.clear(entry)
    move(entry, Status.FINISHED, now)
    entry.cancelled = True
