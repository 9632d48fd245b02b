"""The Job Queue of Dynamics 365 Business Central as a Django app."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .declarations import schedule
from .exceptions import EditConflict, GiveUp, InvalidTransition, JobFailed, Retry, StopRequested
from .job import Job
from .registry import ObjectReference, codeunit, report
from .scheduling import DateFormulaError, calc_date

if TYPE_CHECKING:
    from .models import JobQueueEntry

__all__ = [
    "DateFormulaError",
    "EditConflict",
    "GiveUp",
    "InvalidTransition",
    "Job",
    "JobFailed",
    "Retry",
    "StopRequested",
    "calc_date",
    "codeunit",
    "enqueue",
    "enqueue_many",
    "report",
    "schedule",
]


def enqueue(obj: ObjectReference, /, **entry_fields: Any) -> JobQueueEntry:
    """Make a Ready entry for a registered function or `(type, id)`, in the caller's transaction."""
    from .lifecycle import enqueue  # Django imports this package before models can load

    return enqueue.enqueue(obj, entry_fields)


def enqueue_many(obj: ObjectReference, entries: Iterable[Mapping[str, Any]], /) -> list[JobQueueEntry]:
    """Make one Ready entry per mapping of fields: all of them, or none."""
    from .lifecycle import enqueue

    return enqueue.enqueue_many(obj, entries)
