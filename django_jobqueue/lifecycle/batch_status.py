"""When a batch stops running, and when it runs again. Both happen on its locked row, so exactly once.

The transaction that ends a member looks at the others without a lock, and completes the batch if none can
run. Members that end at the same instant each see the other still running. The dispatcher then finds the
batch through `unsettled`, as it does after a change that passed by this module.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from uuid import UUID

from django.db import Error
from django.db.models import F
from django.dispatch import Signal
from django.utils.translation import gettext as _

from .. import clock, db
from ..db import pipelines, transactions
from ..exceptions import InvalidTransition
from ..models import JobQueueBatch, JobQueueEntry
from ..models.batch import count_name
from ..models.choices import UNFINISHED, BatchStatus, Callback, Status
from . import batch_callbacks, lanes, prerequisites, receivers

logger = logging.getLogger("django_jobqueue")

BATCHES = JobQueueBatch._meta.db_table

#: For the package's notifications, inside the transaction. With `batch` and the failed `entry`.
first_failure = Signal()
#: With `batch` and its `counts`.
completed = Signal()


def _member_sql(batch_id: str, status: Status, column: str = "e.id") -> str:
    """The column of any one member with the status, or NULL."""
    return f"""(SELECT {column} FROM {lanes.ENTRIES} e {db.backend().force_index_sql("jobqueue_entry_batch")}
        WHERE e.batch_id = {batch_id} AND e.status = '{status}' AND e.batch_callback IS NULL
        {"ORDER BY e.batch_callback, e.cancelled" if db.backend().orders_by_fixed_columns else ""} LIMIT 1)"""


def _surely_runs_sql() -> str:
    """True if one of a few members shows that the batch aliased `b` is running."""
    others = [f"{_member_sql('b.id', each)} IS NOT NULL" for each in UNFINISHED if each != Status.READY]
    is_free = f"CASE WHEN b.cancelled_at IS NOT NULL OR {prerequisites.met_sql('e')} THEN 1 ELSE 0 END"
    return f"(COALESCE({_member_sql('b.id', Status.READY, is_free)}, 0) = 1 OR {' OR '.join(others)})"


def _owes_alert_sql() -> str:
    return f"(NOT b.has_alerted AND {_member_sql('b.id', Status.ERROR)} IS NOT NULL)"


def follow(changed: Iterable[JobQueueEntry | None], ready: Callable[[], list[JobQueueEntry]] = list) -> None:
    """After these entries were written. A locked member from `ready` shows that its batch still runs."""
    ended = [entry for entry in changed if entry and entry.is_batch_member and entry.status not in UNFINISHED]
    if not ended:
        return
    batch_ids = {entry.batch_id for entry in ended}
    batch_ids -= {entry.batch_id for entry in ready() if entry.is_batch_member}
    batch_ids |= {entry.batch_id for entry in ended if entry.status == Status.ERROR}
    for batch_id in filter(None, batch_ids):
        settle_in_passing(batch_id)


def settle_in_passing(batch_id: UUID) -> None:
    """Inside a transaction that has changed a member. It waits for no lock."""
    # A receiver may be hearing of the Error through which a member passes on its way to a retry.
    if has_old_snapshot() or receivers.is_sending():
        return
    sql = f"SELECT 1 FROM {BATCHES} b WHERE b.id = %s AND (NOT {_surely_runs_sql()} OR {_owes_alert_sql()})"
    with pipelines.joined(db.backend()) as pipeline:
        if not pipeline.select(sql, [pipeline.backend.uuid_parameter(batch_id)], pinned=True).rows:
            return
    try:
        with transactions.write():
            settle(batch_id)
    except Exception as error:
        # An outcome that cannot be recorded would have its job run again.
        if not receivers.is_contained() or (isinstance(error, Error) and transactions.is_transient(error)):
            raise
        logger.exception("The batch %s could not be completed.", batch_id)


def has_old_snapshot() -> bool:
    """Whether this may be a transaction of the project's that does not see the latest commits."""
    return transactions.is_nested() and db.backend().has_other_isolation()


def settle(batch_id: UUID) -> None:
    """Bring the batch's row up to date with its members, unless someone has locked it."""
    batch = db.locked_rows(JobQueueBatch, skip_locked=True).filter(pk=batch_id).first()
    if batch is None:
        return
    if not batch.has_alerted and (failed := batch.entries.filter(status=Status.ERROR).first()):
        write(batch, has_alerted=True)
        first_failure.send(JobQueueBatch, batch=batch, entry=failed)
    if batch.completed_at is None:
        if not _can_run(batch):
            _complete(batch)
    elif batch.counts_when_blocked:
        follow_blocked_members(batch, batch.counts_when_blocked)


def follow_blocked_members(batch: JobQueueBatch, before: dict[str, int]) -> None:
    """A prerequisite outside the batch may have been mended since it stopped."""
    counts = batch.counts()
    if not batch.cancelled_at and _can_run(batch):
        _reopen(batch)
    elif not batch.cancelled_at and any(counts[name] > before[name] for name in ("succeeded", "failed")):
        _complete(batch)
    elif counts != before:
        write(batch, counts_when_blocked=counts if counts["waiting"] else None)


