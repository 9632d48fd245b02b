"""`job.checkpoint()` and `job.state`.

A state names the cycle that it was written in, and is void in any other. So clearing it takes no statement
and waits for no lock, and a run that goes on after an edit cannot bring it back.
"""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from .. import clock, db, limits
from ..db import transactions
from ..exceptions import InvalidTransition, StopRequested
from ..models import JobQueueEntry, JobQueueLogEntry, Status
from ..models.checkpoint import JobQueueCheckpoint

_CYCLE_FIELDS = ("state_resets", "succeeded_at", "recurring", "scheduled_for")


class OfRun:
    """Made before the job can change its `entry`."""

    def __init__(self, entry: JobQueueEntry, log_id: int, *, is_atomic: bool) -> None:
        self._entry_id = entry.pk
        self._columns = {name: getattr(entry, name) for name in _CYCLE_FIELDS}
        self._log_id = log_id
        self._is_atomic = is_atomic
        self._is_run_once = entry.status != Status.IN_PROCESS
        self._unstored: Any = None

    def read(self) -> Any:
        if self._is_run_once or self._is_atomic:
            return self._unstored
        with transactions.write():
            row = self._take_over()
        return row.state if row.cycle == _cycle(**self._columns) else None

    def write(self, state: Any) -> None:
        if self._is_atomic:
            raise InvalidTransition("An atomic job commits all or nothing, so it cannot have a checkpoint.")
        if problem := limits.json_problem(state):
            raise TypeError(f"A checkpoint must be JSON: {problem}.")
        if limits.json_size(state) > limits.JSON_BYTES:
            raise ValueError("A checkpoint may have at most 1 MB.")
        if self._is_run_once:
            self._unstored = state
            return
        own = _row_of(self._entry_id).filter(log_id=self._log_id)
        values = {"state": state, "cycle": _cycle(**self._columns)}
        with transactions.write():
            if not own.update(**values):
                self._take_over()
                own.update(**values)
            # Last, because the write may have waited for a lock.
            if not JobQueueLogEntry.objects.open_for(self._entry_id).filter(pk=self._log_id).exists():
                raise StopRequested

    def is_committed(self) -> bool:
        return not transactions.is_open()

    def _take_over(self) -> JobQueueCheckpoint:
        """It waits for an earlier run whose transaction is still open, and shuts that run out."""
        new = JobQueueCheckpoint(entry_id=self._entry_id, log_id=self._log_id)
        db.rows(JobQueueCheckpoint).bulk_create([new], ignore_conflicts=True)
        row = db.locked(_row_of(self._entry_id)).get()
        if row.log_id > self._log_id:
            raise StopRequested
        if row.log_id < self._log_id:
            _row_of(self._entry_id).update(log_id=self._log_id)
        return row


def _row_of(entry_id: UUID) -> QuerySet[JobQueueCheckpoint]:
    return db.rows(JobQueueCheckpoint).filter(pk=entry_id)


def _cycle(
    state_resets: int | None, succeeded_at: datetime | None, recurring: bool, scheduled_for: datetime | None
) -> str:
    times = (succeeded_at, scheduled_for if recurring else None)
    return " ".join([str(state_resets or 0), *(str(clock.aware(time)) for time in times)])


def _cycle_of(entry: JobQueueEntry) -> str:
    return _cycle(*(getattr(entry, name) for name in _CYCLE_FIELDS))


def state_of(entry: JobQueueEntry) -> Any:
    """What the entry's next run would get. Only superusers may be shown it."""
    return _row_of(entry.pk).filter(cycle=_cycle_of(entry)).values_list("state", flat=True).first()


def clear(entry: JobQueueEntry) -> None:
    """Change the instance, not the row."""
    entry.state_resets = (entry.state_resets or 0) + 1


def prune() -> None:
    """Delete the states that are void. A running entry's is left alone, since it also names its run."""
    rows = db.rows(JobQueueCheckpoint)
    for entry_id, log_id, cycle in list(rows.values_list("pk", "log_id", "cycle")):
        entry = db.rows(JobQueueEntry).only("status", *_CYCLE_FIELDS).filter(pk=entry_id).first()
        if entry is None or (entry.status != Status.IN_PROCESS and _cycle_of(entry) != cycle):
            rows.filter(pk=entry_id, log_id=log_id, cycle=cycle).delete()
