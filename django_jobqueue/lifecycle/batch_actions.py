"""Making, extending, restarting and cancelling a batch."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

from .. import clock, db
from ..conf import Actor
from ..db import pipelines, portions, transactions
from ..exceptions import InvalidTransition
from ..models import JobQueueBatch, JobQueueEntry, JobQueueEvent, JobQueueLogEntry
from ..models.choices import UNFINISHED, BatchStatus, Status
from ..models.event import record_event
from ..registry import PreparedCall
from . import (
    actions,
    batch_callbacks,
    batch_status,
    bulk,
    context,
    enqueue,
    lanes,
    permissions,
    receivers,
    slots,
    status,
    unique_keys,
    validation,
)
from .overflow import Overflow

_MEMBERS_PER_INSERT = 2000
_KEYS_PER_STATEMENT = 900
_CANCELLED_PER_COMMIT = 200
_CANCEL_TRIES = 3


def create(
    calls: Iterable[PreparedCall],
    description: object,
    callbacks: Mapping[str, PreparedCall | None],
    user: Actor,
) -> JobQueueBatch:
    batch = JobQueueBatch(description=_checked_description(description))
    if user is not None:
        owner = permissions.fresh_user(user.pk) if isinstance(user, get_user_model()) else None
        if owner is None:
            raise ValidationError({"user": _("The user must be a saved user, or None for the system.")})
        batch.user = owner
        batch.owner_name = permissions.name_of(owner)
    for name, call in callbacks.items():
        if call is not None:
            built = _build(enqueue.Builder(_owner_of(batch)), batch, call)
            built[0].context = context.collect()
            is_delayed = call.fields.get("delay") is not None
            batch.callbacks[name] = batch_callbacks.stored(name, built, is_delayed=is_delayed)
    with transactions.write():
        batch.save(force_insert=True, using=db.alias())
        _insert_members(batch, calls)
        batch_status.settle(batch.pk)
    return db.rows(JobQueueBatch).get(pk=batch.pk)


def _checked_description(description: object) -> str:
    try:
        return str(validation.clean_value(JobQueueBatch._meta.get_field("description"), description))
    except ValidationError as error:
        raise ValidationError({"description": error}) from None


def add(instance: JobQueueBatch, calls: Iterable[PreparedCall]) -> None:
    with transactions.write():
        batch = batch_status.lock(instance.pk)
        if batch.cancelled_at:
            raise batch_status.cancelled()
        if batch.counts_when_blocked:
            # The caller may be one of those members.
            batch_status.follow_blocked_members(batch, batch.counts_when_blocked)
        if batch.completed_at:
            raise InvalidTransition(_("The batch is no longer running."))
        # A write, so that a cancel with an older snapshot fails instead of missing the new members.
        batch_status.write(batch, completed_at=None)
        _insert_members(batch, calls)


def _owner_of(batch: JobQueueBatch) -> dict[str, Any]:
    return {} if batch.user_id is None else {"user_id": batch.user_id}


def _insert_members(batch: JobQueueBatch, calls: Iterable[PreparedCall]) -> None:
    """A portion at a time, so that memory does not grow with their number."""
    if isinstance(calls, PreparedCall):
        raise TypeError("Give several calls, such as [bill.prepare(customer)], not a single one.")
    builder = enqueue.Builder(_owner_of(batch))
    numbered = enumerate(calls)
    with builder.serving_prepare():
        while True:
            with closing(Overflow()) as overflow:
                portion = []
                for index, call in islice(numbered, _MEMBERS_PER_INSERT):
                    try:
                        portion.append(_build(builder, batch, call))
                    except ValidationError as error:
                        error.add_note(f"In call {index} of the batch, counted from 0.")
                        raise
                    overflow.add(portion[-1][0])
                if not portion:
                    return
                enqueue.add_context(portion)
                enqueue.store(portion, overflow, on_held_key=_refuse_held_key)
            builder.forget()


def _build(builder: enqueue.Builder, batch: JobQueueBatch, call: PreparedCall) -> enqueue.Built:
    if not isinstance(call, PreparedCall):
        raise TypeError(f"A batch takes calls made with .prepare(), not {call!r:.100}.")
    entry, needed = builder.build_prepared(call)
    entry.batch_id = batch.pk
    validation.refuse_recurrence_in_batch(entry)
    if entry.user_id is None and batch.owner_name:
        raise PermissionDenied(permissions.why_user_may_not_run(None, batch.owner_name, None))
    return entry, needed


def _refuse_held_key(entry: JobQueueEntry, holder: JobQueueEntry) -> None:
    raise ValidationError({"unique_key": unique_keys.held_by(holder)})


def restart_failed(
    batch: JobQueueBatch, actor: Actor, *, check: Callable[[JobQueueEntry], None] = lambda entry: None
) -> bulk.BulkResult:
    """In one transaction, or the batch might stop, and call back, between two of its members."""
    permissions.require(actor, permissions.OPERATE)
    failed = batch.entries.filter(status=Status.ERROR)
    with transactions.write():
        # The members before the batch, as a single Restart locks them.
        keys = sorted(failed.values_list("pk", flat=True))
        for portion in portions.of_count(keys, _KEYS_PER_STATEMENT):
            entries, parameters = lanes.by_ids_sql(portion)
            db.backend().fetch(
                f"SELECT e.id FROM {entries} ORDER BY e.id {db.backend().lock_sql}", parameters
            )
        if batch_status.lock(batch.pk).cancelled_at:
            raise batch_status.cancelled()
        result = bulk.act(failed, "restart", actor, check=check)
    _refresh(batch)
    return result


def cancel(batch: JobQueueBatch, actor: Actor, *, stop: bool = False, seconds: float = math.inf) -> None:
    """One short transaction decides. Each waiting member is then cancelled, with its `post_save`.

    What is left after `seconds`, or after a crash, the dispatcher does.
    """
    permissions.require(actor, permissions.OPERATE)
    deadline = time.monotonic() + seconds
    if stop and db.backend().has_one_writer:
        # A running job may hold the only write lock, so it must hear of its stop before that is needed.
        _stop_running(batch, actor, note_only=True)
    elif stop and _is_locked(batch):
        # A running member may hold that lock, after calling `add` in its transaction.
        _stop_running(batch, actor)
    tries = iter(range(_CANCEL_TRIES - 1))

    def try_again(error: Exception) -> bool:
        """For example after a deadlock with a receiver that restarts a member."""
        return transactions.is_transient(error) and not transactions.is_open() and next(tries, -1) >= 0

    transactions.commit(partial(_mark_cancelled, batch.pk, actor), try_again=try_again)
    if stop:
        _stop_running(batch, actor)
    cancel_marked(batch.pk, lambda step, what: receivers.commit(step), actor, deadline=deadline)
    _refresh(batch)


def _is_locked(batch: JobQueueBatch) -> bool:
    with transactions.write():
        return not list(db.locked_rows(JobQueueBatch, skip_locked=True).filter(pk=batch.pk).values_list("pk"))


def _mark_cancelled(batch_id: UUID, actor: Actor) -> None:
    """`cancel_requested` on each unfinished member's own row, so that claims and outcomes need no other."""
    batch = batch_status.lock(batch_id)
    if not batch.cancelled_at:
        name = permissions.name_of(actor) if actor else ""
        batch_status.write(batch, cancelled_at=clock.stored_now(), cancelled_by=name)
    if batch.loaded_status == BatchStatus.FAILED:
        batch_status.write(batch, status=BatchStatus.CANCELLED.value)
    unfinished = batch.entries.filter(status__in=UNFINISHED).order_by()
    listed = db.locked(unfinished) if batch_status.has_old_snapshot() else unfinished
    # No other member becomes unfinished without the batch's lock. By key, and the oldest first: workers then
    # wait with their present member's outcome, instead of going on ahead of this.
    keys = sorted(listed.values_list("pk", flat=True))
    for portion in portions.of_count(keys, _KEYS_PER_STATEMENT):
        _mark(portion)
    db.wake_dispatchers()