def _can_run(batch: JobQueueBatch) -> bool:
    """One statement says that none can, or a member that changes its status meanwhile might be missed."""
    unfinished = batch.entries.filter(status__in=UNFINISHED).order_by()
    if batch.cancelled_at:
        return unfinished.exists()
    blocked: dict[UUID, bool] = {}
    for most in (10, None):
        members = list(unfinished.values_list("pk", "status")[:most])
        if any(status != Status.READY for _key, status in members):
            return True
        if not prerequisites.are_all_stranded([key for key, _status in members], blocked):
            return True
        if most and len(members) < most:
            break
    return False


def _complete(batch: JobQueueBatch) -> None:
    counts = batch.counts()
    outcome = BatchStatus.SUCCEEDED if counts["succeeded"] == counts["total"] else BatchStatus.FAILED
    outcome = BatchStatus.CANCELLED if batch.cancelled_at else outcome
    write(
        batch,
        status=outcome.value,
        completed_at=clock.stored_now(),
        counts_when_blocked=counts if counts["waiting"] else None,
    )
    batch_callbacks.enqueue_stored(batch, Callback.ON_COMPLETE.value)
    if outcome == BatchStatus.SUCCEEDED and Callback.ON_SUCCESS in batch.callbacks:
        batch_callbacks.enqueue_stored(batch, Callback.ON_SUCCESS.value)
        write(batch, callbacks={k: call for k, call in batch.callbacks.items() if k != Callback.ON_SUCCESS})
    completed.send(JobQueueBatch, batch=batch, counts=counts)


def _reopen(batch: JobQueueBatch) -> None:
    write(batch, status=BatchStatus.RUNNING.value, completed_at=None, counts_when_blocked=None)


def write(batch: JobQueueBatch, **columns: object) -> None:
    db.rows(JobQueueBatch).filter(pk=batch.pk).update(**columns)
    vars(batch).update(columns)


def lock(batch_id: UUID) -> JobQueueBatch:
    batch = db.locked_rows(JobQueueBatch).filter(pk=batch_id).first()
    if batch is None:
        raise InvalidTransition(_("The batch has been deleted."))
    return batch


def cancelled() -> InvalidTransition:
    return InvalidTransition(_("The batch was cancelled, which is final."))


def admit(entry: JobQueueEntry, *, reopens: bool = True) -> None:
    """Before an action lets the locked entry run. Without `reopens`, only a cancel is looked for."""
    if not (entry.batch_id and entry.is_batch_member):
        return
    row = db.rows(JobQueueBatch).filter(pk=entry.batch_id)
    if entry.status in UNFINISHED:
        # A cancel marks such a member under its lock. Waiting here for the batch's row would deadlock.
        completed_at, cancelled_at = row.values_list("completed_at", "cancelled_at").first() or (None, None)
        if entry.cancel_requested or cancelled_at:
            raise cancelled()
        if not (reopens and completed_at):
            return
    if (batch := db.locked(row).first()) is None:
        return
    if batch.cancelled_at:
        raise cancelled()
    if reopens:
        # Even if it is running: a cancel with an older snapshot then fails instead of missing this member.
        _reopen(batch)


def count_deleted(batch_id: UUID, status: str, *, cancelled: bool, expired: bool) -> None:
    has_succeeded = count_name(status, cancelled=cancelled, expired=expired) == "succeeded"
    column = "deleted_succeeded" if has_succeeded else "deleted_others"
    db.rows(JobQueueBatch).filter(pk=batch_id).update(**{column: F(column) + 1})


def unsettled(*, timeout: float | None = None) -> list[UUID]:
    """The running batches that need `settle`, or whose cancel has members left."""
    waits = " OR ".join(
        f"{_member_sql('b.id', each)} IS NOT NULL" for each in UNFINISHED if each != Status.IN_PROCESS
    )
    is_owed = f"({_owes_alert_sql()} OR (b.cancelled_at IS NOT NULL AND ({waits})))"
    sql = f"""SELECT b.id, CASE WHEN {is_owed} THEN 1 ELSE 0 END FROM {BATCHES} b
        WHERE b.completed_at IS NULL AND ({is_owed} OR NOT {_surely_runs_sql()})"""
    return sorted(_confirmed(lanes.fetch(sql, [], timeout)))


def _confirmed(suspects: Iterable[tuple[object, ...]]) -> Iterator[UUID]:
    for key, is_owed in suspects:
        batch = db.rows(JobQueueBatch).defer("callbacks").filter(pk=str(key)).first()
        if batch and (is_owed or not _can_run(batch)):
            yield batch.pk


def worth_a_look() -> list[UUID]:
    """`unsettled`, and those that stopped with members that may yet run."""
    blocked = db.rows(JobQueueBatch).filter(counts_when_blocked__isnull=False)
    return [*unsettled(), *blocked.values_list("pk", flat=True)]
