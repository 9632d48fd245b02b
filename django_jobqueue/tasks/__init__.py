"""A backend for `django.tasks` and its backport, `django-tasks`.

This module imports without either too, because Celery and others import every app's `tasks`.
"""

from __future__ import annotations

import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from django.conf import settings

if TYPE_CHECKING:
    from .backend import JobQueueBackend

__all__ = ["JobQueueBackend", "RunAborted"]


class RunAborted(Exception):
    """Stands in a task's `errors` where nothing was raised, as after a timeout, crash or cancellation."""


def _is_available() -> bool:
    return find_spec("django.tasks") is not None or _has_backport()


def _has_backport() -> bool:
    """Before 0.12 it had other statuses, results and exceptions than Django."""
    from importlib import metadata

    try:
        version = metadata.version("django-tasks")
    except metadata.PackageNotFoundError:
        return False
    return [int(number) for number in re.findall(r"\d+", version)[:2]] >= [0, 12]


def discover() -> None:
    """At start-up: register the tasks in each app's `tasks` module, if the backend is configured."""
    if hasattr(settings, "TASKS") and _is_available():
        from .backend import discover_tasks

        discover_tasks()


def __getattr__(name: str) -> Any:
    if name != "JobQueueBackend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _is_available():
        raise ImportError("JobQueueBackend needs Django 6.0, or django-tasks 0.12 or later.")
    from .backend import JobQueueBackend

    return JobQueueBackend
