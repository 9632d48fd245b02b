"""A task's way through the queue, with the three signals of `django.tasks`."""

from __future__ import annotations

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
from .backend import JobQueueBackend, configured_backends, known_tasks
from .framework import DEFAULT_TASK_QUEUE_NAME, TaskContext, TaskResultStatus, normalize_json, signals


def enqueue_task(backend: JobQueueBackend, task: Any, args: Any, kwargs: Any) -> Any:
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


def run(job: Job) -> Any:
    """In the job process."""
    if results.arguments(job.entry) is None:
        raise GiveUp('A task\'s parameters must have the form {"args": [...], "kwargs": {...}}.')
    sender, alias = _backend_of(job.entry)
    result = results.of_entry(alias, job.entry, TaskResultStatus.RUNNING)
    signals.task_started.send(sender, task_result=result)
    context: list[Any] = [TaskContext(task_result=result)] if result.task.takes_context else []
    value = _as_json(result.task.call(*context, *result.args, **result.kwargs))
    # A codeunit's result may be dropped or cut, but a task's caller would take the rest for the value.
    if limits.storable_result(value)[0] != value:
        raise GiveUp("The task's return value cannot be stored: it must be JSON of at most 1 MB.")
    return value


def announce_end(entry: JobQueueEntry) -> None:
    """`task_finished` follows the commit, so that it agrees with `get_result` and covers a crash too."""
    before = entry.previous
    if before is None or before.status == entry.status or entry.object_id not in known_tasks:
        return
    if entry.is_final_failure() or (entry.expired and not entry.succeeded_at):
        status = TaskResultStatus.FAILED
    elif entry.status == Status.FINISHED and not entry.recurring:
        status = results.status_of(entry)
    elif entry.succeeded_at != before.succeeded_at:
        status = TaskResultStatus.SUCCESSFUL
    else:
        return
    sender, alias = _backend_of(entry)
    result = results.of_entry(alias, entry, status)
    transaction.on_commit(partial(signals.task_finished.send, sender, task_result=result), db.alias())


def _backend_of(entry: JobQueueEntry) -> tuple[type[JobQueueBackend], str]:
    """The entry does not say which alias enqueued it: the task's own if that is ours, else the first."""
    own = known_tasks[entry.object_id].backend
    backends = sorted(configured_backends(), key=lambda backend: backend.alias != own)
    return (type(backends[0]), backends[0].alias) if backends else (JobQueueBackend, own)


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(normalize_json(value), allow_nan=False))
