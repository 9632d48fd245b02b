"""A backend for `django.tasks`.

This module imports on Django 5.2 too, because Celery and others import every app's `tasks`.
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .backend import JobQueueBackend

__all__ = ["JobQueueBackend", "RunAborted"]


class RunAborted(Exception):
    """Stands in a task's `errors` where nothing was raised: a timeout, crash, stop, refusal or expiration."""


def _is_available() -> bool:
    return find_spec("django.tasks") is not None


def discover() -> None:
    """At start-up: register the tasks in each app's `tasks` module, if the backend is configured."""
    if _is_available():
        from .backend import discover_tasks

        discover_tasks()


def __getattr__(name: str) -> Any:
    if name != "JobQueueBackend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _is_available():
        raise ImportError("JobQueueBackend needs django.tasks, which comes with Django 6.0.")
    from .backend import JobQueueBackend

    return JobQueueBackend
