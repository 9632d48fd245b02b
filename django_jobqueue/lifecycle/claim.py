"""The start of a run: its log row is committed before the job begins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import Error as DatabaseFailure
from django.db import transaction
from django.utils.translation import gettext as _

from .. import clock, db, limits, registry
from ..conf import Actor, setting
from ..db import pipelines, run_notes, transactions
from ..db.base import SecondsFromNow, Values
from ..exceptions import InvalidTransition
from ..models import tracking
from ..models.category import JobQueueCategory
from ..models.choices import Cause, Status, Trigger, UniqueUntil
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..scheduling import Schedule
from . import (
    batch_status,
    finish,
    lanes,
    missed_runs,
    permissions,
    planning,
    rate_limits,
    run_log,
    slots,
    status,
    turns,
    validation,
)


class RunInfo(NamedTuple):
    """What a job needs to know of its open log row."""

    log_id: int
    attempt: int
    scheduled_for: datetime | None
    user_id: Any
    owner_name: str

    @classmethod
    def of(cls, log: Values) -> RunInfo:
        return cls(log["id"], log["attempt"], log["scheduled_for"], log["user_id"], log["owner_name"])


class Run(NamedTuple):
    #: With the values that it starts with.
    entry: JobQueueEntry
    info: RunInfo


class NoRun(Enum):
    NOTHING_DUE = "nothing due"
    #: The first entry expired, was skipped, was put off or was refused. The next one may start.
    PUT_ASIDE = "put aside"


def start_next(
    claimant: lanes.Claimant, lane: lanes.Lane, callbacks: list[Callable[[], object]] | None = None
) -> Run | NoRun:
    """Start the lane's first entry, inside the caller's transaction. `callbacks` gets those of `Claiming`."""
    with pipelines.joined(db.backend()) as pipeline:
        claiming = Claiming(pipeline, claimant, lanes.Position(lane), is_careful=True)
        claiming.apply()
    for callback in claiming.callbacks:
        if callbacks is None:
            transaction.on_commit(callback, db.alias())
        else:
            callbacks.append(callback)
    return next(iter(claiming.runs()), NoRun.PUT_ASIDE if claiming.has_put_aside else NoRun.NOTHING_DUE)


class Claiming:
    """A claim of a lane's first entries. Making one asks the pipeline for them.

    Unless it `is_careful`, its log rows wait in the pipeline. Losing a race for an entry's one run or for
    a key is rare, and then fails the transaction.
    """

    def __init__(
        self,
        pipeline: pipelines.Pipeline,
        claimant: lanes.Claimant,
        position: lanes.Position,
        *,
        count: int = 1,
        closing: int = 0,
        is_careful: bool = False,
    ) -> None:
        """`closing` is a run that this transaction will have closed before `apply`."""
        #: Where the next claim goes on.
        self.position = position
        self.has_put_aside = False
        #: What receivers want done after the commit. The caller does it once the jobs have started.
        self.callbacks: list[Callable[[], object]] = []
        self._pipeline = pipeline
        self._claimant = claimant
        self._is_careful = is_careful
        self._started: list[tuple[JobQueueEntry, Values]] = []
        self._log_ids: pipelines.Select | None = None
        self._permit: rate_limits.Permit | None = None
        lane = position.lane
        self._turn = turns.Turn(pipeline, claimant, position) if lane.takes_turns else None
        self._first: status.LockedEntries | None = None
        if not (lane.takes_turns or lane.rate_limit):
            self._first = self._ask_for_first(min(count, lane.claim_ahead), closing)
        self._open_runs = (
            slots.count_open_runs(pipeline, lane.category, closing) if lane.limit and lane.category else None
        )

    @cached_property
    def entries(self) -> list[JobQueueEntry]:
        lane = self.position.lane
        if lane.rate_limit and lane.category:
            self._permit = rate_limits.Permit(self._pipeline, lane.category, lane.rate_limit)
            if not self._permit.is_granted:
                return []
        return self._turn.first_entry() if self._turn else (self._first or self._ask_for_first(1, 0)).get()

    def _ask_for_first(self, count: int, closing: int) -> status.LockedEntries:
        backend = self._pipeline.backend
        query = lanes.first_entries_sql(backend, self._claimant, self.position, clock.now(), count, closing)
        return status.LockedEntries(self._pipeline, *query, pinned=True)

    def apply(self, freed_slots: Sequence[str] = ()) -> bool:
        """Says whether it found an entry. `freed_slots` are of runs that this transaction has closed."""
        if not self.entries:
            return False
        first, *others = self.entries
        now = clock.now()
        self._go_past(first)
        missed = _check(first, self._claimant, now)
        self.has_put_aside = missed is None
        before_start = transactions.Savepoint(self._pipeline.backend.connection)
        if missed is not None:
            self._start(first, now, missed, freed_slots)
        for entry in others if others and self._started and may_claim_ahead(first) else ():
            missed = self._check_ahead(entry, now)
            if missed is None or (self._pipeline.was_interrupted and _has_changed(entry)):
                break
            self._go_past(entry)
            self._start(entry, now, missed, freed_slots)
        self.callbacks = [callback for callback, _robust in before_start.pop_callbacks()]
        if self._turn and (self._started or self.has_put_aside):
            self._turn.pass_on()
        if self._started:
            if self._permit:
                self._permit.use()
            among, keys = self._pipeline.backend.among_sql([entry.pk for entry, _log in self._started])
            sql = f"SELECT open_for, id FROM {lanes.LOG} WHERE open_for {among}"
            self._log_ids = self._pipeline.select(sql, keys)
            if self._pipeline.backend.has_one_writer:
                for _key, log_id in self._log_ids.rows:
                    run_notes.discard(log_id)
        return True

    def runs(self) -> list[Run]:
        """Call it once the pipeline has been sent."""
        log_ids = (
            {db.uuid_from_sql(key): log_id for key, log_id in self._log_ids.rows} if self._log_ids else {}
        )
        return [Run(entry, RunInfo.of(log | {"id": log_ids[entry.pk]})) for entry, log in self._started]

    def _go_past(self, entry: JobQueueEntry) -> None:
        start = entry.earliest_start
        self.position = self.position._replace(after=(start, entry.pk) if start else None)
        until = self.position.until
        if self._turn and start and until and clock.aware(start) > until:
            # Turns go by partition and not by time, so the query could not keep to `until`.
            self.position = self.position._replace(compare_at=until)

    def _check_ahead(self, entry: JobQueueEntry, now: datetime) -> int | None:
        """`_check` for a later entry. It puts none aside, since receivers would then delay claimed runs."""
        until = self.position.until
        schedule = _schedule_unless_damaged(entry)
        if schedule is None or not may_claim_ahead(entry):
            return None
        if until and (clock.aware(entry.earliest_start) or now) > until:
            return None
        # `_check` reports it, when the entry is the first.
        with suppress(ArithmeticError, ValueError):
            if _is_open(entry, schedule, now) and not missed_runs.is_too_late(entry, schedule, now):
                return missed_runs.count_missed(entry, schedule, now)
        return None

    def _start(self, entry: JobQueueEntry, now: datetime, missed: int, freed_slots: Sequence[str]) -> None:
        log = _new_log(entry, self._claimant, now) | {"missed_occurrences": missed}
        limit = self.position.lane.limit
        per_partition = self.position.lane.per_partition
        slot = None
        if limit and self._open_runs and self._open_runs.rows[0][0] < limit:
            slot = slots.own(freed_slots, entry.category_id or "")
        if self._is_careful or (limit and not slot) or (per_partition and entry.partition):
            try:
                slots.take(_as_instance(log), entry, limit, per_partition)
            except slots.NoSlot:
                return
        else:
            self._pipeline.insert(JobQueueLogEntry, log | {"category_slot": slot} | slots.of_keys(entry))
        _begin(entry, now)
        self._started.append((entry, log))


def may_claim_ahead(entry: JobQueueEntry) -> bool:
    """Not on a last attempt: if the worker dies, a run that never started counts as a failed attempt."""
    obj = registry.find(entry.object_type, entry.object_id)
    # These record their own success, or take far longer to start than to claim.
    gains_nothing = obj is None or obj.atomic or obj.fresh_process
    is_last_attempt = entry.attempts + 1 >= entry.max_attempts
    goes_alone = entry.expiration or entry.batch_id or any(slots.of_keys(entry).values())
    return not (gains_nothing or is_last_attempt or goes_alone)


def _has_changed(entry: JobQueueEntry) -> bool:
    """Whether a receiver that was called for an earlier entry's claim has changed this one."""
    current = status.lock_if_present(entry.pk)
    return current is None or tracking.stored(current) != tracking.stored(entry)


