"""A task's way through the queue, with the three signals of `django.tasks`."""

import inspect
import json
from collections.abc import Awaitable
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from .. import db, limits
from ..exceptions import GiveUp
from ..job import Job
from ..lifecycle import enqueue, unique_keys
from ..models import JobQueueCategory, JobQueueEntry, Status, tracking
from . import listeners, results
from .definition import entry_fields_of
from .framework import (
    DEFAULT_TASK_QUEUE_NAME,
    BaseTaskBackend,
    TaskContext,
    TaskResultStatus,
    known_tasks,
    normalize_json,
)


def enqueue_task(backend: BaseTaskBackend, task: Any, args: Any, kwargs: Any) -> Any:
    own = entry_fields_of(task)
    taken = {name.removesuffix("_id") for name in own}
    fields = {
        **{name: value for name, value in backend.options.items() if name.removesuffix("_id") not in taken},
        **own,
        "parameters": _as_json({"args": args, "kwargs": kwargs}),
        "priority": int(task.priority),
        "earliest_start": task.run_after,
    }
    if task.queue_name != DEFAULT_TASK_QUEUE_NAME:
        fields["category"] = task.queue_name
    if isinstance(code := fields.get("category"), str):
        db.rows(JobQueueCategory).get_or_create(code=code)
    entry = enqueue.enqueue(("task", task.module_path), fields)
    # With a unique key, the entry may be an earlier one that holds it.
    if (entry.object_type, entry.object_id) != ("task", task.module_path):
        raise ValidationError({"unique_key": unique_keys.held_by(entry)})
    has_run = entry.status != Status.READY or entry.attempts
    result = results.build(backend.alias, task, entry, results.runs_of(entry) if has_run else [])
    listeners.send("task_enqueued", type(backend), result)
    return result


def needs_runs(path: str, sender: type) -> bool:
    """Whether the project's code is shown the result of a starting task, whose runs take a query."""
    return known_tasks[path].takes_context or listeners.project_listens("task_started", sender)


def run(job: Job, sender: type, alias: str) -> Any:
    """In the job process."""
    if results.arguments(job.entry) is None:
        raise GiveUp('A task\'s parameters must have the form {"args": [...], "kwargs": {...}}.')
    with_runs = needs_runs(job.entry.object_id, sender)
    result = results.of_entry(alias, job.entry, TaskResultStatus.RUNNING, with_runs=with_runs)
    listeners.send("task_started", sender, result)
    context: list[Any] = [TaskContext(task_result=result)] if result.task.takes_context else []
    if inspect.iscoroutinefunction(result.task.func):
        # `call` would make a new event loop, in which an async client that a module caches fails.
        return _awaited(result.task.acall(*context, *result.args, **result.kwargs))
    return _checked(result.task.call(*context, *result.args, **result.kwargs))


async def _awaited(call: Awaitable[Any]) -> Any:
    return _checked(await call)


def _checked(returned: Any) -> Any:
    value = None if returned is None else _as_json(returned)
    # A codeunit's result may be dropped or cut, but a task's caller would take the rest for the value.
    if limits.storable_result(value)[0] != value:
        raise GiveUp("The task's return value cannot be stored: it must be JSON of at most 1 MB.")
    return value


def ending_status(entry: JobQueueEntry) -> Any:
    """The task's status if this save ends it or one of its cycles, else `None`."""
    before = tracking.before_save(entry)
    if before is None or before["status"] == entry.status:
        return None
    if entry.cancelled:
        has_ended = before["status"] == Status.ERROR and before["attempts"] >= before["max_attempts"]
        return None if has_ended else TaskResultStatus.FAILED
    if entry.is_final_failure() or (entry.expired and not entry.succeeded_at):
        return TaskResultStatus.FAILED
    if entry.status == Status.FINISHED and not entry.recurring:
        return results.status_of(entry)
    return TaskResultStatus.SUCCESSFUL if entry.succeeded_at != before["succeeded_at"] else None


def announce_end(entry: JobQueueEntry, status: Any, sender: type, alias: str) -> None:
    """`task_finished` follows the commit, so that it agrees with `get_result` and covers a crash too."""
    has_receiver = listeners.project_listens("task_finished", sender)
    # A callback keeps the worker from claiming its next run with the same commit.
    if has_receiver or status == TaskResultStatus.FAILED or listeners.success_is_logged():
        result = results.of_entry(alias, entry, status, with_runs=has_receiver)
        transaction.on_commit(partial(listeners.send_finished, sender, result), db.alias())


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(normalize_json(value), allow_nan=False))
