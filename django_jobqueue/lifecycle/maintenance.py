"""The changes that time brings about, and that need no free worker: expiring, resuming and recovering."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from .. import clock, db, registry
from ..db import run_notes, transactions
from ..models import JobQueueNotification
from ..models.choices import Cause, Status
from ..models.entry import JobQueueEntry
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState, own_environment
from ..models.runner import JobQueueRunner
from . import (
    batch_actions,
    batch_status,
    claim,
    clock_steps,
    finish,
    lanes,
    planning,
    prerequisites,
    receivers,
    run_log,
    status,
)

logger = logging.getLogger("django_jobqueue")

UNKNOWN_OBJECT_PATIENCE = timedelta(minutes=10)
_PORTION = 500

#: Runs one row's change in a transaction of its own. The text names that change, for the log.
Commit = Callable[[Callable[[], None], str], None]


class Due(NamedTuple):
    #: When the next entry resumes or expires.
    transition_at: datetime | None
    delivery_at: datetime | None
    has_lapsed_leases: bool
    #: Some entry is noted as blocked.
    has_blocked: bool
    has_running_batches: bool
    #: The database is another environment's.
    is_other_environment: bool
    #: Seconds since 1970.
    database_time: float


def read_due() -> Due:
    """What is due besides claims, in one statement."""
    backend = db.backend()

    def first(column: str, condition: str, table: str = lanes.ENTRIES) -> str:
        time = backend.readable_time_sql(f"MIN({column})")
        return f"(SELECT {time} FROM {table} WHERE {condition} AND {column} <= %s)"

    times = [
        first("deliver_at", "deliver_at IS NOT NULL", JobQueueNotification._meta.db_table),
        first("earliest_start", "status = 'error' AND recurring = TRUE"),
        first("earliest_start", "status = 'on_hold_inactive' AND recurring = TRUE"),
        first("earliest_start", "status = 'on_hold_inactive' AND recurring = FALSE"),
        first("expiration", "status = 'ready'"),
        first("expiration", "status = 'on_hold_inactive'"),
    ]
    sql = f"""SELECT {backend.epoch_sql},
        EXISTS (SELECT 1 FROM {lanes.LOG}
            WHERE open_for IS NOT NULL AND lease_until < {backend.epoch_sql}),
        (SELECT e.id FROM {lanes.by_blocker_sql()}
            WHERE e.status = 'ready' AND e.blocked_by >= '{UUID(int=0).hex}' ORDER BY e.blocked_by LIMIT 1),
        EXISTS (SELECT 1 FROM {batch_status.BATCHES} WHERE completed_at IS NULL),
        EXISTS (SELECT 1 FROM {lanes.STATE} WHERE {lanes.other_environment_sql()}),
        {", ".join(times)}"""
    horizon = db.time_parameter(clock.now() + lanes.HORIZON)
    with backend.connection.cursor() as cursor:
        cursor.execute(sql, [own_environment(), *[horizon] * len(times)])
        database_time, lapsed, blocked, batches, foreign, delivery, *changes = cursor.fetchone()
    return Due(
        transition_at=min((db.time_from_sql(at) for at in changes if at is not None), default=None),
        delivery_at=None if delivery is None else db.time_from_sql(delivery),
        has_lapsed_leases=bool(lapsed),
        has_blocked=bool(blocked),
        has_running_batches=bool(batches),
        is_other_environment=bool(foreign),
        database_time=float(database_time),
    )


def _commit_or_log(step: Callable[[], None], what: str) -> None:
    """One bad row must hold up no other."""
    try:
        receivers.commit(step)
    except Exception as error:
        if transactions.is_transient(error):
            raise
        logger.exception("Maintenance failed to %s.", what)


def _change_each(
    entries: QuerySet[JobQueueEntry], change: Callable[[JobQueueEntry], None], commit: Commit
) -> None:
    verb = change.__name__.replace("_", " ").strip()
    tried: set[UUID] = set()
    # A portion that comes back unchanged is locked by someone, and left for the next time.
    while (portion := list(entries.values_list("pk", flat=True)[:_PORTION])) and set(portion) != tried:
        tried = set(portion)
        for entry_id in portion:
            commit(partial(_change_if_still, entries, entry_id, change), f"{verb} {entry_id}")


def _change_if_still(
    entries: QuerySet[JobQueueEntry], entry_id: UUID, change: Callable[[JobQueueEntry], None]
) -> None:
    entry = status.lock_if_present(entry_id, skip_locked=True)
    if entry and entries.filter(pk=entry_id).exists():
        change(entry)


def expire_and_resume(commit: Commit = _commit_or_log) -> None:
    _change_each(JobQueueEntry.objects.due_to_expire(clock.now()), _expire, commit)
    _change_each(JobQueueEntry.objects.due_to_resume(clock.now()), _resume, commit)


def settle_batches(batch_ids: Iterable[UUID], commit: Commit = _commit_or_log) -> None:
    for batch_id in batch_ids:
        batch_actions.cancel_marked(batch_id, commit)


def recover_runs(log_ids: Iterable[int], lapsed_by: float | None = None) -> None:
    """`lapsed_by` is the database's time when they were found. Its clock may have been set since."""
    runs = JobQueueLogEntry.objects.lapsed()
    if lapsed_by is not None:
        runs = runs.filter(lease_until__lt=lapsed_by)
    for log_id in log_ids:
        _commit_or_log(partial(_recover_run, runs, log_id), f"recover run {log_id}")


