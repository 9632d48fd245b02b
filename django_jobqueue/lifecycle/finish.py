"""The end of a run. An outcome counts only while its log row is still open."""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from .. import clock, db, limits
from ..db import pipelines, run_notes
from ..db.base import Values
from ..db.columns import Columns
from ..job import Progress
from ..models import JobQueueNotification, JobQueueReport
from ..models.choices import Cause, Origin, Status, Trigger
from ..models.entry import JobQueueEntry
from ..models.log_entry import JobQueueLogEntry
from ..models.report import scratch_prefix
from ..scheduling import Schedule
from . import batch_status, lanes, permissions, planning, receivers, status

logger = logging.getLogger("django_jobqueue")

#: An outcome's cause that no log row ever has: the queue lacked a process or a connection, and the job
#: provably never started.
RELEASED = "released"

Change = Callable[[JobQueueEntry, datetime], None]


@dataclass(kw_only=True)
class Outcome:
    #: Blank on success.
    cause: str = ""
    message: str = ""
    call_stack: str = ""
    result: Any = None
    #: `None` keeps what the log row already shows.
    output: str | None = None
    progress: Progress | None = None
    nothing_to_do: bool = False
    give_up: bool = False
    retry_after: timedelta | None = None
    #: For how long the job asked to be snoozed, which has no cause but is no success. `message` is its own.
    snooze: timedelta | None = None
    #: A shutdown ended the job cleanly, so it runs again and no attempt is spent.
    requeue: bool = False
    #: The job's own start and end, if its claim or its recording was not at that time.
    times: tuple[datetime, datetime] | None = None

    @property
    def is_success(self) -> bool:
        return not self.cause and self.snooze is None


def not_started(reason: object) -> Outcome:
    return Outcome(cause=RELEASED, message=f"The job's process could not be started: {reason}")


def trace_columns(output: str | None, progress: Progress | None) -> Values:
    columns: Values = {} if output is None else {"output": limits.bounded(output, limits.OUTPUT)}
    if progress:
        columns |= zip(("progress_done", "progress_total", "progress_message"), progress, strict=True)
    return columns


class Ended(NamedTuple):
    entry_id: UUID
    log_id: int
    outcome: Outcome


class _OpenRun(NamedTuple):
    id: int
    open_for: UUID | None
    trigger: str
    started_at: datetime
    stop_requested: bool
    object_type: str
    category_slot: str | None
    user_id: Any


_RUN_COLUMNS = Columns(JobQueueLogEntry, _OpenRun._fields)


def record(entry_id: UUID, log_id: int, outcome: Outcome) -> JobQueueEntry | None:
    """Record one outcome inside the caller's transaction."""
    with pipelines.joined(db.backend()) as pipeline:
        entries = Recording(pipeline, [Ended(entry_id, log_id, outcome)]).apply()
        batch_status.follow(entries)
    return entries[0]


