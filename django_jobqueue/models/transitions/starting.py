"""The start of a run: its log row is committed before the job begins."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import Error as DatabaseFailure
from django.utils.translation import gettext as _

from ... import clock, limits, registry
from ...conf import setting
from ...exceptions import InvalidTransition
from ...scheduling import Schedule
from .. import database, lanes, permissions, validation
from ..choices import Cause, Status, Trigger
from ..entry import JobQueueEntry
from ..event import JobQueueEvent, record_event
from ..log_entry import JobQueueLogEntry
from ..queue_state import JobQueueState
from . import finishing, missed_runs, places, planning, row


class Order(NamedTuple):
    """What a job needs to know of its open log row."""

    log_id: int
    attempt: int
    scheduled_for: datetime | None
    user_id: Any
    owner_name: str

    @classmethod
    def of(cls, log: JobQueueLogEntry) -> Order:
        return cls(log.pk, log.attempt, log.scheduled_for, log.user_id, log.owner_name)


class Run(NamedTuple):
    #: With the values that it starts with.
    entry: JobQueueEntry
    order: Order


def claim(taker: lanes.Taker, lane: lanes.Lane) -> Run | bool:
    """Start the lane's first entry, inside the caller's transaction.

    `True` means that the entry was dealt with in another way, `False` that the lane has none to give.
    """
    now = clock.now()
    entry_id = lanes.lock_head(taker, lane, now)
    if entry_id is None:
        return False
    entry = row.lock(entry_id)
    schedule = planning.usable_schedule(entry)
    if schedule is None or entry._damaged or entry.job_timeout is None:
        refuse(entry, taker, _damage(entry), final=True)
        return True
    try:
        put_aside = _put_aside(entry, schedule, now)
        missed = 0 if put_aside else missed_runs.count_missed(entry, schedule, now)
    except DatabaseFailure:
        raise
    except Exception as error:
        refuse(row.lock(entry_id), taker, f"The schedule cannot be worked out: {error}", final=True)
        return True
    if put_aside:
        row.store(entry)
        return True
    try:
        log = _open_log(entry, taker, now, lane.limit, missed)
    except places.NoPlace:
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
    row.move(entry, Status.IN_PROCESS, now)
    row.store(entry)
    return Run(entry, Order.of(log))


def _move_to_expired(entry: JobQueueEntry, now: datetime) -> None:
    entry.held_key = None
    row.move(entry, Status.FINISHED, now, expired=True)


def expire(entry: JobQueueEntry, now: datetime) -> None:
    _move_to_expired(entry, now)
    row.store(entry)


def refuse(entry: JobQueueEntry, taker: lanes.Taker, message: str, *, final: bool) -> None:
    """Record a run of the locked entry that fails without starting."""
    fail_unstarted(entry, taker, finishing.Outcome(cause=Cause.REFUSED, message=message, give_up=final))


def fail_unstarted(entry: JobQueueEntry, taker: lanes.Taker, outcome: finishing.Outcome) -> None:
    now = clock.now()
    log = new_log(entry, taker, now)
    log.save(using=database.alias())
    if entry.status != Status.IN_PROCESS:
        _begin(entry, log, now)
    finishing.finish(entry.pk, log.pk, outcome)
    finishing.log_failure(entry, log.attempt, outcome)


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


def start_foreground(entry_id: Any, actor: Any, taker: lanes.Taker) -> Run:
    """Run Once: open a log row and leave the entry as it is."""
    permissions.require(actor, permissions.OPERATE)
    with database.write_transaction():
        entry = row.lock(entry_id)
        if entry.status == Status.IN_PROCESS or entry.is_running:
            raise InvalidTransition(_("The entry is already running."))
        if mismatch := JobQueueState.current().environment_mismatch():
            raise InvalidTransition(mismatch)
        obj, now = validation.registered_object(entry), clock.now()
        log = new_log(entry, taker, now)
        log.trigger, log.attempt, log.scheduled_for, log.due_at = "run_once", 1, log.started_at, None
        if actor is not None:
            log.user_id, log.owner_name = actor.pk, str(actor.get_username())[:255]
        if reason := permissions.why_user_may_not_run(
            permissions.fresh_user(log.user_id), log.owner_name, obj
        ):
            raise PermissionDenied(reason)
        try:
            places.take(log, entry, entry.category.max_concurrency if entry.category else None)
        except places.NoPlace as full:
            raise InvalidTransition(str(full)) from None
        record_event(entry.pk, JobQueueEvent.Action.RUN_ONCE, actor)
    return Run(entry, Order.of(log))


def open_run_of(taker: lanes.Taker, after_log_id: int) -> Run | None:
    """The run that this worker claimed without hearing that its commit went through, or without reading it.

    Runs up to `after_log_id` have been started, and must not be again.
    """
    own = database.rows(JobQueueLogEntry).filter(open_for__isnull=False, host=taker.host, holder=taker.holder)
    found = own.filter(pk__gt=after_log_id).exclude(trigger=Trigger.RUN_ONCE).values_list("pk", "open_for")
    if not found:
        return None
    log_id, entry_id = found[0]
    entry, log = row.lock(entry_id), own.filter(pk=log_id)
    if not entry._damaged:
        return Run(entry, Order.of(log.get()))
    # The log row has copies of what cannot be read.
    log.update(parameters={}, scheduled_for=None)
    outcome = finishing.Outcome(cause=Cause.REFUSED, message=_damage(entry), give_up=True)
    finishing.finish(entry_id, log_id, outcome)
    finishing.log_failure(entry, entry.attempts + 1, outcome)
    return None


def _open_log(
    entry: JobQueueEntry, taker: lanes.Taker, now: datetime, limit: int | None, missed: int
) -> JobQueueLogEntry:
    log = new_log(entry, taker, now)
    log.missed_occurrences = missed
    places.take(log, entry, limit)
    return log


def new_log(entry: JobQueueEntry, taker: lanes.Taker, now: datetime) -> JobQueueLogEntry:
    return JobQueueLogEntry(
        entry_id=entry.pk,
        open_for=entry.pk,
        lease_until=database.DatabaseClock() + float(setting("LEASE_SECONDS")),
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
        host=taker.host,
        holder=taker.holder,
        runner_id=taker.runner_id,
    )
