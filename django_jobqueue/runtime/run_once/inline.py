"""A run whose job is called in this very process: for `jobqueue run --inline`, and under `run_due()`."""

import mmap
import os
import pickle
import signal
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ... import tracing
from ...job import Progress
from ...lifecycle import run_log
from ...lifecycle.claim import Run
from ...lifecycle.finish import Outcome, not_started
from ...models import Cause, JobQueueEntry, JobQueueLogEntry
from .. import forks
from ..job import call
from ..job.output import OutputBuffer
from . import foreground

#: How long a job gets to notice a Stop by `check_stop()`, before it is interrupted as by Ctrl-C.
_NOTICE_SECONDS = 1.0
_TICK_SECONDS = 0.1

ShowProgress = Callable[[int, int | None, str], None]


class InlineRun(ABC):
    """The steps of such a run. The job reports its progress to it, and asks it about Stop."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.progress: Progress | None = None
        self.outcome = Outcome(cause=Cause.STOPPED, message="The run was stopped.")

    def carry_out(self) -> BaseException | None:
        """Call the job and record an outcome, whatever happens. Returns what the job raised."""
        try:
            performed, error = self.perform()
            if not isinstance(error, KeyboardInterrupt):
                self.outcome = performed
        finally:
            self.outcome.progress = self.progress
            self.record(self.outcome)
            run_log.log_end(self.run.entry, self.run.info.attempt, self.outcome)
        return error

    def report(self, progress: Progress) -> None:
        self.progress = progress

    @abstractmethod
    def stop_requested(self) -> bool: ...

    @abstractmethod
    def perform(self) -> tuple[Outcome, BaseException | None]: ...

    @abstractmethod
    def record(self, outcome: Outcome) -> None: ...


def run_inline(entry: JobQueueEntry, show: ShowProgress) -> JobQueueLogEntry:
    run, leased_after = foreground.start(entry, None)
    inline = _LeasedRun(run, leased_after, show)
    inline.carry_out()
    foreground.raise_if_released(inline.outcome)
    return foreground.log_row(run)


class _LeasedRun(InlineRun):
    """A child process renews the lease. A thread would not do: debuggers suspend them all at a breakpoint.

    The worker's modules are imported late, because they load only where jobs can run.
    """

    def __init__(self, run: Run, leased_after: float, show: ShowProgress) -> None:
        super().__init__(run)
        self._leased_after = leased_after
        self._show = show
        self._stop = mmap.mmap(-1, 1)
        self._sender, self._receiver = socket.socketpair(type=socket.SOCK_DGRAM)
        self._sender.setblocking(False)

    def report(self, progress: Progress) -> None:
        super().report(progress)
        self._show(*progress)
        with suppress(OSError):
            self._sender.send(pickle.dumps(progress))

    def stop_requested(self) -> bool:
        return bool(self._stop[0])

    def perform(self) -> tuple[Outcome, BaseException | None]:
        with self._sender, self._receiver:
            try:
                child = forks.start(partial(self._renew_lease, os.getpid()))
            except OSError as shortage:
                return not_started(shortage), None
            try:
                with tracing.Run(self.run.entry, self.run.info.attempt) as trace:
                    outcome, error = call.perform(self.run.entry, self.run.info, self)
                    trace.ended(outcome.cause, outcome.message, error)
                    is_stop = isinstance(error, KeyboardInterrupt)
                    if outcome.cause in (Cause.EXCEPTION, Cause.REFUSED) and not is_stop:
                        run_log.log_failure(self.run.entry, self.run.info.attempt, outcome, error)
                return outcome, error
            finally:
                forks.kill(child)
                forks.reap(child)

    def record(self, outcome: Outcome) -> None:
        from ..worker import claimer

        claimer.record(self.run, outcome)

    def _renew_lease(self, parent: int) -> None:
        from ..worker.lease import Lease

        # Out of reach of the terminal's Ctrl-C and Ctrl-Z.
        os.setsid()
        lease = Lease(self.run.info.log_id, self._leased_after)
        no_output = OutputBuffer()
        interrupt_at = None
        self._receiver.settimeout(_TICK_SECONDS)
        while os.getppid() == parent:
            with suppress(TimeoutError):
                self.progress = pickle.loads(self._receiver.recv(4096))
            lease.update(self.progress, no_output)
            now = time.monotonic()
            if not self._stop[0] and (lease.stop_requested or lease.revoked or now > lease.deadline):
                self._stop[0] = 1
                interrupt_at = now + _NOTICE_SECONDS if lease.stop_requested else now
            if interrupt_at is not None and now >= interrupt_at:
                interrupt_at = None
                # The command takes it as Ctrl-C. SIGINT itself may be ignored, or be a debugger's.
                os.kill(parent, signal.SIGTERM)
