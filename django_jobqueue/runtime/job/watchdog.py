"""The job process's parent. It runs none of the project's code, and so can always kill the job.

It kills the job and all its descendants when the worker says so, when the worker dies, and when a deadline
passes that a frozen or disconnected worker has failed to move.
"""

from __future__ import annotations

import os
import selectors
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from .. import forks
from ..channel import Channel
from ..shared_memory import JobMemory

_CHECK_SECONDS = 0.5


class Death(NamedTuple):
    #: Negative for a signal; `None` if it is not known.
    exit_code: int | None
    #: The deadline at which the watchdog killed the job, if it did.
    deadline: float | None = None
    #: Why there never was a job process.
    fork_error: str = ""


def run(
    control: socket.socket, memory: JobMemory, job_main: Callable[[], object], job_only: list[int]
) -> None:
    worker = os.getppid()
    watchdog = os.getpid()
    os.setsid()
    forks.adopt_orphans()
    forks.private(control.fileno())

    def job_process() -> None:
        os.setpgid(0, 0)
        forks.die_with_parent()
        if os.getppid() == watchdog:
            job_main()

    line = Channel(control)
    try:
        job = forks.start(job_process)
    except OSError as error:
        line.send(Death(None, fork_error=str(error)))
        return
    for descriptor in job_only:
        os.close(descriptor)
    line.send(job)
    try:
        death = _watch(job, worker, control, memory)
    finally:
        _kill_descendants(job)
    line.send(death)


def _watch(job: int, worker: int, control: socket.socket, memory: JobMemory) -> Death:
    child_ended, notify = os.pipe()
    os.set_blocking(notify, False)
    signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    selector = selectors.DefaultSelector()
    selector.register(control, selectors.EVENT_READ)
    selector.register(child_ended, selectors.EVENT_READ)
    while os.getppid() == worker:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == job:
                return Death(os.waitstatus_to_exitcode(ended[1]))
        deadline = memory.deadline
        if (left := deadline - time.monotonic()) <= 0:
            return Death(None, deadline)
        for key, _ in selector.select(min(left, _CHECK_SECONDS)):
            if key.fd != child_ended:
                return Death(None)
            os.read(child_ended, 4096)
    return Death(None)


def _kill_descendants(job: int) -> None:
    while True:
        # Listed before the first kill: without Linux's adoption, an orphan could not be found afterwards.
        descendants = psutil.Process().children(recursive=True) if _has_children() else []
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(job, signal.SIGKILL)
        if not descendants and not _has_children():
            return
        for process in descendants:
            forks.kill(process.pid)
        time.sleep(0.005)


def _has_children() -> bool:
    """Reaps those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
