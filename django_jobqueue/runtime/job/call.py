"""Calling the project's code for one run, and turning what happens into an outcome."""

from __future__ import annotations

import inspect
import operator
import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.utils.module_loading import import_string

from ... import db, limits, registry, reports, tracing
from ...arguments import values
from ...conf import setting
from ...db import transactions
from ...exceptions import GiveUp, Retry, Snooze, StopRequested
from ...job import Job, Supervision
from ...lifecycle import checkpoints, finish, permissions, planning, receivers, request_page, validation
from ...lifecycle.claim import RunInfo
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry
from .. import forks
from .event_loop import wait_in_new_loop

WaitFor = Callable[[Awaitable[object]], object]
#: Calls a function that only reads for the queue, and leaves nothing in the database session.
LookUp = Callable[[Callable[[], Any]], Any]


class Refused(Exception):
    """Something that the run needs is missing."""


def perform(
    entry: JobQueueEntry,
    info: RunInfo,
    supervision: Supervision,
    *,
    records_success: bool = True,
    wait_for: WaitFor = wait_in_new_loop,
    on_start: Callable[[], None] = lambda: None,
    look_up: LookUp = operator.call,
) -> tuple[Outcome, BaseException | None]:
    """Run the job in this process. Returns its outcome and, for logging, the exception if there was one.

    An atomic job gets a transaction that also records its success, unless `records_success` is off.
    `on_start` is called before any of the project's code, its authentication backends included.
    """
    has_started = False

    def call() -> Outcome:
        nonlocal has_started
        has_started = True
        return _call(job, loader, wait_for)

    try:
        obj, job, loader = _prepare(entry, info, supervision, on_start, look_up)
        if not (obj.atomic and records_success):
            return call(), None
        return _commit_with_success(entry, info.log_id, call), None
    except Refused as refusal:
        return Outcome(cause=Cause.REFUSED, message=str(refusal)), None
    except Snooze as snooze:
        after = timedelta(minutes=entry.inactivity_timeout_minutes) if snooze.after is None else snooze.after
        message = limits.bounded(str(snooze), limits.ERROR_MESSAGE)
        return Outcome(snooze=min(after, planning.LONGEST_WAIT), message=message), None
    except BaseException as error:
        if not has_started and _lacks_connection(error):
            message = f"The job's process has no connection to the database: {error}"
            return Outcome(cause=finish.RELEASED, message=message), None
        outcome = Outcome(cause=Cause.EXCEPTION, message=_message(error), call_stack=_call_stack(error))
        if isinstance(error, StopRequested) and supervision.stop_requested():
            outcome.cause = Cause.STOPPED
        # An exception after a timeout may be only its consequence.
        is_ruled_out = has_started and obj.gives_up_on(error) and not supervision.stop_requested()
        outcome.give_up = isinstance(error, GiveUp) or is_ruled_out
        outcome.retry_after = error.after if isinstance(error, Retry) else None
        return outcome, error


def _lacks_connection(error: BaseException) -> bool:
    """To the queue's database. For an outage of any other, all jobs would wait behind the released one."""
    connection = db.connection()
    is_its_error = transactions.is_transient(error) and connection.errors_occurred
    return is_its_error and (connection.connection is None or not connection.is_usable())


class _Loader:
    """Loads `job.record` and `job.parameters`, and remembers a failure that middleware may catch."""

    def __init__(self, obj: registry.RegisteredObject, entry: JobQueueEntry) -> None:
        self._obj = obj
        self._entry = entry
        self.failure: Exception | None = None

    def __call__(self, name: str) -> object:
        try:
            return self._record() if name == "record" else self._parameters()
        except Refused as refusal:
            self.failure = refusal
            raise
        except Exception as error:
            self.failure = Refused(f"The {name} could not be loaded. {_message(error)}")
            raise self.failure from error

    def _record(self) -> object:
        entry = self._entry
        record = entry.record
        if entry.record_type and record is None:
            raise Refused(f"The record {entry.record_type} “{entry.record_id}” no longer exists.")
        return record

    def _parameters(self) -> object:
        if not isinstance(self._entry.parameters, dict):
            raise Refused("The parameters are not a JSON object.")
        try:
            return request_page.cleaned(self._obj, self._entry.parameters)
        except ValidationError as error:
            raise Refused(f"The parameters are no longer valid: {' '.join(error.messages)}") from None


