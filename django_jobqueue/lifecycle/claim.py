"""The start of a run: its log row is committed before the job begins."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import Error as DatabaseFailure
from django.utils.translation import gettext as _

from .. import clock, db, limits, registry
from ..conf import setting
from ..exceptions import InvalidTransition
from ..models.choices import Cause, Status, Trigger
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..scheduling import Schedule
from . import finish, lanes, missed_runs, permissions, planning, slots, status, validation


class RunInfo(NamedTuple):
    """What a job needs to know of its open log row."""

    log_id: int
    attempt: int
    scheduled_for: datetime | None
    user_id: Any
    owner_name: str

    @classmethod
    def of(cls, log: JobQueueLogEntry) -> RunInfo:
        return cls(log.pk, log.attempt, log.scheduled_for, log.user_id, log.owner_name)


class Run(NamedTuple):
    #: With the values that it starts with.
    entry: JobQueueEntry
    info: RunInfo


def start_next(claimant: lanes.Claimant, lane: lanes.Lane) -> Run | bool:
    """Start the lane's first entry, inside the caller's transaction.

    `True` means that the entry was dealt with in another way, `False` that the lane has none to give.
    """
    now = clock.now()
    entry_id = lanes.lock_head(claimant, lane, now)
    if entry_id is None:
        return False
    entry = status.lock(entry_id)
    schedule = planning.usable_schedule(entry)
    if schedule is None or entry._damaged or entry.job_timeout is None:
        refuse(entry, claimant, _damage(entry), final=True)
        return True
    try:
        put_aside = _put_aside(entry, schedule, now)
        missed = 0 if put_aside else missed_runs.count_missed(entry, schedule, now)
    except DatabaseFailure:
        raise
    except Exception as error:
        refuse(status.lock(entry_id), claimant, f"The schedule cannot be worked out: {error}", final=True)
        return True
    if put_aside:
        status.store(entry)
        return True
    try:
        log = _open_log(entry, claimant, now, lane.limit, missed)
    except slots.NoSlot:
        return False
    return _begin(entry, log, now)


def _put_aside(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> bool:
    """Change the instance of a due entry that must not start now, and say whether it is one."""
    if not planning.is_past_expiration(entry, now):
        if missed_runs.skip_late(entry, schedule, now):
            return True
        if planning.is_forced(entry) or schedule.may_start(clock.aware(entry.earliest_start) or now, now):
            return False
        if opening := schedule.next_start(now):
            entry.earliest_start = clock.stored_start(opening)
            return True
    _move_to_expired(entry, now)
    return True


def _begin(entry: JobQueueEntry, log: JobQueueLogEntry, now: datetime) -> Run:
    status.move(entry, Status.IN_PROCESS, now)
    status.store(entry)
    return Run(entry, RunInfo.of(log))


def _move_to_expired(entry: JobQueueEntry, now: datetime) -> None:
    entry.held_key = None
    status.move(entry, Status.FINISHED, now, expired=True)


def expire(entry: JobQueueEntry, now: datetime) -> None:
    _move_to_expired(entry, now)
    status.store(entry)


def refuse(entry: JobQueueEntry, claimant: lanes.Claimant, message: str, *, final: bool) -> None:
    """Record a run of the locked entry that fails without starting."""
    fail_unstarted(entry, claimant, finish.Outcome(cause=Cause.REFUSED, message=message, give_up=final))


def fail_unstarted(entry: JobQueueEntry, claimant: lanes.Claimant, outcome: finish.Outcome) -> None:
    now = clock.now()
    log = new_log(entry, claimant, now)
    log.save(using=db.alias())
    if entry.status != Status.IN_PROCESS:
        _begin(entry, log, now)
    finish.record(entry.pk, log.pk, outcome)
    finish.log_failure(entry, log.attempt, outcome)


def _damage(entry: JobQueueEntry) -> str:
    if entry._damaged or entry.job_timeout is None:
        return f"The entry's row is damaged: {', '.join(entry._damaged) or 'job_timeout'} cannot be read."
    try:
        validation.valid_schedule(entry)
    except ValidationError as error:
        return f"The schedule is invalid: {validation.as_text(error)}"
    except Exception as error:
        return f"The schedule is invalid: {error}"
    return "The schedule is invalid."


def start_foreground(entry_id: Any, actor: Any, claimant: lanes.Claimant) -> Run:
    """Run Once: open a log row and leave the entry as it is."""
    permissions.require(actor, permissions.OPERATE)
    with db.write_transaction():
        entry = status.lock(entry_id)
        if entry.status == Status.IN_PROCESS or entry.is_running:
            raise InvalidTransition(_("The entry is already running."))
        if mismatch := JobQueueState.current().environment_mismatch():
            raise InvalidTransition(mismatch)
        obj, now = validation.registered_object(entry), clock.now()
        log = new_log(entry, claimant, now)
        log.trigger, log.attempt, log.scheduled_for, log.due_at = "run_once", 1, log.started_at, None
        if actor is not None:
            log.user_id, log.owner_name = actor.pk, str(actor.get_username())[:255]
        if reason := permissions.why_user_may_not_run(
            permissions.fresh_user(log.user_id), log.owner_name, obj
        ):
            raise PermissionDenied(reason)
        try:
            slots.take(log, entry, entry.category.max_concurrency if entry.category else None)
        except slots.NoSlot as full:
            raise InvalidTransition(str(full)) from None
        record_event(entry.pk, JobQueueEvent.Action.RUN_ONCE, actor)
    return Run(entry, RunInfo.of(log))


def open_run_of(claimant: lanes.Claimant, after_log_id: int) -> Run | None:
    """The run that this worker claimed without hearing that its commit went through, or without reading it.

    Runs up to `after_log_id` have been started, and must not be again.
    """
    own = db.rows(JobQueueLogEntry).filter(open_for__isnull=False, host=claimant.host, holder=claimant.holder)
    found = own.filter(pk__gt=after_log_id).exclude(trigger=Trigger.RUN_ONCE).values_list("pk", "open_for")
    if not found:
        return None
    log_id, entry_id = found[0]
    entry, log = status.lock(entry_id), own.filter(pk=log_id)
    if not entry._damaged:
        return Run(entry, RunInfo.of(log.get()))
    # The log row has copies of what cannot be read.
    log.update(parameters={}, scheduled_for=None)
    outcome = finish.Outcome(cause=Cause.REFUSED, message=_damage(entry), give_up=True)
    finish.record(entry_id, log_id, outcome)
    finish.log_failure(entry, entry.attempts + 1, outcome)
    return None


def _open_log(
    entry: JobQueueEntry, claimant: lanes.Claimant, now: datetime, limit: int | None, missed: int
) -> JobQueueLogEntry:
    log = new_log(entry, claimant, now)
    log.missed_occurrences = missed
    slots.take(log, entry, limit)
    return log


def new_log(entry: JobQueueEntry, claimant: lanes.Claimant, now: datetime) -> JobQueueLogEntry:
    return JobQueueLogEntry(
        entry_id=entry.pk,
        open_for=entry.pk,
        lease_until=db.DatabaseClock() + float(setting("LEASE_SECONDS")),
        trigger="run_now" if planning.is_forced(entry) else "schedule",
        attempt=entry.attempts + 1,
        scheduled_for=entry.scheduled_for,
        due_at=entry.earliest_start,
        started_at=clock.stored(now),
        object_type=entry.object_type,
        object_id=registry.normal_id(entry.object_id),
        description=entry.description,
        category_code=entry.category_id or "",
        parameter_string=entry.parameter_string,
        parameters={} if limits.json_problem(entry.parameters) else entry.parameters or {},
        user_id=entry.user_id,
        owner_name=entry.owner_name,
        host=claimant.host,
        holder=claimant.holder,
        runner_id=claimant.runner_id,
    )
