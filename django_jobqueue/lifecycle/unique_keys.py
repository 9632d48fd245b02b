"""`unique_key`: one entry holds a key at a time. A unique column decides races."""

from collections.abc import Callable
from datetime import datetime
from hashlib import sha256

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from .. import clock, db
from ..models import tracking
from ..models.choices import Status, UniqueUntil
from ..models.entry import JobQueueEntry

_TRIES = 5


def digest(key: str) -> str | None:
    """Compares exactly, whatever the database's collation."""
    return sha256(key.encode()).hexdigest() if key else None


def held_by(holder: JobQueueEntry) -> str:
    values = {"key": holder.unique_key, "entry": holder, "id": holder.pk}
    return _("The unique key “%(key)s” is held by “%(entry)s” (%(id)s).") % values


def refuse_other_kind(entry: JobQueueEntry, holder: JobQueueEntry) -> None:
    if holder.unique_until != entry.unique_until:
        message = _("Its Unique Until is “%s”, and must be the same for all.") % holder.unique_until
        raise ValidationError({"unique_until": f"{held_by(holder)} {message}"})


def has_lapsed(holder: JobQueueEntry, now: datetime) -> bool:
    return holder.finished_at is not None and clock.aware(holder.finished_at) + holder.unique_for <= now


def _holder_since_snapshot(others: QuerySet[JobQueueEntry]) -> JobQueueEntry | None:
    """Above READ COMMITTED, the caller's transaction cannot see an entry that was committed since."""
    if db.backend().has_one_writer:
        return None
    with db.second_connection():
        holder = others.first()
    return None if holder is None or has_lapsed(holder, clock.now()) else holder


def write_or_find_holder(entry: JobQueueEntry, write: Callable[[], object]) -> JobQueueEntry | None:
    """Take the entry's key through `write`, or return the other entry that holds it."""
    entry.held_key = digest(entry.unique_key)
    others = db.rows(JobQueueEntry).filter(held_key=entry.held_key).exclude(pk=entry.pk)
    backend = db.backend()
    # Above READ COMMITTED a read may be out of date, and racers that read before they write deadlock.
    writes_first = backend.has_other_isolation()
    for attempt in range(_TRIES):
        if attempt or not writes_first:
            holder = others.first()
            if holder and not has_lapsed(holder, clock.now()):
                return holder
            freed = holder and others.filter(pk=holder.pk, finished_at=holder.finished_at).update(
                held_key=None
            )
            if attempt and not freed and (holder := _holder_since_snapshot(others)):
                return holder
        try:
            with backend.named_lock(entry.held_key or ""), transaction.atomic(db.alias()):
                write()
        except IntegrityError:
            if attempt == _TRIES - 1:
                raise
        else:
            break
    return None


def take(entry: JobQueueEntry) -> JobQueueEntry | None:
    """Let a stored entry hold its key again. Returns the entry that is in the way, if any."""
    if not _can_hold(entry):
        entry.held_key = None
        return None
    if not entry.unique_key or entry.held_key == digest(entry.unique_key):
        entry.held_key = digest(entry.unique_key)
        return None
    own = db.rows(JobQueueEntry).filter(pk=entry.pk)
    return write_or_find_holder(entry, lambda: own.update(held_key=entry.held_key))


def _can_hold(entry: JobQueueEntry) -> bool:
    """A key that is held until the start is never taken back."""
    if entry.unique_until != UniqueUntil.START:
        return True
    return entry.status == Status.READY and not entry.attempts and entry.held_key is not None


def _needs_its_key(entry: JobQueueEntry) -> bool:
    is_over = entry.status == Status.FINISHED or (entry.status == Status.ERROR and not entry.recurring)
    return not is_over and _can_hold(entry)


def refuse_if_held(entry: JobQueueEntry) -> None:
    """For a form. It takes nothing, so `save()` can still lose a race."""
    is_typed = entry._state.adding or "unique_key" in tracking.changes(entry)
    if is_typed and entry.unique_key and _needs_its_key(entry):
        holder = db.rows(JobQueueEntry).filter(held_key=digest(entry.unique_key)).exclude(pk=entry.pk).first()
        if holder and not has_lapsed(holder, clock.now()):
            raise ValidationError({"unique_key": held_by(holder)})


def follow_edit(entry: JobQueueEntry) -> JobQueueEntry | None:
    """Swap the old key for the edited one. Returns the entry that is in the way, if any."""
    if not _needs_its_key(entry):
        entry.held_key = None
        return None
    return take(entry)