def _mark(keys: list[UUID]) -> None:
    among, parameters = db.backend().among_sql(keys)
    # A waiting member lets go of its key, or a new entry with it would be cancelled in its place.
    # Not `status IN`, which could lead the database through an index on it.
    sql = f"""UPDATE {lanes.ENTRIES} {db.backend().force_index_sql("PRIMARY")}
        SET cancel_requested = TRUE, held_key = CASE WHEN status = 'in_process' THEN held_key END
        WHERE id {among} AND status NOT IN ('finished', 'error')"""
    with db.connection().cursor() as cursor:
        cursor.execute(sql, parameters)  # type: ignore[arg-type]


def _stop_running(batch: JobQueueBatch, actor: Actor, *, note_only: bool = False) -> None:
    running = JobQueueLogEntry.objects.open().filter(entry__batch=batch.pk, entry__batch_callback=None)
    found: list[tuple[int, Any]] = list(running.values_list("pk", "open_for"))
    for log_id, entry_id in found:
        if note_only:
            actions.leave_stop_note(log_id, cancel=True)
            continue
        with transactions.write():
            if status.lock_if_present(entry_id) and running.filter(pk=log_id, stop_requested=False).exists():
                db.rows(JobQueueLogEntry).filter(pk=log_id).update(stop_requested=True)
                record_event(entry_id, JobQueueEvent.Action.CANCEL, actor)


