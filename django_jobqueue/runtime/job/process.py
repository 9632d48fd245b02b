"""The process in which the project's code runs: one job after another, until it is replaced."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import faulthandler
import gc
import logging
import multiprocessing
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
from contextvars import copy_context
from types import FrameType
from typing import Any, NamedTuple

from django.utils import timezone, translation

from ... import db, registry, signals, tracing
from ...conf import setting
from ...exceptions import StopRequested
from ...job import Progress
from ...lifecycle import run_log
from ...lifecycle.claim import RunInfo
from ...lifecycle.finish import RELEASED, Outcome
from ...models import Cause, JobQueueEntry, tracking
from .. import forks
from ..channel import Channel
from ..shared_memory import JobMemory
from . import call
from .event_loop import EventLoop
from .leftovers import Baseline
from .output import Capture
from .sessions import Sessions

logger = logging.getLogger("django_jobqueue")

INTERRUPT = signal.SIGUSR1
#: How long an ending process gets for `job_process_stopping`, its reports, and what its jobs left running.
STOPPING_SECONDS = 5.0


class Report(NamedTuple):
    """The last message of a run."""

    outcome: Outcome
    #: The process runs nothing more, and ends by itself.
    must_end: bool

    def as_plain_data(self) -> list[Any]:
        """Pickling a class costs an import on both sides."""
        return [vars(self.outcome), self.must_end]

    @classmethod
    def of_plain_data(cls, data: list[Any]) -> Report:
        return cls(Outcome(**data[0]), data[1])


class JobProcess:
    def __init__(self, connection: socket.socket, output: int, memory: JobMemory) -> None:
        self._channel = Channel(connection)
        self._memory = memory
        self._pid = os.getpid()
        self._sending = threading.Lock()
        self._interruptible = self._interrupted = False
        self._left_transaction = False
        self._runs = 0
        self._most_runs = setting("MAX_JOBS_PER_PROCESS")
        self._most_megabytes = setting("MAX_JOB_MEMORY_MB")
        self._sessions = Sessions()
        self._loop = EventLoop()
        _set_up_process()
        signals.job_process_started.send_robust(None)
        self._capture = Capture(output)
        faulthandler.enable(2)
        self._sessions.remember()
        self._baseline = Baseline()
        # Collections then look only at what runs have made.
        gc.freeze()

    def serve(self) -> None:
        alias = db.alias()
        orders = select.poll()
        orders.register(self._channel.socket, select.POLLIN)
        must_end = False
        while not (must_end or self._channel.closed):
            # Waiting in `recv`, the process would also be woken whenever the worker reads a report.
            orders.poll()
            for values, info in self._channel.receive():
                report = self._run(tracking.from_row(JobQueueEntry, values, alias), RunInfo(*info))
                with self._sending:
                    self._channel.send(report.as_plain_data())
                must_end = report.must_end
        self._capture.release()
        signals.job_process_stopping.send_robust(None)
        forks.flush_reports()
        self._sessions.close()
        self._baseline.wait_for_leftovers()
        atexit._run_exitfuncs()

    def report(self, progress: Progress) -> None:
        if os.getpid() == self._pid:
            with self._sending:
                self._channel.send(progress)

    def stop_requested(self) -> bool:
        return bool(self._memory.stop)

    def _run(self, entry: JobQueueEntry, info: RunInfo) -> Report:
        now = self._memory.received_at = time.monotonic()
        self._exit_if_abandoned()
        if now >= self._memory.deadline:
            # The worker was frozen since its claim, and the entry may be someone else's now.
            return Report(Outcome(cause=RELEASED, message="The lease ended before the job started."), False)
        self._runs += 1
        # Time zone, language, URLconf and all else that lives in context variables ends with the copy.
        outcome = copy_context().run(self._perform, entry, info)
        if outcome.cause:
            # A traceback keeps generators and files alive. They must not be finalised in the next run.
            gc.collect()
        reason = self._reset() or self._limit_reached(entry)
        if reason:
            logger.debug("The job process is replaced after %r, because of %s.", entry.description, reason)
        if self._memory.stop:
            forks.flush_reports()
        return Report(outcome, bool(reason))

    def _perform(self, entry: JobQueueEntry, info: RunInfo) -> Outcome:
        # Set for each run, because a job may have installed handlers of its own. The public function
        # spends most of its time on making enums.
        _signal.signal(INTERRUPT, self._interrupt)
        _signal.signal(signal.SIGTERM, self._note_signal)
        _signal.signal(signal.SIGINT, self._note_signal)
        with tracing.Run(entry, info.attempt) as trace:
            outcome, error = self._call(entry, info)
            self._left_transaction = self._sessions.has_open_transaction()
            if self._interrupted:
                outcome = Outcome(cause=Cause.STOPPED, call_stack=outcome.call_stack)
            elif not outcome.cause and self._left_transaction:
                message = "The job left a transaction open, so its writes were rolled back."
                outcome = Outcome(cause=Cause.EXCEPTION, message=message)
            trace.ended(outcome.cause, outcome.message, error)
            if outcome.cause in (Cause.EXCEPTION, Cause.REFUSED):
                # First, because a log handler may write to the database.
                self._sessions.reset()
                run_log.log_failure(entry, info.attempt, outcome, error)
        return outcome

    def _call(self, entry: JobQueueEntry, info: RunInfo) -> tuple[Outcome, BaseException | None]:
        with self._capture.active(), self._baseline.restored():
            self._interruptible = True
            try:
                performed = call.perform(
                    entry,
                    info,
                    self,
                    wait_for=self._loop.wait_for,
                    on_start=self._start,
                    look_up=self._sessions.look_up,
                )
                self._interruptible = False
            except StopRequested as late:
                performed = Outcome(cause=Cause.STOPPED), late
            self._loop.end_run()
        return performed

    def _start(self) -> None:
        self._memory.started_at = time.monotonic()
        self._exit_if_abandoned()

    def _exit_if_abandoned(self) -> None:
        if self._memory.is_abandoned:
            os._exit(1)

    def _reset(self) -> str:
        """Returns what could not be reset, if anything."""
        try:
            self._baseline.adopt(self._loop.thread)
            self._baseline.wait_for_threads()
            self._sessions.reset()
            # A block that is still open may yet be left, when its generator is collected.
            if self._left_transaction or self._sessions.were_replaced():
                return "database connections"
            if self._loop.lost_a_task:
                return "an asyncio task"
            return self._baseline.change(own_sockets=self._sessions.count_spares())
        except Exception as error:  # such as too many open files to look; the outcome must still be sent
            return repr(error)

    def _limit_reached(self, entry: JobQueueEntry) -> str:
        obj = registry.find(entry.object_type, entry.object_id)
        if obj and obj.fresh_process:
            return "fresh_process"
        if self._runs == self._most_runs:
            return "MAX_JOBS_PER_PROCESS"
        return "MAX_JOB_MEMORY_MB" if _is_too_large(self._most_megabytes) else ""

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._interruptible and self._memory.stop and not self._sending.locked():
            self._interruptible = False
            self._interrupted = True
            raise StopRequested

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        """The worker decides: it may be a shutdown that was sent to every process."""
        self._memory.signal_number = number
        self._memory.signalled_at = time.monotonic()


def _set_up_process() -> None:
    forks.be_first_out_of_memory()
    # django-q2's workers are daemonic, which would keep jobs from using multiprocessing.
    multiprocessing.current_process()._config["daemon"] = False  # type: ignore[attr-defined]
    # The inherited handlers are the parent's. Those that jobs register are run at the end.
    atexit._clear()
    os.register_at_fork(after_in_child=_default_signals)
    # The worker may have run the project's receivers or tasks before it forked.
    timezone.deactivate()
    translation.deactivate()


def _default_signals() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_too_large(limit: float | None) -> bool:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return limit is not None and peak > limit * 2**20