def _check(entry: JobQueueEntry, claimant: lanes.Claimant, now: datetime) -> int | None:
    """How many missed occurrences the due entry's run stands in for; `None` if it was put aside instead."""
    if entry.cancel_requested:
        finish.cancel_with_batch(entry, now)
        return None
    schedule = _schedule_unless_damaged(entry)
    if schedule is None:
        refuse(entry, claimant, _damage(entry))
        return None
    try:
        expires = _can_never_start(entry, schedule, now)
        if not (expires or _put_off(entry, schedule, now)):
            return missed_runs.count_missed(entry, schedule, now)
    except DatabaseFailure:
        raise
    except Exception as error:
        refuse(status.lock(entry.pk), claimant, f"The schedule cannot be worked out: {error}")
        return None
    if expires:
        finish.expire(entry, now)
    else:
        status.store(entry)
    return None


def _schedule_unless_damaged(entry: JobQueueEntry) -> Schedule | None:
    """`None` if the row is damaged, in a way that `_damage` names."""
    schedule = planning.usable_schedule(entry)
    return None if tracking.unreadable(entry) or entry.job_timeout is None else schedule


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


def _begin(entry: JobQueueEntry, now: datetime) -> None:
    status.move(entry, Status.IN_PROCESS, now)
    status.store(entry)


