"""A task's way through the queue, with the three signals of `django.tasks`."""

import json
from functools import partial
from typing import Any

from django.db import transaction

from .. import db, limits
from ..exceptions import GiveUp
from ..job import Job
from ..lifecycle import enqueue
from ..models import JobQueueCategory, JobQueueEntry, Status
from . import results
from .framework import (
    DEFAULT_TASK_QUEUE_NAME,
    BaseTaskBackend,
    TaskContext,
    TaskResultStatus,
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


def run(job: Job, sender: type, alias: str) -> Any:
    """In the job process."""
    if results.arguments(job.entry) is None:
        raise GiveUp('A task\'s parameters must have the form {"args": [...], "kwargs": {...}}.')
    result = results.of_entry(alias, job.entry, TaskResultStatus.RUNNING)
    signals.task_started.send(sender, task_result=result)
    context: list[Any] = [TaskContext(task_result=result)] if result.task.takes_context else []
    value = _as_json(result.task.call(*context, *result.args, **result.kwargs))
    # A codeunit's result may be dropped or cut, but a task's caller would take the rest for the value.
    if limits.storable_result(value)[0] != value:
        raise GiveUp("The task's return value cannot be stored: it must be JSON of at most 1 MB.")
    return value


def announce_end(entry: JobQueueEntry, sender: type, alias: str) -> None:
    """`task_finished` follows the commit, so that it agrees with `get_result` and covers a crash too."""
    before = entry.previous
    if before is None or before.status == entry.status:
        return
    if entry.is_final_failure() or (entry.expired and not entry.succeeded_at):
        status = TaskResultStatus.FAILED
    elif entry.status == Status.FINISHED and not entry.recurring:
        status = results.status_of(entry)
    elif entry.succeeded_at != before.succeeded_at:
        status = TaskResultStatus.SUCCESSFUL
    else:
        return
    result = results.of_entry(alias, entry, status)
    transaction.on_commit(partial(signals.task_finished.send, sender, task_result=result), db.alias())


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(normalize_json(value), allow_nan=False))
