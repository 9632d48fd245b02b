"""Watching one run from its start to its recorded outcome."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ... import db, registry, tracing
from ...conf import setting
from ...db import transactions
from ...job import Progress
from ...lifecycle.claim import Run
from ...lifecycle.finish import RELEASED, Outcome, not_started
from ...models import Cause, tracking
from ..job.process import Report
from ..job.watchdog import Death
from ..shared_memory import NEVER
from .claimer import disown
from .job_handle import JobHandle
from .lease import Lease

TICK_SECONDS = 0.1
#: How long a job gets to unwind after it is interrupted.
UNWIND_SECONDS = 1.5
#: How long a job gets to notice by `check_stop()`, before it is interrupted.
NOTICE_SECONDS = {Cause.TIMEOUT: 0.25, Cause.STOPPED: 1.0}
#: How long a SIGTERM to the job process may precede the shutdown that it is part of.
SIGNAL_PATIENCE = 1.0
#: How long a new job process gets to take its first run, unless a lease is longer.
PROCESS_START_SECONDS = 60

#: The watchdog kills a job this long after its timeout, if the worker has not.
_KILL_SECONDS = UNWIND_SECONDS + 1.5

_LEASE_ENDED = "The worker could not renew its lease, so the job was killed."


@dataclass
class Ending:
    cause: str
    message: str
    kill_at: float
    interrupt_at: float = NEVER


class Supervisor:
    def __init__(
        self,
        job: JobHandle,
        run: Run,
        leased_after: float,
        *,
        shutdown_deadline: Callable[[], float] = lambda: NEVER,
        on_tick: Callable[[bool], None] = lambda changed: None,
    ) -> None:
        self._job = job
        self._run = run
        self._shutdown_deadline = shutdown_deadline
        self._on_tick = on_tick
        self._lease = Lease(run.info.log_id, leased_after)
        self._ending: Ending | None = None
        self._progress: Progress | None = None
        self._report: Report | None = None
        self._timeout: float = run.entry.job_timeout.total_seconds()
        self._handed_over_at = NEVER
        self._started_ns = time.time_ns()

    def watch(self, *, first_tick_by: float = NEVER) -> Outcome:
        """Run the job. When this returns, it is over, and dead if it had to be ended."""
        try:
            return self._watch(first_tick_by)
        except Exception:
            self._job.kill()
            disown(self._run)
            raise

    def _watch(self, first_tick_by: float) -> Outcome:
        job = self._job
        lease = self._lease
        if not lease.is_fresh(time.monotonic()):
            transactions.retry_while_unavailable(lambda: lease.renew({}), "renew a lease")
        if lease.revoked:
            return Outcome(cause=Cause.LOST, message=_LEASE_ENDED)
        self._handed_over_at = time.monotonic()
        deadline = min(lease.deadline, self._handed_over_at + self._timeout + _KILL_SECONDS)
        job.begin((tracking.stored(self._run.entry), tuple(self._run.info)), deadline)
        tick_at = min(self._handed_over_at + TICK_SECONDS, first_tick_by)
        while True:
            self._take(messages := job.wait(tick_at - time.monotonic()))
            if self._report or job.death:
                break
            # Output alone can wait for the next tick.
            if (now := time.monotonic()) >= tick_at or messages:
                tick_at = min(now + TICK_SECONDS, first_tick_by if first_tick_by > now else NEVER)
                self._on_tick(lease.update(self._progress, job.output))
                self._escalate(time.monotonic())
        job.memory.deadline = NEVER
        if self._report and self._ending:
            job.kill()
        elif self._report and self._report.must_end:
            job.end()
        job.read_output()
        return self._outcome()

    def abort(self, message: str) -> Outcome:
        """Kill the job, because the caller was interrupted."""
        self._ending = Ending(Cause.STOPPED, message, 0)
        self._take(self._job.kill())
        return self._outcome()

    def _take(self, messages: list[Any]) -> None:
        for message in messages:
            if isinstance(message, Progress):
                self._progress = message
            else:
                self._report = Report.of_plain_data(message)

    @property
    def has_started(self) -> bool:
        return bool(self._started_at)

    @property
    def _started_at(self) -> float:
        """On SQLite that is at once: an atomic job waits for the write lock until its own timeout."""
        memory = self._job.memory
        return memory.received_at if db.backend().has_one_writer else memory.started_at

    @property
    def _timeout_at(self) -> float:
        """The time that the queue takes to start a job is not the job's."""
        return (self._started_at or time.monotonic()) + self._timeout

    def _start_is_overdue(self, now: float) -> bool:
        received_at = self._job.memory.received_at
        lease = float(setting("LEASE_SECONDS"))
        if not received_at:
            return now > self._handed_over_at + max(lease, PROCESS_START_SECONDS)
        return not self.has_started and now > received_at + lease

    def _deadline(self) -> float:
        """When the watchdog kills the job, in case this process hangs."""
        ending = self._ending.kill_at + 1 if self._ending else NEVER
        return min(self._lease.deadline, self._timeout_at + _KILL_SECONDS, ending)

    def _escalate(self, now: float) -> None:
        memory = self._job.memory
        ending = self._reason_to_end(now)
        if ending and (self._ending is None or ending.kill_at < self._ending.kill_at):
            self._ending = ending
            memory.stop = 1
        memory.deadline = self._deadline()
        if self._ending is None:
            return
        if now >= self._ending.kill_at:
            self._take(self._job.kill())
        elif now >= self._ending.interrupt_at:
            self._ending.interrupt_at = NEVER
            self._job.interrupt()

    def _reason_to_end(self, now: float) -> Ending | None:
        def with_notice(cause: Cause, message: str) -> Ending:
            interrupt_at = now + NOTICE_SECONDS[cause]
            return Ending(cause, message, interrupt_at + UNWIND_SECONDS, interrupt_at)

        memory = self._job.memory
        if self._lease.revoked:
            return Ending(Cause.LOST, _LEASE_ENDED, now)
        if self._lease.stop_requested:
            return with_notice(Cause.STOPPED, "The run was stopped.")
        if self._start_is_overdue(now):
            return Ending(Cause.CRASH, "The job's process hung before the job started.", now)
        if now >= self._timeout_at:
            return with_notice(Cause.TIMEOUT, self._timeout_message())
        if (grace_ends := self._shutdown_deadline()) != NEVER:
            return Ending(Cause.SHUTDOWN, "The dispatcher shut down before the job ended.", grace_ends)
        if memory.signalled_at and now > memory.signalled_at + SIGNAL_PATIENCE:
            return Ending(Cause.CRASH, _crash_message(-int(memory.signal_number)), now)
        return None

    def _timeout_message(self) -> str:
        return f"The job ran longer than its timeout of {self._run.entry.job_timeout}."

    def _outcome(self) -> Outcome:
        ending = self._ending
        reported = self._report and self._report.outcome
        if reported and (reported.cause != Cause.STOPPED or ending is None):
            outcome = reported
        elif ending:
            outcome = Outcome(cause=ending.cause, message=ending.message)
            outcome.call_stack = reported.call_stack if reported else ""
            is_clean = bool(reported) or self._is_atomic() or not self._job.memory.started_at
            outcome.requeue = ending.cause == Cause.SHUTDOWN and is_clean
            if ending.cause in (Cause.CRASH, Cause.LOST) and not self._job.memory.started_at:
                outcome.cause = RELEASED
        else:
            outcome = self._after(self._job.death or Death(None))
        if not reported and outcome.cause != RELEASED:
            # The job process's own span died with it.
            with tracing.Run(self._run.entry, self._run.info.attempt, self._started_ns) as trace:
                trace.ended(outcome.cause, outcome.message)
        outcome.output = self._job.output.text()
        outcome.progress = self._progress
        return outcome

    def _after(self, death: Death) -> Outcome:
        memory = self._job.memory
        if death.deadline is not None and death.deadline >= self._timeout_at:
            return Outcome(cause=Cause.TIMEOUT, message=self._timeout_message())
        if death.deadline is not None:
            return Outcome(cause=Cause.LOST if memory.started_at else RELEASED, message=_LEASE_ENDED)
        if death.fork_error or (death.exit_code is None and not memory.received_at):
            return not_started(death.fork_error or "see the console.")
        # Once it has the run, the entry may be what kills it. Released, that would never end.
        cause = Cause.CRASH if memory.received_at else RELEASED
        return Outcome(cause=cause, message=_crash_message(death.exit_code))

    def _is_atomic(self) -> bool:
        obj = registry.find(self._run.entry.object_type, self._run.entry.object_id)
        return bool(obj and obj.atomic)


def _crash_message(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"The job's process ended abruptly, with exit code {exit_code}."
    known = {int(each): each.name for each in signal.Signals}
    hint = " It may have run out of memory." if -exit_code == signal.SIGKILL else ""
    return f"The job's process was killed by {known.get(-exit_code, f'signal {-exit_code}')}.{hint}"
