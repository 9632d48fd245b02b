"""`unique_until="start"`: the last call is always followed by a run that sees what its caller wrote."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import IntegrityError, OperationalError, transaction
from django.utils.translation import gettext as _

from .. import clock, db
from ..db import transactions
from ..models import JobQueueEntry, tracking
from ..models.choices import UniqueUntil
from . import checkpoints, receivers, replanning, status, unique_keys, validation

_TRIES = 5
_COMMIT_WAIT_SECONDS = 5
_REPLACED = ("parameters", "parameter_string", "record_type", "record_id")


def check_on_duplicate(entry: JobQueueEntry, on_duplicate: object) -> None:
    if on_duplicate not in ("keep", "replace"):
        raise ValidationError({"on_duplicate": _("Give “keep” or “replace”.")})
    if on_duplicate == "replace" and not (entry.unique_key and entry.unique_until == UniqueUntil.START):
        raise ValidationError({"on_duplicate": _("Replacing needs a unique_key, and unique_until=“start”.")})


def write_or_lock_holder(entry: JobQueueEntry, write: Callable[[], object]) -> JobQueueEntry | None:
    """Store the new entry through `write`, or return the waiting holder of its key.

    Claims pass over a locked row, so the holder does not start before the caller's transaction ends.
    """
    entry.held_key = unique_keys.digest(entry.unique_key)
    holders = db.rows(JobQueueEntry).filter(held_key=entry.held_key).values_list("pk", flat=True)
    unseen = None
    for _try in range(_TRIES):
        found = unseen if unseen and _is_worth_locking(unseen) else holders.first()
        if found and (holder := _locked_holder(found, entry.held_key)):
            if holder.is_running:
                # Its Run Once began before the caller's change, and must not finish it.
                holder.wake_requested = True
                status.store(holder)
            return holder
        with suppress(IntegrityError), db.backend().named_lock(entry.held_key or ""):
            if not (unseen := _unseen_holder(entry.held_key)):
                with transaction.atomic(db.alias()):
                    write()
                return None
    # The holders are out of this transaction's sight, or keep starting. One run too many loses no change.
    entry.held_key = None
    write()
    return None


def _unseen_holder(held_key: str | None) -> UUID | None:
    """On MySQL, finding it by a failed insert would deadlock with its claim, and with other callers."""
    if not db.backend().locks_duplicates:
        return None
    # With no connection to spare, the insert finds it after all.
    with suppress(OperationalError), db.second_connection():
        db.backend().read_uncommitted_once()
        return db.rows(JobQueueEntry).filter(held_key=held_key).values_list("pk", flat=True).first()
    return None


def _is_worth_locking(unseen: UUID) -> bool:
    """Above READ COMMITTED, all who wait for an insert that is rolled back get a lock on its gap."""
    row = db.rows(JobQueueEntry).filter(pk=unseen)
    if not db.backend().has_other_isolation() or row.exists():
        return True
    deadline = time.monotonic() + _COMMIT_WAIT_SECONDS
    with db.second_connection():
        # Only the database can tell a deadlock, so a long wait is left to it.
        while not row.exists() and time.monotonic() < deadline:
            db.backend().read_uncommitted_once()
            if not row.exists():
                return False
            time.sleep(0.01)
    return True


def _locked_holder(found: UUID, held_key: str | None) -> JobQueueEntry | None:
    """By its ID: on MySQL a lock on the key's index entry would deadlock with the claim that clears it."""
    try:
        with transaction.atomic(db.alias()):
            holder = status.lock_if_present(found)
    except OperationalError as error:
        if transactions.is_changed_since_snapshot(error):
            return None
        raise
    if holder and holder.held_key == held_key and unique_keys.has_lapsed(holder, clock.now()):
        db.rows(JobQueueEntry).filter(pk=found).update(held_key=None)
        return None
    return holder if holder and holder.held_key == held_key else None


def replace(holder: JobQueueEntry, new: JobQueueEntry, now: datetime) -> None:
    """`on_duplicate="replace"`: the locked holder takes what the new call says."""
    if validation.registered_object(holder) is not validation.registered_object(new):
        raise ValidationError({"unique_key": _("It cannot replace an entry of another object.")})
    if (holder.user_id, holder.owner_is_gone) != (new.user_id, False):
        raise ValidationError({"unique_key": _("It cannot replace an entry of another owner.")})
    for name in _REPLACED:
        setattr(holder, name, getattr(new, name))
    if tracking.changes(holder):
        checkpoints.clear(holder)
    holder.context = new.context
    holder.not_before = new.not_before
    # One that is due, and still may start, keeps its place in the queue.
    if any(start and clock.aware(start) > now for start in (holder.earliest_start, new.not_before)):
        validation.check_when_it_runs(holder, {"earliest_start"})
        replanning.after_edit(holder, {"earliest_start"}, now)
    if changed := tracking.changes(holder):
        holder.revision += 1
        status.store(holder)
        receivers.send(holder, changed=frozenset({*changed, "revision"}))
        db.wake_dispatchers()
