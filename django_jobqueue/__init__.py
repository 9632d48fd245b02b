"""The Job Queue of Dynamics 365 Business Central as a Django app."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from asgiref.sync import sync_to_async

from .declarations import schedule
from .decorators import codeunit, report
from .entry_fields import EntryFields as _EntryFields
from .exceptions import EditConflict, GiveUp, InvalidTransition, JobFailed, Retry, Snooze, StopRequested
from .job import Job
from .registry import ObjectReference, PreparedCall
from .scheduling import DateFormulaError, calc_date

if TYPE_CHECKING:
    from .models import JobQueueBatch, JobQueueEntry

__all__ = [
    "DateFormulaError",
    "EditConflict",
    "GiveUp",
    "InvalidTransition",
    "Job",
    "JobFailed",
    "Retry",
    "Snooze",
    "StopRequested",
    "aenqueue",
    "aenqueue_many",
    "calc_date",
    "codeunit",
    "enqueue",
    "enqueue_batch",
    "enqueue_many",
    "report",
    "schedule",
]


def enqueue(obj: ObjectReference, /, **entry_fields: Unpack[_EntryFields]) -> JobQueueEntry:
    """Make a Ready entry for a registered function or `(type, id)`, in the caller's transaction."""
    from .lifecycle import enqueue  # Django imports this package before models can load

    return enqueue.enqueue(obj, entry_fields)


def enqueue_many(obj: ObjectReference, entries: Iterable[Mapping[str, Any]], /) -> list[JobQueueEntry]:
    """Make one Ready entry per mapping of fields: all of them, or none."""
    from .lifecycle import enqueue

    return enqueue.enqueue_many(obj, entries)


def enqueue_batch(
    calls: Iterable[PreparedCall],
    *,
    description: str = "",
    on_complete: PreparedCall | None = None,
    on_success: PreparedCall | None = None,
    user: Any = None,
) -> JobQueueBatch:
    """Make a batch with one member per `.prepare()` call: all or none, in the caller's transaction."""
    from .lifecycle import batch_actions

    callbacks = {"on_complete": on_complete, "on_success": on_success}
    return batch_actions.create(calls, description, callbacks, user)


async def aenqueue(obj: ObjectReference, /, **entry_fields: Unpack[_EntryFields]) -> JobQueueEntry:
    """`enqueue`, for async code."""
    return await sync_to_async(enqueue)(obj, **entry_fields)


async def aenqueue_many(obj: ObjectReference, entries: Iterable[Mapping[str, Any]], /) -> list[JobQueueEntry]:
    """`enqueue_many`, for async code."""
    return await sync_to_async(enqueue_many)(obj, entries)
