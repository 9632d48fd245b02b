"""`run --inline`: the job runs in this process, and a companion process keeps its lease.

A thread would not do, because debuggers suspend every thread at a breakpoint.
"""

from __future__ import annotations

import mmap
import os
import pickle
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from django.utils.translation import gettext as _

from ... import db
from ...exceptions import InvalidTransition
from ...job import Progress
from ...lifecycle import claim, lanes
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry, JobQueueLogEntry
from .. import forks

#: How long a job gets to notice a Stop by `check_stop()`, before it is interrupted as by Ctrl-C.
_NOTICE_SECONDS = 1.0
_TICK_SECONDS = 0.1


def run_inline(entry: JobQueueEntry, show: Callable[[int, int | None, str], None]) -> JobQueueLogEntry:
    if not forks.can_run_jobs():
        raise InvalidTransition(forks.UNSUPPORTED)
    if db.connection().in_atomic_block:
        raise InvalidTransition(
            _("Run Once cannot be used inside a transaction: its log row must commit first.")
        )
    # These import only where jobs can run.
    from ..job import call
    from ..worker import supervisor

    leased_after = time.monotonic()
    run = claim.start_foreground(entry.pk, None, lanes.Claimant())
    companion = _Companion(show)
    outcome = Outcome(cause=Cause.STOPPED, message="The run was stopped.")
    try:
        companion.start(run.info.log_id, leased_after)
        performed, error = call.perform(run.entry, run.info, companion)
        if not isinstance(error, KeyboardInterrupt):
            outcome = performed
    finally:
        try:
            companion.end()
        finally:
            outcome.progress = companion.progress
            supervisor.record(run, outcome)
    return db.rows(JobQueueLogEntry).get(pk=run.info.log_id)


class _Companion:
    def __init__(self, show: Callable[[int, int | None, str], None]) -> None:
        self.progress: Progress | None = None
        self._show, self._pid = show, 0
        self._stop = mmap.mmap(-1, 1)
        self._sender, self._receiver = socket.socketpair(type=socket.SOCK_DGRAM)
        self._sender.setblocking(False)

    def report(self, progress: Progress) -> None:
        self.progress = progress
        self._show(*progress)
        with suppress(OSError):
            self._sender.send(pickle.dumps(progress))

    def stop_requested(self) -> bool:
        return bool(self._stop[0])

    def start(self, log_id: int, leased_after: float) -> None:
        from .. import connections

        connections.close_all()
        job = os.getpid()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                # Out of reach of the terminal's Ctrl-C and Ctrl-Z.
                os.setsid()
                self._keep_lease(job, log_id, leased_after)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)

    def end(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        self._sender.close()
        self._receiver.close()

    def _keep_lease(self, job: int, log_id: int, leased_after: float) -> None:
        from ..job.output import OutputBuffer
        from ..worker.lease import Lease

        lease, no_output, interrupt_at = Lease(log_id, leased_after), OutputBuffer(), None
        self._receiver.settimeout(_TICK_SECONDS)
        while os.getppid() == job:
            with suppress(TimeoutError):
                self.progress = pickle.loads(self._receiver.recv(4096))
            lease.update(self.progress, no_output)
            now = time.monotonic()
            if not self._stop[0] and (lease.stop_requested or lease.revoked or now > lease.deadline):
                self._stop[0], interrupt_at = 1, now + _NOTICE_SECONDS * lease.stop_requested
            if interrupt_at is not None and now >= interrupt_at:
                interrupt_at = None
                # The command takes it as Ctrl-C. SIGINT itself may be ignored, or be a debugger's.
                os.kill(job, signal.SIGTERM)