def refuse(entry: JobQueueEntry, claimant: lanes.Claimant, message: str) -> None:
    """Record a run of the locked entry that fails for good without starting."""
    fail_unstarted(entry, claimant, _refusal(message))


def _refusal(message: str) -> finish.Outcome:
    return finish.Outcome(cause=Cause.REFUSED, message=message, give_up=True)


def fail_unstarted(entry: JobQueueEntry, claimant: lanes.Claimant, outcome: finish.Outcome) -> None:
    now = clock.now()
    log = _as_instance(_new_log(entry, claimant, now))
    log.save(using=db.alias())
    run_notes.discard(log.pk)
    if entry.status != Status.IN_PROCESS:
        _begin(entry, now)
    finish.record(entry.pk, log.pk, outcome)
    run_log.log_failure_and_end(entry, log.attempt, outcome)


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
        batch_status.admit(entry, reopens=False)
        log = _as_instance(_new_log(entry, claimant, clock.now()))
        log.trigger = Trigger.RUN_ONCE.value
        log.attempt = 1
        log.scheduled_for = log.started_at
        log.due_at = None
        if actor is not None:
            log.user_id = actor.pk
            log.owner_name = permissions.name_of(actor)
        if reason := permissions.why_user_may_not_run(
            permissions.fresh_user(log.user_id), log.owner_name, obj
        ):
            raise PermissionDenied(reason)
        _take_within_limits(log, entry)
        run_notes.discard(log.pk)
        if entry.unique_until == UniqueUntil.START and finish.may_finish_entry(entry, log.user_id):
            # A caller with an older snapshot would not see this run, whose success finishes the entry.
            entry.held_key = None
            status.store(entry)
        record_event(entry.pk, JobQueueEvent.Action.RUN_ONCE, actor)
    return Run(entry, RunInfo.of(vars(log)))


def _take_within_limits(log: JobQueueLogEntry, entry: JobQueueEntry) -> None:
    category = entry.category or JobQueueCategory()
    with pipelines.joined(db.backend()) as pipeline:
        permit = None
        if category.rate_limit:
            permit = rate_limits.Permit(pipeline, category.code, category.rate_limit, wait=True)
            if not permit.is_granted:
                raise InvalidTransition(rate_limits.why_not_now(category))
            log.started_at = clock.stored_now()
        try:
            slots.take(log, entry, category.max_concurrency, category.max_per_partition)
        except slots.NoSlot as full:
            raise InvalidTransition(str(full)) from None
        if permit:
            permit.use()


def open_run_of(claimant: lanes.Claimant, after_log_id: int) -> Run | None:
    """The run that this worker claimed without hearing that its commit went through.

    Runs up to `after_log_id` have been started, and must not be again. Any claimed ahead are released.
    """
    own = JobQueueLogEntry.objects.open().filter(host=claimant.host, holder=claimant.holder)
    unstarted = own.filter(pk__gt=after_log_id).exclude(trigger=Trigger.RUN_ONCE).order_by("pk")
    found: list[tuple[int, Any]] = list(unstarted.values_list("pk", "open_for"))
    if not found:
        return None
    for log_id, entry_id in found[1:]:
        finish.record(entry_id, log_id, finish.Outcome(cause=finish.RELEASED))
    log_id, entry_id = found[0]
    entry = status.lock(entry_id)
    if not tracking.unreadable(entry):
        return Run(entry, RunInfo.of(vars(own.get(pk=log_id))))
    outcome = _refusal(_damage(entry))
    finish.record(entry_id, log_id, outcome)
    run_log.log_failure_and_end(entry, entry.attempts + 1, outcome)
    return None


def _new_log(entry: JobQueueEntry, claimant: lanes.Claimant, now: datetime) -> Values:
    return {
        "entry_id": entry.pk,
        "open_for": entry.pk,
        "lease_until": SecondsFromNow(setting("LEASE_SECONDS")),
        "status": "in_process",
        "trigger": "run_now" if planning.is_forced(entry) else "schedule",
        "attempt": entry.attempts + 1,
        "scheduled_for": entry.scheduled_for,
        "due_at": entry.earliest_start,
        "started_at": clock.stored(now),
        "object_type": entry.object_type,
        "object_id": registry.normal_id(entry.object_id),
        "description": entry.description,
        "category_code": entry.category_id or "",
        "partition": entry.partition,
        "parameter_string": entry.parameter_string,
        "parameters": {}
        if not entry.parameters or limits.json_problem(entry.parameters)
        else entry.parameters,
        "user_id": entry.user_id,
        "owner_name": entry.owner_name,
        "host": claimant.host,
        "holder": claimant.holder,
        "runner_id": claimant.runner_id,
        "missed_occurrences": 0,
        "stop_requested": False,
        **dict.fromkeys(("cause", "error_message", "call_stack", "output", "progress_message"), ""),
    }


def _as_instance(log: Values) -> JobQueueLogEntry:
    return JobQueueLogEntry(**log | {"lease_until": db.DatabaseClock() + float(log["lease_until"])})