def cancel_marked(
    batch_id: UUID,
    commit: Callable[[Callable[[], None], str], None],
    actor: Actor = None,
    *,
    deadline: float = math.inf,
) -> None:
    """Cancel a cancelled batch's waiting members, except locked ones. Then settle any batch."""
    batch = db.rows(JobQueueBatch).defer("callbacks").filter(pk=batch_id).first()
    if batch and batch.cancelled_at:
        waiting = batch.entries.filter(status__in=UNFINISHED).exclude(status=Status.IN_PROCESS)
        keys = sorted(waiting.values_list("pk", flat=True))
        for portion in portions.of_count(keys, _CANCELLED_PER_COMMIT):
            if time.monotonic() > deadline:
                return
            commit(partial(_cancel_waiting, batch, portion, actor), f"cancel members of {batch_id}")
    commit(partial(batch_status.settle, batch_id), f"settle the batch {batch_id}")


def _cancel_waiting(batch: JobQueueBatch, keys: list[UUID], actor: Actor) -> None:
    now = clock.now()
    events = []
    with pipelines.joined(db.backend()) as pipeline:
        pipeline.is_eager = False
        entries, parameters = lanes.by_ids_sql(keys)
        sql = f"FROM {entries} {pipeline.backend.skip_locked_sql}"
        locked = status.LockedEntries(pipeline, sql, parameters)
        # Asked after the locks, under which a Run Once begins.
        running = {db.uuid_from_sql(key) for (key,) in pipeline.select(slots.OPEN_FOR_SQL, []).rows}
        for each in locked.get():
            # The receivers of an earlier one may have changed it.
            entry = status.lock_if_present(each.pk) if pipeline.was_interrupted else each
            if entry and entry.status in UNFINISHED and entry.pk not in running:
                status.move_to_cancelled(entry, now)
                status.store(entry)
                events.append(entry.pk)
    db.rows(JobQueueEvent).bulk_create(
        JobQueueEvent(
            entry_id=key,
            action=JobQueueEvent.Action.CANCEL,
            user_id=actor.pk if actor else None,
            user_name=batch.cancelled_by,
        )
        for key in db.rows(JobQueueEntry).filter(pk__in=events).values_list("pk", flat=True)
    )


def _refresh(batch: JobQueueBatch) -> None:
    if db.rows(JobQueueBatch).filter(pk=batch.pk).exists():
        batch.refresh_from_db()
