"""A worker's bookkeeping: claiming runs and recording their outcomes, through outages."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from django.db import Error

from ... import clock, db, registry
from ...db import run_notes, transactions
from ...lifecycle import claim, finish, lanes, partitions, receivers, run_log, turnover
from ...lifecycle.claim import NoRun, Run
from ...lifecycle.finish import RELEASED, Outcome
from ...models import Cause, JobQueueEntry, JobQueueLogEntry, LogStatus
from . import lease

logger = logging.getLogger("django_jobqueue")

#: For this long a worker goes on in the same lane without comparing it with the others again.
SAME_LANE_SECONDS = 0.1

#: The causes of a run that ended by itself, in a job process that lives on.
REPORTED_BY_THE_JOB = ("", Cause.EXCEPTION, Cause.REFUSED)
#: The job process has logged the failures that it saw itself, and a stop or a release is no failure.
_NOT_FOR_THE_WORKER_TO_LOG = (*REPORTED_BY_THE_JOB, Cause.STOPPED, RELEASED)

Outcomes = list[tuple[Run, Outcome]]


class Claimer:
    def __init__(self, claimant: lanes.Claimant, may_start: Callable[[], bool]) -> None:
        self.claimant = claimant
        self._may_start = may_start
        self._position: lanes.Position | None = None
        self._lanes_read_at = 0.0
        #: A claim may have committed just as its connection broke.
        self.in_doubt = False
        #: A monotonic time from before the lease of the last claim was granted.
        self.leased_after = 0.0
        #: How often a turnover failed, and was made up for step by step.
        self.fallbacks = 0
        #: Calls of the project's code that wait until the claimed jobs have started.
        self.callbacks: list[Callable[[], object]] = []
        self._last_log_id = 0

    def claim(self) -> Run | NoRun:
        self._position = None
        claimed = transactions.retry_while_unavailable(self._claim_anywhere, "claim work")
        if isinstance(claimed, Run):
            self._last_log_id = claimed.info.log_id
        return claimed

    def record_all(
        self, ended: Outcomes, *, claim_up_to: int
    ) -> tuple[list[JobQueueEntry | None], list[Run]]:
        """Returns each entry as its outcome left it, and the runs that were claimed with the same commit."""
        obj = registry.find(ended[0][0].entry.object_type, ended[0][0].entry.object_id)
        # The worker logs some failures itself, and the project's log handlers must not delay a claimed job.
        goes_on = claim_up_to and all(outcome.cause in REPORTED_BY_THE_JOB for _run, outcome in ended)
        done = None
        # An atomic job has most likely recorded its own success.
        if not (obj and obj.atomic):
            position = self._position if goes_on else None
            done = self._turn_over(ended, position, count=claim_up_to, compare_lanes=self._must_compare())
        if done is None:
            return _record_each(ended), []
        for (run, outcome), entry in zip(ended, done.entries, strict=True):
            _log_failure(run, outcome, entry)
        return done.entries, done.runs

    def run_callbacks(self) -> None:
        """No lease is renewed meanwhile, so they share a third of one."""
        if not self.callbacks:
            return
        callbacks, self.callbacks = self.callbacks, []
        with receivers.applying(receivers.ReceiverPolicy.beside_a_job()):
            for callback in map(receivers.contained, callbacks):
                callback()

    def try_to_record(self, ended: Outcomes) -> list[JobQueueEntry | None] | None:
        """While a job runs, whose supervision cannot wait for the database. `None` if it did not work."""
        try:
            return turnover.record_at_once(ended)
        except Exception as error:
            if transactions.is_busy(error):
                return None
            self._note_fallback(error)
        # They are recorded when the job has ended, and must not be taken for lost until then.
        with suppress(Error), db.backend().lock_timeout():
            for run, _outcome in ended:
                lease.extend(run.info.log_id, {})
        return None

    def _must_compare(self) -> bool:
        compare_at = self._position and self._position.compare_at
        is_asked = bool(compare_at and clock.now() >= compare_at)
        return is_asked or time.monotonic() - self._lanes_read_at >= SAME_LANE_SECONDS

    def _claim_anywhere(self) -> Run | NoRun:
        if self.in_doubt:
            run = receivers.commit(self._run_in_doubt)
            self.in_doubt = False
            if run:
                return run
        if not self._may_start():
            return NoRun.NOTHING_DUE
        self._lanes_read_at = time.monotonic()
        due = lanes.due_positions(self.claimant, clock.now())
        for position in partitions.in_fair_order(db.backend().fetch, self.claimant, due):
            claimed = self._claim_at(position)
            if claimed is not NoRun.NOTHING_DUE:
                return claimed
        return NoRun.NOTHING_DUE

    def _claim_at(self, position: lanes.Position) -> Run | NoRun:
        if not self._may_start():
            return NoRun.NOTHING_DUE
        if done := self._turn_over([], position):
            return next(iter(done.runs), NoRun.PUT_ASIDE if done.has_put_aside else NoRun.NOTHING_DUE)
        callbacks: list[Callable[[], object]] = []
        claimed = receivers.commit(partial(self._claim_carefully, position.lane, callbacks))
        self.callbacks += callbacks
        self.in_doubt = False
        return claimed

    def _claim_carefully(self, lane: lanes.Lane, callbacks: list[Callable[[], object]]) -> Run | NoRun:
        """`in_doubt` is set, and this may be called again after a commit that went unanswered."""
        if run := self._run_in_doubt():
            return run
        callbacks.clear()
        return claim.start_next(self.claimant, lane, callbacks) if self._may_start() else NoRun.NOTHING_DUE

    def _run_in_doubt(self) -> Run | None:
        return claim.open_run_of(self.claimant, self._last_log_id)

    def _turn_over(
        self, ended: Outcomes, position: lanes.Position | None, *, count: int = 1, compare_lanes: bool = False
    ) -> turnover.Turnover | None:
        """`None` if it failed. The caller then takes its steps one by one, each with its own retries."""
        self._position = None
        began = time.monotonic()
        if position:
            self.leased_after = began
        try:
            done = turnover.commit(self.claimant, ended, position, count=count, compare_lanes=compare_lanes)
        except Exception as error:
            self.in_doubt |= position is not None
            self._note_fallback(error)
            return None
        self.callbacks += done.callbacks
        if done.has_read_lanes:
            self._lanes_read_at = began
        if done.runs:
            self._position = done.position
            self._last_log_id = max(run.info.log_id for run in done.runs)
        return done

    def _note_fallback(self, error: Exception) -> None:
        self.fallbacks += 1
        # Ever more rarely: a lasting cause would otherwise add a line to every run.
        level = logging.WARNING if self.fallbacks.bit_count() == 1 else logging.DEBUG
        message = "A worker records and claims step by step, after an error (%d so far): %r"
        logger.log(level, message, self.fallbacks, error)
        transactions.disconnect()


def _record_each(ended: Outcomes) -> list[JobQueueEntry | None]:
    """One that cannot be written must not cost the others theirs."""
    entries = []
    errors = []
    for run, outcome in ended:
        try:
            entries.append(record(run, outcome))
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return entries


def record(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    """Write the outcome, however long the database is away. `None` if the run was already closed."""
    try:
        entry = transactions.retry_while_unavailable(
            partial(_write_what_fits, run, outcome), "record an outcome"
        )
    except BaseException:
        disown(run)
        raise
    _log_failure(run, outcome, entry)
    return entry


def _log_failure(run: Run, outcome: Outcome, entry: JobQueueEntry | None) -> None:
    if entry and outcome.cause not in _NOT_FOR_THE_WORKER_TO_LOG and not outcome.requeue:
        run_log.log_failure(run.entry, run.info.attempt, outcome)


def disown(run: Run) -> None:
    """Let recovery close a run whose job is over. On SQLite it would wait until this worker has died."""
    with suppress(Error):
        JobQueueLogEntry.objects.open().filter(pk=run.info.log_id).update(holder="")


def _write_what_fits(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    failures: list[Exception] = []
    for version in _whole_then_smaller(outcome):
        try:
            entry = receivers.commit(partial(_finish, run, version))
        except Exception as error:
            if transactions.is_transient(error) and not transactions.is_full(error):
                raise
            failures.append(error)
        else:
            if failures:
                message = "The outcome of %r could not be stored whole."
                logger.error(message, run.entry.description, exc_info=failures[0])
            return entry
    if transactions.is_full(failures[-1]):
        # This may still fit, and keeps recovery from calling the run lost.
        lease.extend(run.info.log_id, {})
    raise failures[-1]


def _whole_then_smaller(outcome: Outcome) -> Iterator[Outcome]:
    yield outcome
    yield replace(outcome, call_stack="", output="The output and call stack could not be stored.")
    message = outcome.message.encode("ascii", "backslashreplace").decode()
    note = "The output, call stack and result could not be stored."
    yield replace(outcome, message=message, call_stack="", output=note, result=None, progress=None)


def _finish(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    entry = finish.record(run.entry.pk, run.info.log_id, outcome)
    if entry is None:
        # An atomic job recorded its own success, but only the worker has its output.
        own = db.rows(JobQueueLogEntry).filter(pk=run.info.log_id, status=LogStatus.SUCCESS)
        if own.update(**finish.trace_columns(outcome.output or "", outcome.progress)):
            outcome.cause = outcome.message = ""
        run_notes.discard(run.info.log_id)
    return entry
