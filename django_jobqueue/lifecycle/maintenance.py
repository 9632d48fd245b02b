"""Transitions that time brings about, and that need no free worker. Each takes one entry."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from .. import clock, db, registry
from ..db import run_notes
from ..models.choices import Cause, Status
from ..models.entry import JobQueueEntry
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..models.runner import JobQueueRunner
from . import claim, finish, lanes, planning, prerequisites, status

UNKNOWN_OBJECT_PATIENCE = timedelta(minutes=10)

RESTING = Q(status=Status.ERROR, recurring=True) | Q(status=Status.ON_HOLD_INACTIVE)
EXPIRING = Q(status__in=[Status.READY, Status.ON_HOLD_INACTIVE])


def due_to_resume(now: datetime) -> QuerySet[JobQueueEntry]:
    return db.rows(JobQueueEntry).filter(RESTING, earliest_start__lte=clock.stored(now))


def due_to_expire(now: datetime) -> QuerySet[JobQueueEntry]:
    return db.rows(JobQueueEntry).filter(EXPIRING, expiration__lt=clock.stored(now))


def lapsed_runs() -> QuerySet[JobQueueLogEntry]:
    open_runs = db.rows(JobQueueLogEntry).filter(open_for__isnull=False)
    return open_runs.filter(lease_until__lt=db.DatabaseClock())


def _lock_if_still(candidates: QuerySet[JobQueueEntry], entry_id: Any) -> JobQueueEntry | None:
    entry = status.lock_if_present(entry_id, skip_locked=True)
    return entry if entry and candidates.filter(pk=entry_id).exists() else None


def resume(entry_id: Any) -> None:
    """An inactive entry wakes; a recurring one in Error starts afresh at its next occurrence."""
    now = clock.now()
    entry = _lock_if_still(due_to_resume(now), entry_id)
    if entry is None:
        return
    schedule, start = planning.usable_schedule(entry), clock.aware(entry.earliest_start) or now
    if entry.status == Status.ON_HOLD_INACTIVE:
        if planning.is_past_expiration(entry, now):
            claim.expire(entry, now)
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
    entry.attempts, entry.earliest_start = 0, entry.earliest_start or clock.stored(now)
    status.move(entry, Status.READY, now)
    status.store(entry)


def expire(entry_id: Any) -> None:
    now = clock.now()
    if entry := _lock_if_still(due_to_expire(now), entry_id):
        claim.expire(entry, now)


def recover(log_id: int) -> None:
    """Close a run whose lease has lapsed."""
    entry_id = lapsed_runs().filter(pk=log_id).values_list("open_for", flat=True).first()
    if entry_id is None:
        return
    entry = status.lock_if_present(entry_id, skip_locked=True)
    if entry is None and db.rows(JobQueueEntry).filter(pk=entry_id).exists():
        return
    # The lease is read again under the lock: a renewal may have just arrived.
    lapsed = db.locked_rows(JobQueueLogEntry, skip_locked=True).filter(
        pk=log_id, open_for__isnull=False, lease_until__lt=db.DatabaseClock()
    )
    log = lapsed.first()
    if log is None:
        return
    stopped = log.stop_requested or run_notes.stop_requested(log_id)
    outcome = finish.Outcome(
        cause=Cause.STOPPED if stopped else Cause.LOST,
        message=f"The worker on {log.host} fell silent, and its lease ended.",
    )
    finish.record(entry_id, log_id, outcome)
    if entry and not stopped:
        finish.log_failure(entry, log.attempt, outcome)


def without_a_run() -> QuerySet[JobQueueEntry]:
    """In Process with no open log row, as a fixture or a partial restore leaves it."""
    open_runs = db.rows(JobQueueLogEntry).filter(open_for__isnull=False)
    in_process = db.rows(JobQueueEntry).filter(status=Status.IN_PROCESS)
    return in_process.exclude(pk__in=open_runs.values("open_for"))


def recover_without_a_run(entry_id: Any) -> None:
    if entry := _lock_if_still(without_a_run(), entry_id):
        outcome = finish.Outcome(cause=Cause.LOST, message="The entry was In Process, but no run was open.")
        claim.fail_unstarted(entry, lanes.Claimant(), outcome)


def unknown_for_too_long(now: datetime) -> QuerySet[JobQueueEntry]:
    """Due for ten minutes, during which no runner has known the object."""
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


def refuse_unknown(entry_id: Any) -> None:
    entry = _lock_if_still(unknown_for_too_long(clock.now()), entry_id)
    if entry and not entry.is_running:
        reason = registry.not_registered(entry.object_type, entry.object_id)
        message = f"{reason} No runner has known it for ten minutes."
        claim.refuse(entry, lanes.Claimant(), message, final=True)
