"""Run Once: the caller supervises the run itself, so no dispatcher is needed."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django.db import Error
from django.utils.translation import gettext as _

from ... import db
from ...conf import Actor
from ...db import transactions
from ...exceptions import InvalidTransition
from ...lifecycle import claim, lanes, run_log
from ...lifecycle.claim import Run
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry, JobQueueLogEntry, tracking
from .. import forks

OnProgress = Callable[[JobQueueLogEntry], None]


def run_once(entry: JobQueueEntry, actor: Actor, on_progress: OnProgress | None = None) -> JobQueueLogEntry:
    run, leased_after = start(entry, actor)
    _supervise(run, leased_after, on_progress)
    if current := db.rows(JobQueueEntry).filter(pk=entry.pk).first():
        tracking.refresh_from(entry, current)
    return log_row(run)


def start_run_once(entry: JobQueueEntry, actor: Actor) -> JobQueueLogEntry:
    """Like `run_once`, but a thread supervises, and the open log row is returned for a page to watch."""
    run, leased_after = start(entry, actor)

    def supervise() -> None:
        try:
            _supervise(run, leased_after, None)
        finally:
            transactions.disconnect()

    threading.Thread(target=supervise, name="jobqueue-run-once", daemon=True).start()
    return log_row(run)


def start(entry: JobQueueEntry, actor: Actor) -> tuple[Run, float]:
    """Opens the run. The second value is a monotonic time from before its lease was granted."""
    if not forks.can_run_jobs():
        raise InvalidTransition(forks.UNSUPPORTED)
    connection = db.connection()
    if connection.in_atomic_block or not connection.get_autocommit():
        raise InvalidTransition(
            _("Run Once cannot be used inside a transaction: its log row must commit first.")
        )
    leased_after = time.monotonic()
    return claim.start_foreground(entry.pk, actor, lanes.Claimant()), leased_after


def _supervise(run: Run, leased_after: float, on_progress: OnProgress | None) -> None:
    # These import only where jobs can run.
    from ..worker import claimer, supervisor
    from ..worker.job_handle import JobHandle
    from . import interpreter

    def record(outcome: Outcome) -> None:
        if claimer.record(run, outcome):
            run_log.log_end(run.entry, run.info.attempt, outcome)

    def on_tick(changed: bool) -> None:
        if changed and on_progress:
            with suppress(Error), db.backend().lock_timeout():
                on_progress(log_row(run))

    try:
        job = JobHandle(interpreter.launcher(run.entry))
    except OSError as error:
        record(Outcome(cause=Cause.CRASH, message=f"The job's process did not start: {error}"))
        return
    watching = supervisor.Supervisor(job, run, leased_after, on_tick=on_tick)
    try:
        outcome = watching.watch()
    except BaseException:
        # The interrupt may have come in the middle of a query.
        transactions.disconnect()
        outcome = watching.abort("The caller of Run Once was interrupted.")
        raise
    finally:
        record(outcome)
        job.close()


def log_row(run: Run) -> JobQueueLogEntry:
    return db.rows(JobQueueLogEntry).get(pk=run.info.log_id)
