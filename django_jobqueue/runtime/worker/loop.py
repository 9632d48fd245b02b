"""What a django-q2 worker does with a ticket: claim, run and record, for as long as there is work."""

import logging
import os
import random
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.db import Error

from ... import clock, db, registry, trouble
from ...conf import setting
from ...db import transactions
from ...lifecycle import lanes, receiver_timeout, run_log
from ...lifecycle.claim import NoRun, Run
from ...lifecycle.finish import RELEASED, Outcome, not_started
from ...models import JobQueueEntry, JobQueueRunner
from ..shared_memory import NEVER
from . import supervisor
from .claimed import ClaimedRuns
from .claimer import REPORTED_BY_THE_JOB, Claimer
from .job_handle import JobHandle

logger = logging.getLogger("django_jobqueue")

#: In a project's own cluster, the turn ends after this long, so that other tasks get the worker.
SHARED_TURN_SECONDS = 3
#: There a ticket takes about this long to reach a worker, so an idle one stays for a rate limit's next start.
_TICKET_SECONDS = 0.5
#: The pause after a job could not be started doubles from the first of these to the second.
_BACK_OFF_SECONDS = (0.1, 5.0)


class Worker:
    """As it is, for the project's own cluster. `run_jobqueue`'s cluster overrides the hooks."""

    def __init__(self, claimant: lanes.Claimant) -> None:
        self.claimer = Claimer(claimant, self.may_start)
        self._job: JobHandle | None = None
        self._ending_job: JobHandle | None = None
        self._turn_ends = NEVER
        self._has_worked = False
        self._pause = 0.0
        self.backs_off_until = 0.0

    def may_start(self) -> bool:
        return time.monotonic() < self._turn_ends

    def shutdown_deadline(self) -> float:
        return NEVER

    def on_start(self) -> None:
        """A run was claimed."""

    def on_tick(self, changed: bool) -> None:
        """A job is still running."""

    def on_end(self, run: Run, outcome: Outcome, entry: JobQueueEntry | None, seconds: float) -> None:
        """An outcome was recorded."""

    def take_turn(self, seconds: float = NEVER) -> bool:
        """A turn lasts from a ticket until nothing can be claimed. Says whether it got anything done."""
        self._turn_ends = time.monotonic() + seconds
        self._has_worked = False
        try:
            while (self.may_start() and time.monotonic() >= self.backs_off_until) or self.claimer.in_doubt:
                # A run that may have been claimed already cannot wait for a process.
                if not (self.claimer.in_doubt or self.prepare_job_process()):
                    break
                claimed = self.claimer.claim()
                if claimed is NoRun.NOTHING_DUE:
                    break
                if isinstance(claimed, Run):
                    self._run_jobs([claimed])
                else:
                    self._has_worked = True
        except Exception:
            logger.exception("A worker's turn failed.")
            self.close()
            transactions.disconnect()
        self.claimer.run_callbacks()
        return self._has_worked

    def close(self) -> None:
        jobs = self._ending_job, self._job
        self._ending_job = self._job = None
        for job in filter(None, jobs):
            job.close()

    def prepare_job_process(self) -> bool:
        """Says whether there is one."""
        if self._job is None or not self._job.is_usable():
            self.close()
            try:
                self._job = JobHandle()
            except OSError as error:
                self._back_off(not_started(error).message)
        return self._job is not None

    def _back_off(self, reason: str) -> None:
        least, most = _BACK_OFF_SECONDS
        self._pause = min(max(self._pause * 2, least), most)
        # Workers that try together would each take one of the last connections, and none get two.
        self.backs_off_until = time.monotonic() + self._pause * random.uniform(0.5, 1)
        trouble.report(trouble.CANNOT_START, f"Jobs cannot start. {reason}", next_try_in=self._pause)
        transactions.disconnect()

    def _job_for(self, run: Run) -> JobHandle:
        obj = registry.find(run.entry.object_type, run.entry.object_id)
        if self._job and not (obj and obj.fresh_process and self._job.has_run):
            return self._job
        if self._job:
            # Not waited for, because nothing renews the run's lease meanwhile.
            self._job.end()
            self._ending_job = self._job
            self._job = None
        self._job = JobHandle()
        return self._job

    def _run_jobs(self, runs: list[Run]) -> None:
        """Run these jobs, and those that are claimed together with the outcomes of the last."""
        claimed = ClaimedRuns(runs)
        while claimed.waiting:
            try:
                goes_on = self._run_in_turn(claimed)
            except Exception:
                if others := claimed.outcomes():
                    self.claimer.record_all(others, claim_up_to=0)
                raise
            self.claimer.run_callbacks()
            count = claimed.next_count() if goes_on and not claimed.waiting else 0
            entries, runs = self.claimer.record_all(claimed.outcomes(), claim_up_to=count)
            recorded, claimed = claimed, ClaimedRuns(runs)
            self._announce(recorded, entries)
        self.claimer.run_callbacks()

    def _run_in_turn(self, claimed: ClaimedRuns) -> bool:
        """Says whether the job process can take more."""
        while True:
            run = claimed.waiting.popleft()
            started_at = clock.now()
            started = time.monotonic()
            outcome = self._supervise(run, claimed)
            claimed.note_end(run, outcome, started_at, time.monotonic() - started)
            goes_on = self.may_start() and self._job is not None and self._job.is_usable()
            is_reported = outcome.cause in REPORTED_BY_THE_JOB
            if not (goes_on and is_reported and claimed.may_go_on):
                return goes_on

    def _supervise(self, run: Run, claimed: ClaimedRuns) -> Outcome:
        def on_tick(changed: bool) -> None:
            if time.monotonic() >= claimed.settle_at:
                if (entries := self.claimer.try_to_record(claimed.outcomes())) is None:
                    claimed.try_again_later()
                else:
                    self._announce(claimed, entries)
            if not claimed.waiting:
                self.claimer.run_callbacks()
            self.on_tick(changed)

        try:
            job = self._job_for(run)
        except OSError as error:
            return not_started(error)
        self.on_start()
        has_callbacks = self.claimer.callbacks and not claimed.waiting
        return supervisor.Supervisor(
            job, run, self.claimer.leased_after, shutdown_deadline=self.shutdown_deadline, on_tick=on_tick
        ).watch(first_tick_by=min(claimed.settle_at, time.monotonic() if has_callbacks else NEVER))

    def _announce(self, claimed: ClaimedRuns, entries: list[JobQueueEntry | None]) -> None:
        """Once `claimed.outcomes()` has been recorded."""
        ended, claimed.ended = claimed.ended, []
        claimed.waiting.clear()
        for (run, outcome, seconds), entry in zip(ended, entries, strict=False):
            if entry and run_log.logs_ends():
                self.claimer.callbacks.append(partial(run_log.log_end, run.entry, run.info.attempt, outcome))
            self.on_end(run, outcome, entry, seconds)
            if outcome.cause == RELEASED:
                self._back_off(outcome.message)
            else:
                self._pause = 0
                self._has_worked = True


