"""What a django-q2 worker does with a ticket: claim, run and record, for as long as there is work."""

import logging
import os
import time
from uuid import UUID

from ... import db, registry
from ...db import transactions
from ...lifecycle import lanes, run_log
from ...lifecycle.claim import NoRun, Run
from ...lifecycle.finish import Outcome
from ...models import JobQueueEntry
from ..shared_memory import NEVER
from . import supervisor
from .claimer import Claimer, disown
from .job_handle import JobHandle

logger = logging.getLogger("django_jobqueue")

#: In a project's own cluster, the turn ends after this long, so that other tasks get the worker.
SHARED_TURN_SECONDS = 3


class Worker:
    """As it is, for the project's own cluster. `run_jobqueue`'s cluster overrides the hooks."""

    def __init__(self, claimant: lanes.Claimant) -> None:
        self.claimer = Claimer(claimant, self.may_start)
        self._job: JobHandle | None = None
        self._ending_job: JobHandle | None = None
        self._turn_ends = NEVER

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
        worked = False
        try:
            while self.may_start() or self.claimer.in_doubt:
                self._ready_job()
                claimed = self.claimer.claim()
                if claimed is NoRun.NOTHING_DUE:
                    break
                worked = True
                if isinstance(claimed, Run):
                    self._run_jobs(claimed)
            db.backend().unpin_plans()
        except Exception:
            logger.exception("A worker's turn failed.")
            self.close()
            transactions.disconnect()
        return worked

    def close(self) -> None:
        jobs = self._ending_job, self._job
        self._ending_job = self._job = None
        for job in filter(None, jobs):
            job.close()

    def _ready_job(self) -> JobHandle:
        if self._job is None or not self._job.is_usable():
            self.close()
            self._job = JobHandle()
        return self._job

    def _job_for(self, run: Run) -> JobHandle:
        obj = registry.find(run.entry.object_type, run.entry.object_id)
        if self._job and not (obj and obj.fresh_process and self._job.has_run):
            return self._job
        if self._job:
            # Not waited for, because nothing renews the run's lease meanwhile.
            self._job.end()
            self._ending_job = self._job
            self._job = None
        try:
            self._job = JobHandle()
        except OSError:
            disown(run)
            raise
        return self._job

    def _run_jobs(self, run: Run | None) -> None:
        """Run the job, and each one that is claimed together with the outcome of the last."""
        while run:
            job = self._job_for(run)
            self.on_start()
            started = time.monotonic()
            outcome = supervisor.Supervisor(
                job,
                run,
                self.claimer.leased_after,
                shutdown_deadline=self.shutdown_deadline,
                on_tick=self.on_tick,
            ).watch()
            seconds = time.monotonic() - started
            goes_on = self.may_start() and job.is_usable()
            entry, following = self.claimer.record(run, outcome, and_claim=goes_on)
            if entry:
                run_log.log_end(run.entry, run.info.attempt, outcome)
            self.on_end(run, outcome, entry, seconds)
            run = following


_workers_by_process: dict[int, Worker] = {}


def take_ticket(runner_id: str | None = None, **later_options: object) -> None:
    """The django-q2 task behind `--workers 0`. Tickets outlive deploys, so this name must stay."""
    worker = _workers_by_process.get(os.getpid()) or _workers_by_process.setdefault(
        os.getpid(), Worker(lanes.Claimant())
    )
    worker.claimer.claimant = lanes.Claimant(runner_id=UUID(runner_id) if runner_id else None)
    worker.take_turn(SHARED_TURN_SECONDS)
