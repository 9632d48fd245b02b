"""Waiting for a one-off's outcome, by asking the database."""

import asyncio
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from asgiref.sync import sync_to_async
from django.db.models import Q
from django.utils.translation import gettext as _

from .. import db, limits
from ..db import transactions
from ..exceptions import InvalidTransition, JobFailed
from ..models import JobQueueEntry, JobQueueLogEntry, LogStatus, Status, Trigger

Timeout = float | timedelta | None

_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.5
_NOT_YET = object()


def get(entry: JobQueueEntry, timeout: Timeout) -> Any:
    for pause in _pauses(timeout):
        if (result := _look(entry, will_wait=pause > 0)) is not _NOT_YET:
            return result
        time.sleep(pause)
    raise _timed_out(entry)


async def aget(entry: JobQueueEntry, timeout: Timeout) -> Any:
    for pause in _pauses(timeout):
        if (result := await sync_to_async(_look)(entry, will_wait=pause > 0)) is not _NOT_YET:
            return result
        await asyncio.sleep(pause)
    raise _timed_out(entry)


def _pauses(timeout: Timeout) -> Iterator[float]:
    """The seconds to wait after each look. The last look, at the deadline, has 0."""
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if isinstance(seconds, bool) or not isinstance(seconds, int | float | None):
        raise TypeError(f"timeout must be a timedelta or a number of seconds, not {timeout!r}.")
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    pause = _FIRST_PAUSE_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.25, _LONGEST_PAUSE_SECONDS)
    yield 0


def _timed_out(entry: JobQueueEntry) -> TimeoutError:
    return TimeoutError(_("The entry %s has no result yet.") % entry.pk)


def _look(instance: JobQueueEntry, *, will_wait: bool) -> Any:
    if instance._state.adding:
        raise InvalidTransition(_("The entry is not saved, or it has been deleted."))
    entry = db.rows(JobQueueEntry).defer(*limits.BULKY_ENTRY_FIELDS).filter(pk=instance.pk).first()
    if entry is None:
        raise JobFailed(_("The entry has been deleted."), instance)
    if entry.recurring:
        raise InvalidTransition(_("A recurring entry has no single result. Read its log entries instead."))
    runs = JobQueueLogEntry.objects.of_entry(entry.pk)
    if entry.status == Status.ERROR:
        failed = runs.filter(status=LogStatus.ERROR).exclude(trigger=Trigger.RUN_ONCE)
        raise JobFailed(entry.error_message, entry, failed.first())
    if entry.cancelled:
        raise JobFailed(_("The entry was cancelled."), entry)
    if entry.expired:
        raise JobFailed(_("The entry expired before it could run."), entry)
    if entry.status == Status.FINISHED:
        # A Run Once counts only if it finished the entry. A later one may be another user's.
        own = ~Q(trigger=Trigger.RUN_ONCE) | Q(ended_at=entry.succeeded_at)
        for result in runs.filter(own, status=LogStatus.SUCCESS, snoozed=False).values_list(
            "result", flat=True
        )[:1]:
            return result
        raise InvalidTransition(_("The entry is Finished, but its log entry, with the result, is gone."))
    if will_wait and transactions.is_open(with_test_case=True):
        raise InvalidTransition(
            _("A result cannot be awaited inside a transaction, which may itself keep the job from running.")
        )
    return _NOT_YET
