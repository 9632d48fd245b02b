"""The start of a run: its log row is committed before the job begins."""

from __future__ import annotations

from datetime import datetime
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import Error as DatabaseFailure
from django.utils.translation import gettext as _

from .. import clock, db, limits, registry
from ..conf import Actor, setting
from ..db import transactions
from ..exceptions import InvalidTransition
from ..models import tracking
from ..models.choices import Cause, Status, Trigger
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..scheduling import Schedule
from . import finish, lanes, missed_runs, permissions, planning, run_log, slots, status, validation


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


class NoRun(Enum):
    NOTHING_DUE = "nothing due"
    #: The first entry expired, was skipped, was put off or was refused. The next one may start.
    PUT_ASIDE = "put aside"


def start_next(claimant: lanes.Claimant, lane: lanes.Lane) -> Run | NoRun:
    """Start the lane's first entry, inside the caller's transaction."""
    now = clock.now()
    entry_id = lanes.lock_head(claimant, lane, now)
    if entry_id is None:
        return NoRun.NOTHING_DUE
    entry = status.lock(entry_id)
    schedule = planning.usable_schedule(entry)
    if schedule is None or tracking.unreadable(entry) or entry.job_timeout is None:
        refuse(entry, claimant, _damage(entry))
        return NoRun.PUT_ASIDE
    try:
        expires = _can_never_start(entry, schedule, now)
        put_aside = expires or _put_off(entry, schedule, now)
        missed = 0 if put_aside else missed_runs.count_missed(entry, schedule, now)
    except DatabaseFailure:
        raise
    except Exception as error:
        refuse(status.lock(entry_id), claimant, f"The schedule cannot be worked out: {error}")
        return NoRun.PUT_ASIDE
    if expires:
        finish.expire(entry, now)
        return NoRun.PUT_ASIDE
    if put_aside:
        status.store(entry)
        return NoRun.PUT_ASIDE
    log = new_log(entry, claimant, now)
    log.missed_occurrences = missed
    try:
        slots.take(log, entry, lane.limit)
    except slots.NoSlot:
        return NoRun.NOTHING_DUE
    return _begin(entry, log, now)


def _is_open(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> bool:
    return planning.is_forced(entry) or schedule.may_start(clock.aware(entry.earliest_start) or now, now)


def _can_never_start(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> bool:
    is_past = planning.is_past_expiration(entry, now)
    return is_past or not (_is_open(entry, schedule, now) or schedule.next_start(now))


def _put_off(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> bool:
    """Change the instance of a due entry that must not start now, and say whether it is one."""
    if not missed_runs.skip_late(entry, schedule, now):
        if _is_open(entry, schedule, now):
            return False
        entry.earliest_start = clock.stored_start(schedule.next_start(now) or now)
    # By this, `clock_steps` knows which clock chose the new start.
    entry.last_ready_state = clock.stored(now)
    return True


def _begin(entry: JobQueueEntry, log: JobQueueLogEntry, now: datetime) -> Run:
    status.move(entry, Status.IN_PROCESS, now)
    status.store(entry)
    return Run(entry, RunInfo.of(log))


def refuse(entry: JobQueueEntry, claimant: lanes.Claimant, message: str) -> None:
    """Record a run of the locked entry that fails for good without starting."""
    fail_unstarted(entry, claimant, finish.Outcome(cause=Cause.REFUSED, message=message, give_up=True))


def fail_unstarted(entry: JobQueueEntry, claimant: lanes.Claimant, outcome: finish.Outcome) -> None:
    now = clock.now()
    log = new_log(entry, claimant, now)
    log.save(using=db.alias())
    if entry.status != Status.IN_PROCESS:
        _begin(entry, log, now)
    finish.record(entry.pk, log.pk, outcome)
    run_log.log_failure(entry, log.attempt, outcome)
    run_log.log_end(entry, log.attempt, outcome)


def _damage(entry: JobQueueEntry) -> str:
    if tracking.unreadable(entry) or entry.job_timeout is None:
        fields = ", ".join(tracking.unreadable(entry)) or "job_timeout"
        return f"The entry's row is damaged: {fields} cannot be read."
    try:
        validation.valid_schedule(entry)
    except ValidationError as error:
        return f"The schedule is invalid: {validation.as_text(error)}"
    except Exception as error:
        return f"The schedule is invalid: {error}"
    return "The schedule is invalid."


def start_foreground(entry_id: UUID, actor: Actor, claimant: lanes.Claimant) -> Run:
    """Run Once: open a log row and leave the entry as it is."""
    permissions.require(actor, permissions.OPERATE)
    with transactions.write():
        entry = status.lock(entry_id)
        if entry.status == Status.IN_PROCESS or entry.is_running:
            raise InvalidTransition(_("The entry is already running."))
        if mismatch := JobQueueState.current().environment_mismatch():
            raise InvalidTransition(mismatch)
        obj = validation.registered_object(entry)
        log = new_log(entry, claimant, clock.now())
        log.trigger = Trigger.RUN_ONCE.value
        log.attempt = 1
        log.scheduled_for = log.started_at
        log.due_at = None
        if actor is not None:
            log.user_id = actor.pk
            log.owner_name = str(actor.get_username())[:255]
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
    own = JobQueueLogEntry.objects.open().filter(host=claimant.host, holder=claimant.holder)
    found = own.filter(pk__gt=after_log_id).exclude(trigger=Trigger.RUN_ONCE).values_list("pk", "open_for")
    if not found:
        return None
    log_id, entry_id = found[0]
    assert entry_id is not None
    entry = status.lock(entry_id)
    log = own.filter(pk=log_id)
    if not tracking.unreadable(entry):
        return Run(entry, RunInfo.of(log.get()))
    # The log row has copies of what cannot be read.
    log.update(parameters={}, scheduled_for=None)
    outcome = finish.Outcome(cause=Cause.REFUSED, message=_damage(entry), give_up=True)
    finish.record(entry_id, log_id, outcome)
    run_log.log_failure(entry, entry.attempts + 1, outcome)
    run_log.log_end(entry, entry.attempts + 1, outcome)
    return None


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
