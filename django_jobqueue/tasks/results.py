"""An entry and its log rows, seen as a `TaskResult`."""

import dataclasses
import re
import sys
from typing import Any
from uuid import UUID

from .. import db
from ..models import Cause, JobQueueEntry, JobQueueLogEntry, LogStatus, Status
from .framework import (
    DEFAULT_TASK_QUEUE_NAME,
    TaskError,
    TaskResult,
    TaskResultStatus,
    known_tasks,
    no_such_result,
)

_ABORTED = "django_jobqueue.tasks.RunAborted"

#: In a traceback, the line after the indented frames names the class. An exception group adds a margin.
_CLASS_LINE = re.compile(r"^(?:  \| )?  .*\n(?:  \| )?([^\W\d][\w.<>]*)(?=:|$)", re.MULTILINE)


class StoredError(TaskError):  # type: ignore[misc, unused-ignore]
    @property
    def exception_class(self) -> type[BaseException]:
        """Django would import the stored path; this looks only among the modules that are loaded."""
        parts = self.exception_class_path.split(".")
        for cut in range(len(parts) - 1, 0, -1):
            found: Any = sys.modules.get(".".join(parts[:cut]))
            for name in parts[cut:]:
                found = getattr(found, "__dict__", {}).get(name)
            if isinstance(found, type) and issubclass(found, BaseException):
                return found
        raise ValueError(f"{self.exception_class_path!r} is not an exception that this process has loaded.")


def find(alias: str, result_id: str) -> Any:
    try:
        entry = db.rows(JobQueueEntry).get(pk=UUID(str(result_id)), object_type="task")
    except (ValueError, JobQueueEntry.DoesNotExist):
        raise no_such_result(result_id) from None
    if entry.object_id not in known_tasks:
        raise no_such_result(f"{result_id} is a result of {entry.object_id}, which is not registered.")
    return of_entry(alias, entry, status_of(entry))


def status_of(entry: JobQueueEntry) -> Any:
    if entry.status == Status.ERROR or entry.expired or entry.cancelled:
        return TaskResultStatus.FAILED
    if entry.status == Status.FINISHED:
        return TaskResultStatus.SUCCESSFUL
    return TaskResultStatus.RUNNING if entry.status == Status.IN_PROCESS else TaskResultStatus.READY


def arguments(entry: JobQueueEntry) -> tuple[list[Any], dict[str, Any]] | None:
    """`None` if someone gave the parameters another shape."""
    if not isinstance(entry.parameters, dict) or entry.parameters.keys() - {"args", "kwargs"}:
        return None
    args = entry.parameters.get("args", [])
    kwargs = entry.parameters.get("kwargs", {})
    return (args, kwargs) if isinstance(args, list) and isinstance(kwargs, dict) else None


def of_entry(alias: str, entry: JobQueueEntry, status: Any, *, with_runs: bool = True) -> Any:
    """Without its runs it takes no query, and is fit only for Django's own log lines."""
    return build(alias, _task_as_enqueued(alias, entry), entry, runs_of(entry) if with_runs else [], status)


def runs_of(entry: JobQueueEntry) -> list[JobQueueLogEntry]:
    newest_first = JobQueueLogEntry.objects.of_entry(entry.pk).defer("output", "parameters")
    if not entry.recurring:
        return list(newest_first)[::-1]
    if (latest := newest_first.first()) is None:
        return []
    # Only the latest cycle, whose earlier attempts are numbered without its snoozes.
    earlier = newest_first.filter(pk__lt=latest.pk).exclude(snoozed=True)[: max(latest.attempt - 1, 0)]
    return [latest, *earlier][::-1]


def build(
    alias: str, task: Any, entry: JobQueueEntry, runs: list[JobQueueLogEntry], status: Any = None
) -> Any:
    status = status or status_of(entry)
    args, kwargs = arguments(entry) or ([], {})
    attempts = [run for run in runs if not run.snoozed]
    finished = status in (TaskResultStatus.SUCCESSFUL, TaskResultStatus.FAILED)
    result: Any = TaskResult(
        task=task,
        id=str(entry.pk),
        status=status,
        enqueued_at=entry.created_at,
        started_at=runs[0].started_at if runs else None,
        last_attempted_at=runs[-1].started_at if runs else None,
        finished_at=(entry.finished_at or (runs[-1].ended_at if runs else None)) if finished else None,
        args=args,
        kwargs=kwargs,
        backend=alias,
        errors=_errors(entry, runs, status),
        worker_ids=[f"{run.host}:{run.holder}" for run in attempts],
    )
    if status == TaskResultStatus.SUCCESSFUL:
        values = [run.result for run in attempts if run.status == LogStatus.SUCCESS]
        object.__setattr__(result, "_return_value", values[-1] if values else None)
    return result


def _task_as_enqueued(alias: str, entry: JobQueueEntry) -> Any:
    """Not `using()`, which would refuse a category that an operator chose and `QUEUES` does not list."""
    defined = known_tasks[entry.object_id]
    values = {field.name: getattr(defined, field.name) for field in dataclasses.fields(defined)} | {
        "backend": alias,
        "priority": entry.priority,
        "queue_name": entry.category_id or DEFAULT_TASK_QUEUE_NAME,
        "run_after": entry.not_before,
    }
    task = object.__new__(type(defined))
    for name, value in values.items():
        object.__setattr__(task, name, value)
    return task


def _errors(entry: JobQueueEntry, runs: list[JobQueueLogEntry], status: Any) -> list[Any]:
    errors = [_error_of(run) for run in runs if run.status == LogStatus.ERROR]
    if status != TaskResultStatus.FAILED:
        return errors
    if entry.cancelled:
        reason = "The entry was cancelled."
        if runs and runs[-1].cause == Cause.STOPPED:
            errors.pop()  # the same event
    elif entry.expired:
        reason = "The entry expired."
    elif not errors or runs[-1].snoozed:
        reason = entry.error_message
    else:
        return errors
    return [*errors, StoredError(exception_class_path=_ABORTED, traceback=reason)]


def _error_of(run: JobQueueLogEntry) -> StoredError:
    named = _CLASS_LINE.findall(run.call_stack) if run.cause == Cause.EXCEPTION else []
    # A message may quote another traceback, so the class that the log row's message starts with comes first.
    confirmed = [path for path in named if path.rpartition(".")[2] == run.error_message.partition(":")[0]]
    path = (confirmed or named or [_ABORTED])[-1]
    return StoredError(
        exception_class_path=path if "." in path else f"builtins.{path}",
        traceback=run.call_stack or run.error_message,
    )
