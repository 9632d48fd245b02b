"""Which job holds SQLite's only write lock, and giving up on it soon instead of keeping a person waiting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import OperationalError
from django.utils.translation import gettext as _

from .. import db, formatting, registry
from ..db import run_notes, sqlite
from ..lifecycle import silent_runs
from ..models import JobQueueLogEntry

#: How long a request waits for a job's transaction.
PATIENCE_SECONDS = 2.0
#: A job that was told to stop is dead by then, and its lock is free.
_STOPPING_SECONDS = 15.0


class Locked(Exception):
    """Not a `DatabaseError`, which Django's sessions and the queue's own retries would catch."""

    def __init__(
        self, suspects: Sequence[JobQueueLogEntry] = (), stopping: Sequence[JobQueueLogEntry] = ()
    ) -> None:
        super().__init__("The database is locked.")
        #: One of these runs may hold the lock. Empty if the log cannot be read.
        self.suspects = suspects
        #: An atomic job takes the lock. Any other may be in no transaction at all.
        self.is_probable = any(map(_is_atomic, suspects))
        #: These have been told to stop, which needs no lock.
        self.stopping = stopping


@contextmanager
def giving_up_soon() -> Iterator[None]:
    """Inside, a statement that waits for a job's transaction raises `Locked`. Other waits are as usual."""
    connection = db.connection()
    is_watched = any(isinstance(wrapper, sqlite.WatchedWaits) for wrapper in connection.execute_wrappers)
    if is_watched or not db.backend().has_one_writer:
        yield
        return
    with connection.execute_wrapper(sqlite.WatchedWaits(_check)):
        yield


def _check(waited: float) -> None:
    if waited < PATIENCE_SECONDS:
        return
    try:
        runs = _live_runs()
    except OperationalError as error:
        if not sqlite.is_busy(error):
            raise
        # Without WAL, a large transaction keeps readers out too.
        raise Locked from None
    old = list(filter(_has_run_long, runs))
    suspects = list(filter(_is_atomic, old)) or old
    stopping = [run for run in runs if run_notes.stop_requested(run.pk)]
    is_ending = waited < _STOPPING_SECONDS and any(run in stopping for run in suspects)
    if suspects and not is_ending:
        raise Locked(suspects, stopping)


def _open_runs() -> list[JobQueueLogEntry]:
    """Oldest first."""
    return sorted(JobQueueLogEntry.objects.open().summaries(), key=lambda run: run.pk)


def _live_runs() -> list[JobQueueLogEntry]:
    runs = _open_runs()
    silent_runs.mark(runs)
    return [run for run in runs if not silent_runs.is_silent(run)]


def _has_run_long(run: JobQueueLogEntry) -> bool:
    return run.duration.total_seconds() >= PATIENCE_SECONDS


def _is_atomic(run: JobQueueLogEntry) -> bool:
    obj = registry.find(run.object_type, run.object_id)
    return bool(obj and obj.atomic)


def atomic_holder() -> JobQueueLogEntry | None:
    """The atomic job that has had the lock for a while. Other jobs' transactions show only by waiting."""
    if not db.backend().has_one_writer or not any(obj.atomic for obj in registry.all_objects()):
        return None
    old = filter(_has_run_long, _open_runs())
    return next((run for run in old if _is_atomic(run) and not silent_runs.is_silent(run)), None)


def held_by(run: JobQueueLogEntry) -> str:
    return _(
        "“%(job)s” has been running since %(time)s in one transaction, and SQLite allows one writer. "
        "Until it ends or is stopped, nothing can be saved and no other job starts."
    ) % {"job": run.description, "time": formatting.local_time(run.started_at)}
