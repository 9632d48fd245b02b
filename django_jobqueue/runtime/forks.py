"""Starting and ending processes without sharing what must not be shared."""

import ctypes
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import psutil

from .. import tracing, trouble
from ..lifecycle import receiver_timeout
from . import connections, macos

UNSUPPORTED = "Jobs cannot run on Windows. Run them in WSL (Windows Subsystem for Linux), or on Linux."

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

#: Descriptors that children must not keep, mostly because their closing is a signal to someone.
_private: set[int] = set()


def can_run_jobs() -> bool:
    return hasattr(os, "fork")


def private(descriptor: int) -> int:
    _private.add(descriptor)
    return descriptor


def forget(descriptor: int) -> None:
    _private.discard(descriptor)


def close(descriptor: int) -> None:
    forget(descriptor)
    os.close(descriptor)


def start(main: Callable[[], object]) -> int:
    """Fork a child that runs `main` and ignores SIGTERM and SIGINT, which may be sent to a whole group."""
    connections.close_all()
    flush_streams()
    if sys.platform == "darwin":
        macos.prepare_for_fork()
    ending = {signal.SIGTERM, signal.SIGINT}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ending)
    try:
        if not (pid := os.fork()):
            _run_child(main, ending)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pid


def _run_child(main: Callable[[], object], ending: set[signal.Signals]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        for number in ending:
            signal.signal(number, signal.SIG_IGN)
        for number in (signal.SIGCHLD, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ending)
        _drop_private()
        tracing.after_fork()
        trouble.listener = None
        receiver_timeout.is_enforced = True
        main()
    except BaseException:
        traceback.print_exc()
        exit_now(1)
    exit_now(0)


def _drop_private() -> None:
    # Overwritten, not closed: an inherited object may still close that number one day.
    null = os.open(os.devnull, os.O_RDWR)
    while _private:
        os.dup2(null, _private.pop(), inheritable=False)
    os.close(null)


def exit_now(code: int) -> NoReturn:
    """End this process without the exit handlers that it inherited."""
    flush_reports()
    os._exit(code)


def flush_reports() -> None:
    """Before this process ends: send off what error trackers and log handlers still hold."""
    with suppress(BaseException):
        tracing.flush()
        for name in (None, "django_jobqueue"):
            for handler in logging.getLogger(name).handlers:
                handler.flush()
        flush_streams()


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def die_with_parent(number: int | None = None) -> None:
    _prctl(_PR_SET_PDEATHSIG, number or signal.SIGKILL)


def be_first_out_of_memory() -> None:
    """Linux then kills this process before its worker or dispatcher."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def adopt_orphans() -> None:
    """On Linux, descendants that lose their parent stay descendants of this process."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill(pid: int, number: int | None = None) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number or signal.SIGKILL)


def state(pid: int) -> str:
    """psutil's status of the process, with "dead" for one that is gone or only waits to be reaped."""
    try:
        status = psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return "dead"
    return "dead" if status == psutil.STATUS_ZOMBIE else status


def has_ended(child: int) -> bool:
    return exit_code(child) is not None


def exit_code(child: int) -> int | None:
    """Reaps the child if it has ended. `None` while it runs, and 0 if it was reaped before."""
    try:
        ended, status = os.waitpid(child, os.WNOHANG)
    except ChildProcessError:
        return 0
    return os.waitstatus_to_exitcode(status) if ended else None


def reap(child: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