_workers_by_process: dict[int, Worker] = {}


def take_ticket(runner_id: str | None = None, **later_options: object) -> None:
    """The django-q2 task behind `--workers 0`. Tickets outlive deploys, so this name must stay."""
    worker = _workers_by_process.get(os.getpid()) or _workers_by_process.setdefault(
        os.getpid(), Worker(lanes.Claimant())
    )
    claimant = worker.claimer.claimant = lanes.Claimant(runner_id=UUID(runner_id) if runner_id else None)
    troubles: list[trouble.Trouble] = []
    # Only for the turn, since the process is the project's.
    trouble.listener = troubles.append
    receiver_timeout.is_enforced = True
    db.backend().limit_silence(setting("LEASE_SECONDS"))
    try:
        ends = time.monotonic() + SHARED_TURN_SECONDS
        while (
            worker.take_turn(ends - time.monotonic()) and worker.may_start() and _await_rate_limit(claimant)
        ):
            pass
        if troubles:
            code, message, seconds = troubles[-1]
            with suppress(Error):
                JobQueueRunner.note_troubles(claimant.runner_id, {code: message}, seconds)
    finally:
        trouble.listener = None
        receiver_timeout.is_enforced = False
        db.backend().limit_silence(None)


def _await_rate_limit(claimant: lanes.Claimant) -> bool:
    """Says whether there is work now."""
    with suppress(Error):
        ahead = timedelta(seconds=_TICKET_SECONDS)
        if soon := [lane.head for lane in lanes.due_lanes(claimant, clock.now(), ahead) if lane.rate_limit]:
            time.sleep(max((min(soon) - clock.now()).total_seconds(), 0))
            return True
    return False
