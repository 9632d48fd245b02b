"""A task's way through the queue, with the three signals of `django.tasks`."""

import json
from functools import partial
from typing import Any

from django.db import transaction

from .. import db, limits
from ..exceptions import GiveUp
from ..job import Job
from ..lifecycle import enqueue
from ..models import JobQueueCategory, JobQueueEntry, Status, tracking
from . import listeners, results
from .framework import (
    DEFAULT_TASK_QUEUE_NAME,
    BaseTaskBackend,
    TaskContext,
    TaskResultStatus,
    known_tasks,
    normalize_json,
    signals,
)


def enqueue_task(backend: BaseTaskBackend, task: Any, args: Any, kwargs: Any) -> Any:
    fields = {
        **backend.options,
        "parameters": _as_json({"args": args, "kwargs": kwargs}),
        "priority": int(task.priority),
        "earliest_start": task.run_after,
    }
    if task.queue_name != DEFAULT_TASK_QUEUE_NAME:
        fields["category"] = task.queue_name
    if isinstance(code := fields.get("category"), str):
        db.rows(JobQueueCategory).get_or_create(code=code)
    entry = enqueue.enqueue(("task", task.module_path), fields)
    result = results.build(backend.alias, task, entry, [])
    signals.task_enqueued.send(type(backend), task_result=result)
    return result


def needs_runs(path: str, sender: type) -> bool:
    """Whether the project's code is shown the result of a starting task, whose runs take a query."""
    return known_tasks[path].takes_context or listeners.project_listens(signals.task_started, sender)


def run(job: Job, sender: type, alias: str) -> Any:
    """In the job process."""
    if results.arguments(job.entry) is None:
        raise GiveUp('A task\'s parameters must have the form {"args": [...], "kwargs": {...}}.')
    with_runs = needs_runs(job.entry.object_id, sender)
    result = results.of_entry(alias, job.entry, TaskResultStatus.RUNNING, with_runs=with_runs)
    signals.task_started.send(sender, task_result=result)
    context: list[Any] = [TaskContext(task_result=result)] if result.task.takes_context else []
    returned = result.task.call(*context, *result.args, **result.kwargs)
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
    if entry.is_final_failure() or (entry.expired and not entry.succeeded_at):
        return TaskResultStatus.FAILED
    if entry.status == Status.FINISHED and not entry.recurring:
        return results.status_of(entry)
    return TaskResultStatus.SUCCESSFUL if entry.succeeded_at != before["succeeded_at"] else None


def announce_end(entry: JobQueueEntry, status: Any, sender: type, alias: str) -> None:
    """`task_finished` follows the commit, so that it agrees with `get_result` and covers a crash too."""
    is_heard = listeners.project_listens(signals.task_finished, sender)
    # A callback keeps the worker from claiming its next run with the same commit.
    if is_heard or status == TaskResultStatus.FAILED or listeners.success_is_logged():
        result = results.of_entry(alias, entry, status, with_runs=is_heard)
        transaction.on_commit(partial(signals.task_finished.send, sender, task_result=result), db.alias())


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(normalize_json(value), allow_nan=False))