class Recording:
    """Outcomes to record. Making one asks the pipeline for their rows, each entry before its run."""

    def __init__(self, pipeline: pipelines.Pipeline, ended: Sequence[Ended], *, wait: bool = True) -> None:
        self._pipeline = pipeline
        self._ended = ended
        #: The slots in their categories that the runs had.
        self.freed_slots: list[str] = []
        backend = pipeline.backend
        lock = f"ORDER BY e.id {backend.lock_sql} {'NOWAIT' if backend.lock_sql and not wait else ''}"
        among, keys = backend.among_sql([each.entry_id for each in ended])
        self._entries = status.LockedEntries(
            pipeline, f"FROM {lanes.ENTRIES} e WHERE e.id {among} {lock}", keys
        )
        among, keys = backend.among_sql([each.log_id for each in ended])
        columns = _RUN_COLUMNS.sql(backend.connection)
        self._runs = pipeline.select(f"SELECT {columns} FROM {lanes.LOG} e WHERE e.id {among} {lock}", keys)

    def apply(self) -> list[JobQueueEntry | None]:
        """Each entry as its outcome left it, for `batch_status.follow`; `None` if its run was closed."""
        connection = self._pipeline.backend.connection
        entries = {entry.pk: entry for entry in self._entries.get()}
        runs = {row[0]: _OpenRun(**_RUN_COLUMNS.values(row, connection)) for row in self._runs.rows}
        self._delete_released(runs)
        left: list[JobQueueEntry | None] = []
        for entry_id, log_id, outcome in self._ended:
            run = runs.get(log_id)
            # The receivers of an earlier one may have changed it.
            is_stale = left and self._pipeline.was_interrupted
            entry = status.lock_if_present(entry_id) if is_stale else entries.get(entry_id)
            left.append(self._record(entry, run, outcome) if run and run.open_for else None)
        return left

    def _delete_released(self, runs: dict[int, _OpenRun]) -> None:
        released = [each.log_id for each in self._ended if each.outcome.cause == RELEASED]
        if still_open := [key for key in released if key in runs and runs[key].open_for]:
            was_interrupted = self._pipeline.was_interrupted
            db.rows(JobQueueLogEntry).filter(pk__in=still_open).delete()
            # That changed no entry.
            self._pipeline.was_interrupted = was_interrupted

    def _record(self, entry: JobQueueEntry | None, run: _OpenRun, outcome: Outcome) -> JobQueueEntry | None:
        now = clock.now()
        is_entrys_run = entry and entry.status == Status.IN_PROCESS and run.trigger != Trigger.RUN_ONCE
        if self._pipeline.backend.has_one_writer:
            transaction.on_commit(partial(run_notes.discard, run.id), self._pipeline.backend.connection.alias)
            if entry and is_entrys_run:
                entry.hold_requested |= run_notes.stop_requested(run.id) and not run.stop_requested
                entry.cancel_requested |= run_notes.cancel_requested(run.id)
        if run.category_slot:
            self.freed_slots.append(run.category_slot)
        if outcome.cause != RELEASED:
            self._pipeline.update(JobQueueLogEntry, run.id, _closing_columns(outcome, now))
        if outcome.cause and run.object_type == "report":
            _discard_report(run)
        if entry and is_entrys_run:
            return _apply(entry, run, outcome, now)
        if entry and entry.cancel_requested and entry.status != Status.IN_PROCESS:
            # Its batch was cancelled during a Run Once.
            _cancel(entry, outcome, run.started_at, now)
            status.store(entry)
            return entry
        finishes = entry and entry.status == Status.READY and not entry.recurring and outcome.is_success
        if entry and finishes and run.trigger == Trigger.RUN_ONCE and may_finish_entry(entry, run.user_id):
            _succeed(entry, outcome, run.started_at, now)
            status.store(entry)
        return entry


def may_finish_entry(entry: JobQueueEntry, user_id: Any) -> bool:
    """Of a Run Once as this user. A colleague's report goes to them, so the owner's is still owed."""
    return entry.object_type != "report" or permissions.is_run_for_owner(entry, user_id)


def _error_message(outcome: Outcome) -> str:
    message = outcome.message or (Cause(outcome.cause).name.capitalize() if outcome.cause else "")
    return limits.bounded(message, limits.ERROR_MESSAGE)


def _closing_columns(outcome: Outcome, now: datetime) -> Values:
    columns = {
        "status": "error" if outcome.cause else "success",
        "cause": str(outcome.cause),
        "ended_at": clock.stored(outcome.times[1] if outcome.times else now),
        **({"started_at": clock.stored(outcome.times[0])} if outcome.times else {}),
        "error_message": _error_message(outcome),
        "call_stack": limits.bounded(outcome.call_stack, limits.CALL_STACK),
        "result": outcome.result,
        **dict.fromkeys(
            ("open_for", "lease_until", "category_slot", "partition_slot", "key_slot", "unique_slot")
        ),
        **trace_columns(outcome.output, outcome.progress),
    }
    if outcome.snooze is not None:
        message = limits.bounded(outcome.message, limits.PROGRESS_MESSAGE)
        columns.update(snoozed=True, error_message="", progress_message=message)
    return columns


def _release(entry: JobQueueEntry, now: datetime) -> None:
    """Back to its old place, and still overdue since then."""
    ready_since = entry.last_ready_state
    entry.earliest_start = entry.earliest_start or clock.stored(now)
    status.move(entry, Status.ON_HOLD if entry.hold_requested else Status.READY, now)
    entry.last_ready_state = ready_since


def cancel_with_batch(entry: JobQueueEntry, now: datetime) -> None:
    """A waiting entry has `cancel_requested` set, which its batch's cancel has not yet acted on."""
    status.move_to_cancelled(entry, now)
    status.store(entry)
    batch_status.follow([entry])


