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
from ...lifecycle.finish import RELEASED, Outcome, not_started
from ...models import JobQueueEntry, JobQueueLogEntry, tracking
from .. import forks

OnProgress = Callable[[JobQueueLogEntry], None]

#: A web request waits no longer for its job to start.
_START_SECONDS = 20


def run_once(entry: JobQueueEntry, actor: Actor, on_progress: OnProgress | None = None) -> JobQueueLogEntry:
    run, leased_after = start(entry, actor)
    outcome = _supervise(run, leased_after, on_progress)
    raise_if_released(outcome)
    if current := db.rows(JobQueueEntry).filter(pk=entry.pk).first():
        tracking.refresh_from(entry, current)
    return log_row(run)


def start_run_once(entry: JobQueueEntry, actor: Actor) -> JobQueueLogEntry:
    """Like `run_once`, but a thread supervises, and the open log row is returned for a page to watch.

    It returns once the job has started, because until then the run may be released and its row deleted.
    """
    run, leased_after = start(entry, actor)
    outcomes: list[Outcome] = []
    has_started = threading.Event()

    def supervise() -> None:
        try:
            outcomes.append(_supervise(run, leased_after, None, has_started.set))
        finally:
            has_started.set()
            transactions.disconnect()

    try:
        threading.Thread(target=supervise, name="jobqueue-run-once", daemon=True).start()
    except RuntimeError as error:
        outcomes.append(_release(run, error))
    else:
        has_started.wait(_START_SECONDS)
    for outcome in outcomes:
        raise_if_released(outcome)
    return log_row(run)


def raise_if_released(outcome: Outcome) -> None:
    if outcome.cause == RELEASED:
        raise InvalidTransition(_("The run did not start. %s") % outcome.message)


def start(entry: JobQueueEntry, actor: Actor) -> tuple[Run, float]:
    """Opens the run. The second value is a monotonic time from before its lease was granted."""
    if not forks.can_run_jobs():
        raise InvalidTransition(forks.UNSUPPORTED)
    if transactions.is_open(with_test_case=True):
        raise InvalidTransition(
            _("Run Once cannot be used inside a transaction: its log entry must commit first.")
        )
    leased_after = time.monotonic()
    return claim.start_foreground(entry.pk, actor, lanes.Claimant()), leased_after


def _supervise(
    run: Run, leased_after: float, on_progress: OnProgress | None, on_start: Callable[[], None] = lambda: None
) -> Outcome:
    # These import only where jobs can run.
    from ..worker import supervisor
    from ..worker.job_handle import JobHandle
    from . import interpreter

    def on_tick(changed: bool) -> None:
        if watching.has_started:
            on_start()
        if changed and on_progress:
            with suppress(Error), db.backend().lock_timeout():
                on_progress(log_row(run))

    try:
        job = JobHandle(interpreter.launcher(run.entry))
    except OSError as error:
        return _release(run, error)
    watching = supervisor.Supervisor(job, run, leased_after, on_tick=on_tick)
    try:
        outcome = watching.watch()
    except BaseException:
        # The interrupt may have come in the middle of a query.
        transactions.disconnect()
        outcome = watching.abort("The caller of Run Once was interrupted.")
        raise
    finally:
        _record(run, outcome)
        job.close()
    return outcome


def _release(run: Run, error: Exception) -> Outcome:
    outcome = not_started(error)
    _record(run, outcome)
    return outcome


def _record(run: Run, outcome: Outcome) -> None:
    from ..worker import claimer

    if claimer.record(run, outcome):
        run_log.log_end(run.entry, run.info.attempt, outcome)


def log_row(run: Run) -> JobQueueLogEntry:
    return db.rows(JobQueueLogEntry).get(pk=run.info.log_id)
