"""The start of a run: its log row is committed before the job begins."""

from __future__ import annotations

import random
from datetime import datetime
from typing import Any, NamedTuple

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from ... import clock, limits, registry
from ...conf import setting
from ...exceptions import InvalidTransition
from .. import database, lanes, permissions, validation
from ..choices import Cause, Status, Trigger
from ..entry import JobQueueEntry
from ..event import JobQueueEvent, record_event
from ..log_entry import JobQueueLogEntry
from ..queue_state import JobQueueState
from . import finishing, missed_runs, planning, row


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


class NoPlace(Exception):
    """The category is full, or the concurrency key is in use."""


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
    if planning.is_past_expiration(entry, now):
        expire(entry, now)
        return True
    if missed_runs.skip_late(entry, schedule, now):
        row.store(entry)
        return True
    if not planning.is_forced(entry) and not schedule.may_start(
        clock.aware(entry.earliest_start) or now, now
    ):
        if opening := schedule.next_start(now):
            entry.earliest_start = clock.stored_start(opening)
            row.store(entry)
        else:
            expire(entry, now)
        return True
    try:
        log = _open_log(entry, taker, now, lane.limit, missed_runs.count_missed(entry, schedule, now))
    except NoPlace:
        return False
    return _begin(entry, log, now)


def _begin(entry: JobQueueEntry, log: JobQueueLogEntry, now: datetime) -> Run:
    row.move(entry, Status.IN_PROCESS, now)
    row.store(entry)
    return Run(entry, Order.of(log))


def expire(entry: JobQueueEntry, now: datetime) -> None:
    entry.held_key = None
    row.move(entry, Status.FINISHED, now, expired=True)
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
            _take_places(log, entry, entry.category.max_concurrency if entry.category else None)
        except NoPlace as full:
            raise InvalidTransition(str(full)) from None
        record_event(entry.pk, JobQueueEvent.Action.RUN_ONCE, actor)
    return Run(entry, Order.of(log))


def open_run_of(taker: lanes.Taker) -> Run | None:
    """The run that this worker claimed without hearing that its commit went through."""
    own = database.rows(JobQueueLogEntry).filter(open_for__isnull=False, host=taker.host, holder=taker.holder)
    log = own.exclude(trigger=Trigger.RUN_ONCE).first()
    return Run(database.rows(JobQueueEntry).get(log_entries=log), Order.of(log)) if log else None


def _open_log(
    entry: JobQueueEntry, taker: lanes.Taker, now: datetime, limit: int | None, missed: int
) -> JobQueueLogEntry:
    log = new_log(entry, taker, now)
    log.missed_occurrences = missed
    _take_places(log, entry, limit)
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


def _take_places(log: JobQueueLogEntry, entry: JobQueueEntry, limit: int | None) -> None:
    """Insert the row. Unique columns give each place in a category, and each key, to one run."""
    log.key_slot = entry.concurrency_key or None
    open_runs = database.rows(JobQueueLogEntry).filter(open_for__isnull=False)
    lease = log.lease_until
    while True:
        if log.key_slot and open_runs.filter(key_slot=log.key_slot).exists():
            raise NoPlace(_("Another entry with the concurrency key “%s” is running.") % log.key_slot)
        if limit:
            taken = list(
                open_runs.filter(category_code=log.category_code).values_list("category_slot", flat=True)
            )
            log.category_slot = _free_slot(log.category_code, limit, taken)
        try:
            with transaction.atomic(database.alias()):
                log.lease_until = lease
                return log.save(using=database.alias(), force_insert=True)
        except IntegrityError:
            if open_runs.filter(open_for=entry.pk).exists():
                raise NoPlace(_("The entry is already running.")) from None
            if not (limit or log.key_slot):
                raise


def _free_slot(category: str, limit: int, taken: list[str | None]) -> str:
    room = limit - len(taken)
    if room <= 0:
        values = {"category": category, "limit": limit}
        raise NoPlace(_("Its category %(category)s is full: it runs at most %(limit)d at once.") % values)
    # Rivals choose among the same `room` slots, so together they cannot pass the limit, even a lowered one.
    slots = (f"{number}:{category}" for number in range(len(taken) + min(room, 32)))
    return random.choice([slot for slot in slots if slot not in taken][:room])