def expire(entry: JobQueueEntry, now: datetime) -> None:
    """A waiting entry can no longer start. If it waited for a retry or snoozed, that is its final failure."""
    if entry.cancel_requested:
        cancel_with_batch(entry, now)
        return
    if entry.snooze_message is not None:
        message = f"It expired while it was snoozed. {entry.snooze_message}"
        entry.error_message = limits.bounded(message.strip(), limits.ERROR_MESSAGE)
    if entry.snooze_message is not None or (entry.status == Status.READY and entry.attempts):
        runs = JobQueueLogEntry.objects.of_entry(entry.pk).exclude(trigger=Trigger.RUN_ONCE)
        entry = _give_up(entry, runs.first(), planning.usable_schedule(entry), now)
    else:
        status.move_to_expired(entry, now)
        status.store(entry)
    batch_status.follow([entry])


def _apply(entry: JobQueueEntry, run: _OpenRun, outcome: Outcome, now: datetime) -> JobQueueEntry:
    if entry.cancel_requested:
        _cancel(entry, outcome, run.started_at, now)
    elif outcome.snooze is not None:
        _snooze(entry, outcome.snooze, _error_message(outcome), now)
    elif not outcome.cause:
        _succeed(entry, outcome, run.started_at, now)
    elif outcome.cause == RELEASED:
        _release(entry, now)
    elif outcome.cause == Cause.STOPPED or (outcome.requeue and entry.hold_requested):
        _hold(entry, now)
    elif outcome.requeue:
        _requeue(entry, now)
    else:
        return _fail(entry, run, outcome, now)
    status.store(entry)
    return entry


def _cancel(entry: JobQueueEntry, outcome: Outcome, started_at: datetime, now: datetime) -> None:
    """A success that came first stands, but nothing follows it."""
    if outcome.is_success:
        entry.wake_requested = False
        _succeed(entry, outcome, started_at, now)
    if entry.recurring or not outcome.is_success:
        status.move_to_cancelled(entry, now)


def _snooze(entry: JobQueueEntry, duration: timedelta, message: str, now: datetime) -> None:
    if entry.hold_requested:
        _hold(entry, now)
        return
    start = now if entry.wake_requested else now + duration
    # The Earliest Start lies ahead only if a person typed one during the run.
    start = max(start, clock.aware(entry.earliest_start) or now)
    _leave_schedule(entry, now)
    entry.earliest_start = clock.stored_start(start)
    entry.snooze_message = message
    status.move(entry, Status.READY if entry.wake_requested else Status.ON_HOLD_INACTIVE, now)


def _requeue(entry: JobQueueEntry, now: datetime) -> None:
    _leave_schedule(entry, now)
    entry.earliest_start = entry.earliest_start or clock.stored(now)
    status.move(entry, Status.READY, now)


def _leave_schedule(entry: JobQueueEntry, now: datetime) -> None:
    """The next start is for the same occurrence, and is never skipped as late."""
    with planning.logging_schedule_errors(entry):
        if entry.origin == Origin.SCHEDULE and (schedule := planning.usable_schedule(entry)):
            planning.plan_extra(entry, schedule, clock.aware(entry.earliest_start) or now, Origin.EXTRA)


def _succeed(entry: JobQueueEntry, outcome: Outcome, started_at: datetime, now: datetime) -> None:
    """Change the instance, not the row, as a success does."""
    entry.attempts = 0
    entry.error_message = ""
    entry.failed_finally = False
    entry.snooze_message = None
    entry.succeeded_at = clock.stored(now)
    entry.last_cycle_at = started_at
    if not entry.recurring and not entry.wake_requested:
        if not entry.unique_for:
            entry.held_key = None
        status.move(entry, Status.FINISHED, now)
    elif entry.hold_requested or (entry.origin == Origin.RUN_NOW_FROM_HOLD and entry.recurring):
        # The occurrence is done, so Restart must not make it due again.
        with planning.logging_schedule_errors(entry):
            schedule = planning.usable_schedule(entry) if entry.recurring else None
            if schedule and (upcoming := planning.next_occurrence(entry, schedule, now)):
                planning.plan(entry, upcoming)
        _hold(entry, now)
    else:
        with planning.logging_schedule_errors(entry):
            if schedule := planning.usable_schedule(entry):
                _plan_after_success(entry, schedule, outcome, now)
                return
        # The next claim refuses it, with the reason and an alert.
        entry.earliest_start = clock.stored(now)
        status.move(entry, Status.READY, now)