def shorten_leases(seconds: float) -> None:
    """After the database's clock was set back, the run of a dead worker would wait for it to catch up."""
    latest = db.DatabaseClock() + float(seconds)
    too_long = JobQueueLogEntry.objects.open().filter(lease_until__gt=latest)
    # By key: on MySQL an update of the range would lock every open run, and deadlock with its worker.
    for log_id in list(too_long.values_list("pk", flat=True)):
        db.rows(JobQueueLogEntry).filter(pk=log_id, lease_until__gt=latest).update(lease_until=latest)


def plan_again_after_wrong_clock(*, only_recurring: bool) -> None:
    # One time for all, so that no prerequisite seems to have succeeded after its dependent's last cycle.
    now = clock.now()

    def plan_again(entry: JobQueueEntry) -> None:
        clock_steps.plan_again(now, entry)

    _change_each(clock_steps.planned_ahead(now, only_recurring=only_recurring), plan_again, _commit_or_log)


def recover_entries_without_a_run() -> None:
    """In Process with no open log row, as a fixture or a partial restore leaves them."""
    stranded = JobQueueEntry.objects.filter(status=Status.IN_PROCESS).not_running()
    _change_each(stranded, _recover_entry, _commit_or_log)


def refuse_unknown_objects(commit: Commit = _commit_or_log) -> None:
    _change_each(_unknown_for_too_long(clock.now()), _refuse_unknown, commit)


def _resume(entry: JobQueueEntry) -> None:
    """An inactive entry wakes; a recurring one in Error starts afresh at its next occurrence."""
    now = clock.now()
    schedule = planning.usable_schedule(entry)
    start = clock.aware(entry.earliest_start) or now
    if entry.status == Status.ON_HOLD_INACTIVE:
        if entry.cancel_requested or planning.is_past_expiration(entry, now):
            _expire(entry)
            return
        if entry.snooze_message is not None:
            status.move(entry, Status.READY, now)
            status.store(entry)
            return
        with planning.logging_schedule_errors(entry):
            if schedule:
                planning.pass_over_sleep(entry, schedule, start)
    elif entry.stop_on_final_failure or planning.is_past_expiration(entry, now):
        entry.earliest_start = None
        status.store(entry)
        return
    else:
        prerequisites.count_from_last_run(entry)
        with planning.logging_schedule_errors(entry):
            if schedule:
                upcoming = planning.next_occurrence(entry, schedule, start - timedelta(microseconds=1))
                on_time = upcoming and clock.stored_start(upcoming.at) == entry.earliest_start
                planning.plan(entry, upcoming if upcoming and on_time else schedule.occurrence_at(start))
    # Ready needs a time, and one that could not be read came back blank.
    entry.earliest_start = entry.earliest_start or clock.stored(now)
    entry.attempts = 0
    status.move(entry, Status.READY, now)
    status.store(entry)


