"""`django.tasks`, which Django 5.2 and its stubs lack, and the tasks that are defined with it."""


# mypy: disable-error-code="import-not-found, import-untyped"

from typing import Any

from django.tasks import DEFAULT_TASK_QUEUE_NAME, signals, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.utils.json import normalize_json

__all__ = [
    "DEFAULT_TASK_QUEUE_NAME",
    "BaseTaskBackend",
    "InvalidTask",
    "Task",
    "TaskContext",
    "TaskError",
    "TaskResult",
    "TaskResultDoesNotExist",
    "TaskResultStatus",
    "known_tasks",
    "normalize_json",
    "signals",
    "task_backends",
]


#: By dotted path, as code has defined them. A stored path is only ever looked up here.
known_tasks: dict[str, Any] = {}