def _prepare(
    entry: JobQueueEntry,
    info: RunInfo,
    supervision: Supervision,
    on_start: Callable[[], None],
    look_up: LookUp,
) -> tuple[registry.RegisteredObject, Job, _Loader]:
    obj = registry.find(entry.object_type, entry.object_id)
    if obj is None:
        raise Refused(registry.not_registered(entry.object_type, entry.object_id))
    user = None if info.user_id is None else look_up(partial(permissions.user_of_run, info.user_id))
    if _needs_connection(obj, entry):
        # The queue would need it only after the project's code has begun, too late for a release.
        db.connection().ensure_connection()
    on_start()
    check = partial(permissions.why_user_may_not_run, user, info.owner_name, obj)
    if reason := look_up(check) if obj.permissions and permissions.django_decides(user) else check():
        raise Refused(reason)
    loader = _Loader(obj, entry)
    job = Job(
        entry=entry,
        parameter_string=entry.parameter_string,
        user=user,
        attempt=info.attempt,
        scheduled_for=info.scheduled_for,
        context=entry.context,
        _load=loader,
        _log_entry_id=info.log_id,
        _supervision=supervision,
        _checkpoints=checkpoints.OfRun(entry, info.log_id, is_atomic=obj.atomic),
    )
    return obj, job, loader


def _needs_connection(obj: registry.RegisteredObject, entry: JobQueueEntry) -> bool:
    if obj.atomic or obj.type == "report" or entry.record_type or request_page.chooses_records(obj):
        return True
    # The backend for `django.tasks` gives its functions this attribute.
    return obj.type == "task" and vars(obj.function)["needs_connection"]()


def _call(job: Job, loader: _Loader, wait_for: WaitFor) -> Outcome:
    process = os.getpid()
    has_failed = True
    try:
        with tracing.fields_on_log_records(job.entry, job.attempt):
            returned = _with_middleware(tuple(setting("MIDDLEWARE")), wait_for)(job)
        has_failed = False
    finally:
        if os.getpid() != process:
            # A child that the job forked has come back here. The outcome is the parent's to record.
            forks.flush_streams()
            os._exit(has_failed)
        if loader.failure:
            raise loader.failure
    result, note = limits.storable_result(returned)
    if note:
        print(note, file=sys.stderr)
    return Outcome(result=result, nothing_to_do=job._idle)


@lru_cache(maxsize=1)
def _with_middleware(paths: tuple[str, ...], wait_for: WaitFor) -> Callable[[Job], object]:
    handler: Callable[[Job], object] = partial(_run_object, wait_for)
    for path in reversed(paths):
        handler = import_string(path)(handler)
    return handler


def _run_object(wait_for: WaitFor, job: Job) -> object:
    obj = validation.registered_object(job.entry)
    # Loaded now at the latest: the job must not start without them, and an async one could not query.
    _loaded = job.record, job.parameters
    try:
        if obj.function is None:
            call_command(obj.id, *validation.command_arguments(job.parameter_string))
            return None
        result = values.call(obj, job)
        if result is not None and inspect.isawaitable(result):
            result = wait_for(result)
    except SystemExit as leaving:
        if leaving.code not in (0, None):
            raise
        return None
    if obj.type == "report":
        return reports.produce(job, result)
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("The job is a generator, so none of its code ran. Remove its `yield`.")
    return result


def _message(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        text = f"The job exited with code {error.code}."
    else:
        try:
            text = str(error)
        except Exception:
            text = ""
        if not (text and isinstance(error, GiveUp | Retry)):
            text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return limits.bounded(text, limits.ERROR_MESSAGE)


def _call_stack(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    # Each part is cut by itself, so that a huge message does not push out the frames.
    return limits.bounded(
        "".join(limits.bounded(line, limits.CALL_STACK // 4) for line in lines), limits.CALL_STACK
    )


class _Fenced(BaseException):
    """The log row was closed by someone else, so the job's writes must not commit."""


def _commit_with_success(entry: JobQueueEntry, log_id: int, call: Callable[[], Outcome]) -> Outcome:
    """`atomic=True`: the job's writes and its success commit together."""

    def record_success() -> None:
        if finish.record(entry.pk, log_id, outcome) is None:
            raise _Fenced

    try:
        with transactions.write():
            start = transactions.Savepoint(db.connection())
            outcome = call()
            if start.is_broken():
                start.forget_open_blocks()
                raise RuntimeError("The job left its transaction broken, so its writes were rolled back.")
            transactions.limit_idle_time()
            receivers.end_job_transaction(record_success)
    except _Fenced:
        return Outcome(cause=Cause.LOST, message="The run was closed before it could commit.")
    return outcome