def _expire(entry: JobQueueEntry) -> None:
    finish.expire(entry, clock.now())


def _recover_run(lapsed_runs: QuerySet[JobQueueLogEntry], log_id: int) -> None:
    """Close a run whose lease has lapsed."""
    lapsed = lapsed_runs.filter(pk=log_id)
    entry_id = lapsed.values_list("open_for", flat=True).first()
    if entry_id is None:
        return
    entry = status.lock_if_present(entry_id, skip_locked=True)
    if entry is None and db.rows(JobQueueEntry).filter(pk=entry_id).exists():
        return
    # The lease is read again under the lock: a renewal may have just arrived.
    log = db.locked(lapsed, skip_locked=True).first()
    if log is None:
        return
    stopped = log.stop_requested or run_notes.stop_requested(log_id)
    outcome = finish.Outcome(
        cause=Cause.STOPPED if stopped else Cause.LOST,
        message=f"The worker on {log.host} fell silent, and its lease ended.",
        times=(clock.aware(log.started_at), _end_of_lease(log)),
    )
    finish.record(entry_id, log_id, outcome)
    if entry and not stopped:
        run_log.log_failure_and_end(entry, log.attempt, outcome)
    elif entry:
        run_log.log_end(entry, log.attempt, outcome)


def _end_of_lease(log: JobQueueLogEntry) -> datetime:
    """By then the job was dead, however much later this is."""
    now = clock.now()
    since_start = now - clock.aware(log.started_at)
    since_end = timedelta(seconds=db.backend().time() - (log.lease_until or 0))
    return now - max(min(since_end, since_start), timedelta())


def _recover_entry(entry: JobQueueEntry) -> None:
    outcome = finish.Outcome(cause=Cause.LOST, message="The entry was In Process, but no run was open.")
    claim.fail_unstarted(entry, lanes.Claimant(), outcome)


def _unknown_for_too_long(now: datetime) -> QuerySet[JobQueueEntry]:
    """Due for ten minutes, during which no dispatcher has known the object."""
    patience = UNKNOWN_OBJECT_PATIENCE.total_seconds()
    lately = [r.known_objects for r in JobQueueRunner.recent() if r.silent_seconds < patience or r.is_alive()]
    since = clock.stored(now - UNKNOWN_OBJECT_PATIENCE)
    state = JobQueueState.current()
    if state.paused or (state.resumed_at and state.resumed_at > since):
        return db.rows(JobQueueEntry).none()
    entries = db.rows(JobQueueEntry).filter(status=Status.READY, earliest_start__lte=since)
    entries = entries.exclude(last_ready_state__gt=since).exclude(category__on_hold=True)
    known: dict[str, set[str]] = {}
    for objects in (lanes.known_objects(), *lately):
        for object_type, ids in objects.items():
            known.setdefault(object_type, set()).update(ids)
    for object_type, known_ids in known.items():
        entries = entries.exclude(object_type=object_type, object_id__in=known_ids)
    return entries


def _refuse_unknown(entry: JobQueueEntry) -> None:
    # Asked again, because a dispatcher that knows the object may have started since the entry was listed.
    if _unknown_for_too_long(clock.now()).filter(pk=entry.pk).exists() and not entry.is_running:
        reason = registry.not_registered(entry.object_type, entry.object_id)
        claim.refuse(entry, lanes.Claimant(), f"{reason} No dispatcher has known it for ten minutes.")
