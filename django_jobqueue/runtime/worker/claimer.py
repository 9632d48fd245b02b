"""A worker's bookkeeping: claiming runs and recording their outcomes, by the fastest way that is safe."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from django.db import Error

from ... import clock, db
from ...db import run_notes, transactions
from ...lifecycle import claim, express, finish, lanes, receivers, run_log
from ...lifecycle.claim import NoRun, Run
from ...lifecycle.finish import RELEASED, Outcome
from ...models import Cause, JobQueueEntry, JobQueueLogEntry, LogStatus
from . import lease

logger = logging.getLogger("django_jobqueue")

#: For this long a worker goes on in the same lane without comparing it with the others again.
SAME_LANE_SECONDS = 0.1

#: The job process has logged the failures that it saw itself, and a stop or a release is no failure.
_NOT_FOR_THE_WORKER_TO_LOG = ("", Cause.EXCEPTION, Cause.REFUSED, Cause.STOPPED, RELEASED)


class Claimer:
    def __init__(self, claimant: lanes.Claimant, may_start: Callable[[], bool]) -> None:
        self.claimant = claimant
        self._may_start = may_start
        self._express = db.backend().has_writable_ctes
        self._express_claim: express.Claim | None = None
        self._lanes_read_at = 0.0
        #: A claim may have committed just as its connection broke.
        self.in_doubt = False
        #: A monotonic time from before the lease of the last claim was granted.
        self.leased_after = 0.0
        self._last_log_id = 0

    def claim(self) -> Run | NoRun:
        self._express_claim = None
        claimed = transactions.retry_while_unavailable(self._claim_anywhere, "claim work")
        if isinstance(claimed, Run):
            self._last_log_id = claimed.info.log_id
        return claimed

    def record(
        self, run: Run, outcome: Outcome, *, and_claim: bool
    ) -> tuple[JobQueueEntry | None, Run | None]:
        """Returns the entry as the outcome left it, and the next run if one came with the same commit."""
        held = self._express_claim
        self._express_claim = None
        if held and not outcome.cause:
            goes_on = and_claim and time.monotonic() - self._lanes_read_at < SAME_LANE_SECONDS
            self.leased_after = time.monotonic()
            finished, following = self._finish_and_claim((held, outcome), held.position if goes_on else None)
            if following:
                self._last_log_id = following.info.log_id
            if finished:
                return finished, following
        return record(run, outcome), None

    def _claim_anywhere(self) -> Run | NoRun:
        if self.in_doubt:
            run = receivers.commit(self._run_in_doubt)
            self.in_doubt = False
            if run:
                return run
        if not self._may_start():
            return NoRun.NOTHING_DUE
        self._lanes_read_at = self.leased_after = time.monotonic()
        due = lanes.due_lanes(self.claimant, clock.now())
        for lane, rival in zip(due, [*due[1:], None], strict=False):
            if self._express and lane.limit is None:
                until = rival.head if rival and rival.priority == lane.priority else None
                # An entry without rules of time needs no transaction, unless a receiver does.
                for only_free in (False,) if receivers.project_listens() else (True, False):
                    position = express.Position(lane, until, only_free=only_free)
                    if not self.in_doubt and (run := self._finish_and_claim(None, position)[1]):
                        return run
            claimed = receivers.commit(partial(self._claim_in, lane))
            self.in_doubt = False
            if claimed is not NoRun.NOTHING_DUE:
                return claimed
        return NoRun.NOTHING_DUE

    def _claim_in(self, lane: lanes.Lane) -> Run | NoRun:
        run = self._run_in_doubt() if self.in_doubt else None
        self.in_doubt = True
        if run:
            return run
        return claim.start_next(self.claimant, lane) if self._may_start() else NoRun.NOTHING_DUE

    def _run_in_doubt(self) -> Run | None:
        return claim.open_run_of(self.claimant, self._last_log_id)

    def _finish_and_claim(
        self, ended: tuple[express.Claim, Outcome] | None, position: express.Position | None
    ) -> tuple[JobQueueEntry | None, Run | None]:
        try:
            finished, self._express_claim = express.finish_and_claim(self.claimant, ended, position)
        except Exception:
            # The general way does it again, and knows what to do about outages, receivers and broken rows.
            logger.debug("The one-statement path failed; the general one takes over.", exc_info=True)
            self.in_doubt = True
            transactions.disconnect()
            return None, None
        return finished, self._express_claim.run if self._express_claim else None


def record(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    """Write the outcome, however long the database is away. `None` if the run was already closed."""
    try:
        entry = transactions.retry_while_unavailable(
            partial(_write_what_fits, run, outcome), "record an outcome"
        )
    except BaseException:
        disown(run)
        raise
    if entry and outcome.cause not in _NOT_FOR_THE_WORKER_TO_LOG and not outcome.requeue:
        run_log.log_failure(run.entry, run.info.attempt, outcome)
    return entry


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
