"""`django.tasks`, or on Django 5.2 its backport, and the tasks that are defined with it.

On Django 6 a package may still import the backport. Both read `TASKS` and ask the backend for its task class,
so that package's tasks are Django's too.
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or find_spec("django.tasks"):
    from django.tasks import DEFAULT_TASK_QUEUE_NAME, signals, task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
    from django.utils.json import normalize_json
else:
    from django_tasks import DEFAULT_TASK_QUEUE_NAME, signals, task_backends
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist
    from django_tasks.utils import normalize_json

__all__ = [
    "DEFAULT_TASK_QUEUE_NAME",
    "BaseTaskBackend",
    "InvalidTask",
    "Task",
    "TaskContext",
    "TaskError",
    "TaskResult",
    "TaskResultStatus",
    "from_backport",
    "known_tasks",
    "no_such_result",
    "normalize_json",
    "signals",
    "task_backends",
]


#: By dotted path, as code has defined them. A stored path is only ever looked up here.
known_tasks: dict[str, Any] = {}


def from_backport(module: str, name: str) -> Any:
    """`None` unless the project has imported that module of the backport beside Django's own framework."""
    if signals.__package__ == "django_tasks":
        return None
    return getattr(sys.modules.get(f"django_tasks.{module}"), name, None)


def no_such_result(message: str) -> Exception:
    """Caught under either framework's name."""
    return _missing_result_class(from_backport("exceptions", "TaskResultDoesNotExist"))(message)


@cache
def _missing_result_class(backports: type[Exception] | None) -> type[Exception]:
    own: type[Exception] = TaskResultDoesNotExist
    return type(own.__name__, (own, backports), {"__module__": own.__module__}) if backports else own
