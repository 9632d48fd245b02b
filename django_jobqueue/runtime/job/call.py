"""Calling the project's code for one run, and turning what happens into an outcome."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Awaitable, Callable
from functools import lru_cache

from asgiref.sync import async_to_sync
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.utils.module_loading import import_string

from ... import db, limits, registry, reports
from ...conf import setting
from ...db import transactions
from ...exceptions import GiveUp, Retry, StopRequested
from ...job import Job, Supervision
from ...lifecycle import finish, permissions, receivers, request_page, validation
from ...lifecycle.claim import RunInfo
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry


class Refused(Exception):
    """Something that the run needs is missing."""


def perform(
    entry: JobQueueEntry, info: RunInfo, supervision: Supervision, *, records_success: bool = True
) -> tuple[Outcome, BaseException | None]:
    """Run the job in this process. Returns its outcome and, for logging, the exception if there was one.

    An atomic job gets a transaction that also records its success, unless `records_success` is off.
    """
    try:
        obj, job = _prepare(entry, info, supervision)
        if not (obj.atomic and records_success):
            return _call(obj, job), None
        return _commit_with_success(entry, info.log_id, lambda: _call(obj, job)), None
    except Refused as refusal:
        return Outcome(cause=Cause.REFUSED, message=str(refusal)), None
    except BaseException as error:
        outcome = Outcome(cause=Cause.EXCEPTION, message=_message(error), call_stack=_call_stack(error))
        if isinstance(error, StopRequested) and supervision.stop_requested():
            outcome.cause = Cause.STOPPED
        outcome.give_up = isinstance(error, GiveUp)
        outcome.retry_after = error.after if isinstance(error, Retry) else None
        return outcome, error


def _prepare(
    entry: JobQueueEntry, info: RunInfo, supervision: Supervision
) -> tuple[registry.RegisteredObject, Job]:
    obj = registry.find(entry.object_type, entry.object_id)
    if obj is None:
        raise Refused(registry.not_registered(entry.object_type, entry.object_id))
    user = permissions.fresh_user(info.user_id)
    if reason := permissions.why_user_may_not_run(user, info.owner_name, obj):
        raise Refused(reason)
    record = entry.record
    if entry.record_type and record is None:
        raise Refused(f"The record {entry.record_type} “{entry.record_id}” no longer exists.")
    if not isinstance(entry.parameters, dict):
        raise Refused("The parameters are not a JSON object.")
    try:
        parameters = request_page.cleaned(obj, entry.parameters)
    except ValidationError as error:
        raise Refused(f"The parameters are no longer valid: {' '.join(error.messages)}") from None
    return obj, Job(
        entry=entry,
        parameter_string=entry.parameter_string,
        parameters=parameters,
        record=record,
        user=user,
        attempt=info.attempt,
        scheduled_for=info.scheduled_for,
        _log_entry_id=info.log_id,
        _supervision=supervision,
    )


def _call(obj: registry.RegisteredObject, job: Job) -> Outcome:
    result, note = limits.storable_result(_with_middleware(tuple(setting("MIDDLEWARE")))(job))
    if note:
        print(note, file=sys.stderr)
    return Outcome(result=result, nothing_to_do=job._idle)


@lru_cache(maxsize=1)
def _with_middleware(paths: tuple[str, ...]) -> Callable[[Job], object]:
    handler: Callable[[Job], object] = _run_object
    for path in reversed(paths):
        handler = import_string(path)(handler)
    return handler


def _run_object(job: Job) -> object:
    obj = validation.registered_object(job.entry)
    try:
        if obj.function is None:
            call_command(obj.id, *validation.command_arguments(job.parameter_string))
            return None
        result = obj.function(job)
        if inspect.isawaitable(result):
            result = async_to_sync(_awaited)(result)
    except SystemExit as leaving:
        if leaving.code not in (0, None):
            raise
        return None
    if obj.type == "report":
        return reports.produce(job, result)
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("The job is a generator, so none of its code ran. Remove its `yield`.")
    return result


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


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
