"""Run Once: the caller supervises the run itself, so no dispatcher is needed."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error
from django.utils.translation import gettext as _

from ..exceptions import InvalidTransition
from ..models import Cause, JobQueueEntry, JobQueueLogEntry, database, lanes
from ..models.transitions import starting
from ..models.transitions.finishing import Outcome
from ..models.transitions.starting import Run
from . import connections, forks

OnProgress = Callable[[JobQueueLogEntry], None]


def run_once(entry: JobQueueEntry, actor: Any, on_progress: OnProgress | None = None) -> JobQueueLogEntry:
    run, leased_after = _start(entry, actor)
    _see_through(run, leased_after, on_progress)
    if current := database.rows(JobQueueEntry).filter(pk=entry.pk).first():
        entry._adopt(current)
    return _log_row(run)


def start_run_once(entry: JobQueueEntry, actor: Any) -> JobQueueLogEntry:
    """Like `run_once`, but a thread supervises, and the open log row is returned for a page to watch."""
    run, leased_after = _start(entry, actor)

    def supervise() -> None:
        try:
            _see_through(run, leased_after, None)
        finally:
            connections.discard(database.connection())

    threading.Thread(target=supervise, name="jobqueue-run-once", daemon=True).start()
    return _log_row(run)


def _start(entry: JobQueueEntry, actor: Any) -> tuple[Run, float]:
    if not forks.can_run_jobs():
        raise InvalidTransition(forks.UNSUPPORTED)
    db = database.connection()
    if db.in_atomic_block or not db.get_autocommit():
        raise InvalidTransition(
            _("Run Once cannot be used inside a transaction: its log row must commit first.")
        )
    leased_after = time.monotonic()
    return starting.start_foreground(entry.pk, actor, lanes.Taker()), leased_after


def _see_through(run: Run, leased_after: float, on_progress: OnProgress | None) -> None:
    # These import only where jobs can run.
    from . import interpreter, supervision
    from .executor import Executor

    def on_tick(changed: bool) -> None:
        if changed and on_progress:
            with suppress(Error), connections.impatient():
                on_progress(_log_row(run))

    try:
        executor = Executor(interpreter.launcher(run.entry))
    except OSError as error:
        supervision.record(
            run, Outcome(cause=Cause.CRASH, message=f"The job's process did not start: {error}")
        )
        return
    supervisor = supervision.Supervisor(executor, run, leased_after, on_tick=on_tick)
    try:
        outcome = supervisor.watch()
    except BaseException:
        # The interrupt may have come in the middle of a query.
        connections.discard(database.connection())
        outcome = supervisor.abort("The caller of Run Once was interrupted.")
        raise
    finally:
        supervision.record(run, outcome)
        executor.close()


def _log_row(run: Run) -> JobQueueLogEntry:
    return database.rows(JobQueueLogEntry).get(pk=run.order.log_id)