def _plan_after_success(entry: JobQueueEntry, schedule: Schedule, outcome: Outcome, now: datetime) -> None:
    upcoming = planning.next_occurrence(entry, schedule, now) if entry.recurring else None
    rests = outcome.nothing_to_do and not entry.wake_requested and not (upcoming and upcoming.at <= now)
    start = None
    if entry.wake_requested or rests:
        pause = timedelta(minutes=entry.inactivity_timeout_minutes if rests else 0)
        start = schedule.next_start(max(now + pause, clock.aware(entry.earliest_start) or now))
    if upcoming:
        planning.plan(entry, upcoming)
    if start and (rests or upcoming is None or start < upcoming.at):
        planning.plan_extra(entry, schedule, start, Origin.EXTRA)
        entry.scheduled_for = entry.earliest_start
        status.move(entry, Status.ON_HOLD_INACTIVE if rests else Status.READY, now)
    elif upcoming:
        status.move(entry, Status.READY, now)
    else:
        entry.held_key = None
        status.move(entry, Status.FINISHED, now, expired=entry.recurring)


def _fail(entry: JobQueueEntry, run: _OpenRun, outcome: Outcome, now: datetime) -> JobQueueEntry:
    """Every failure passes through Error, so that receivers hear of it."""
    entry.attempts += 1
    entry.error_message = _error_message(outcome)
    if start := next_attempt(entry, outcome, now):
        return _retry(entry, start, now)
    log = db.rows(JobQueueLogEntry).get(pk=run.id)
    return _give_up(entry, log, planning.usable_schedule(entry), now)


def next_attempt(entry: JobQueueEntry, outcome: Outcome, now: datetime) -> datetime | None:
    """When the failure that `attempts` already counts is retried; `None` if it is final."""
    if outcome.give_up or entry.attempts >= entry.max_attempts:
        return None
    schedule = planning.usable_schedule(entry)
    with planning.logging_schedule_errors(entry):
        return planning.retry_start(entry, schedule, now, outcome.retry_after) if schedule else None
    return None


def _retry(entry: JobQueueEntry, start: datetime, now: datetime) -> JobQueueEntry:
    def make_ready(current: JobQueueEntry, now: datetime) -> None:
        current.earliest_start = clock.stored_start(start)
        status.move(current, Status.READY, now)

    then = _hold if entry.hold_requested else make_ready
    status.move(entry, Status.ERROR, now)
    status.store(entry)
    return _leave_error(entry, then, now)


def _give_up(
    entry: JobQueueEntry, log: JobQueueLogEntry | None, schedule: Schedule | None, now: datetime
) -> JobQueueEntry:
    entry.attempts = max(entry.attempts, entry.max_attempts)
    entry.failed_finally = True
    if entry.recurring:
        entry.earliest_start = None
        with planning.logging_schedule_errors(entry):
            planning.plan_fresh_start(entry, schedule, now)
    else:
        entry.held_key = None
    then: Change | None = None
    starts_afresh = entry.recurring and entry.earliest_start is not None
    if starts_afresh and (entry.hold_requested or entry.origin == Origin.RUN_NOW_FROM_HOLD):
        then = _hold
    elif entry.wake_requested and schedule:
        then = partial(_start_afresh_at_once, schedule)
    status.move(entry, Status.ERROR, now)
    status.store(entry)
    receivers.send_final_failure_after_commit(entry, log)
    return _leave_error(entry, then, now)


def _hold(entry: JobQueueEntry, now: datetime) -> None:
    status.move(entry, Status.ON_HOLD, now)


def _start_afresh_at_once(schedule: Schedule, entry: JobQueueEntry, now: datetime) -> None:
    """For a wake-up that came during the last attempt, if the entry would start afresh by itself anyway."""
    with planning.logging_schedule_errors(entry):
        planned = clock.aware(entry.earliest_start) if entry.recurring else None
        start = planning.soonest_start(entry, schedule, max(now, schedule.earliest_start or now))
        if planned and start and start < planned:
            planning.plan_own_cycle(entry, schedule, start, Origin.EXTRA)
            entry.attempts = 0
            status.move(entry, Status.READY, now)


def _leave_error(entry: JobQueueEntry, change: Change | None, now: datetime) -> JobQueueEntry:
    """Apply the change, unless a receiver has moved the entry on or deleted it: what it did stands."""
    current = status.as_it_is_now(entry)
    if change and current and current.status == Status.ERROR:
        change(current, now)
        status.store(current)
    return current or entry


def _discard_report(run: _OpenRun) -> None:
    """A report's run has failed, so its row, mails and files go."""
    mails = db.rows(JobQueueNotification).filter(log_entry=run.id)
    mails.filter(kind=JobQueueNotification.Kind.REPORT).delete()
    db.rows(JobQueueReport).filter(log_entry=run.id).delete()
    for directory in Path(tempfile.gettempdir()).glob(f"{scratch_prefix(run.open_for)}*"):
        shutil.rmtree(directory, ignore_errors=True)
