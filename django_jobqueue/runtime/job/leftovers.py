"""What a run can leave in its process. `Baseline` resets what is cheap to reset, and notices the rest."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import asyncio
import decimal
import gc
import locale
import logging
import os
import random
import resource
import signal
import socket
import stat
import sys
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

import psutil
from django.conf import settings
from django.db.models import signals as model_signals

from .output import loggers

#: Cached clients keep sockets open. More than this many are taken for a leak.
_SPARE_DESCRIPTORS = 32
_THREAD_SECONDS = 0.05
_LEFTOVER_SECONDS = 2.0
#: Their threads report on runs, and serve them all.
_REPORTERS = ("sentry", "opentelemetry", "tqdm")

_LIMITS = (
    resource.RLIMIT_NOFILE,
    resource.RLIMIT_AS,
    resource.RLIMIT_DATA,
    resource.RLIMIT_CPU,
    resource.RLIMIT_FSIZE,
    resource.RLIMIT_NPROC,
)
_SIGNALS = (signal.SIGALRM, signal.SIGCHLD, signal.SIGHUP, signal.SIGPIPE, signal.SIGUSR2)
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
_MODEL_SIGNALS = (
    model_signals.pre_save,
    model_signals.post_save,
    model_signals.pre_delete,
    model_signals.post_delete,
    model_signals.m2m_changed,
)


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def _event_loops() -> object:
    policy = vars(asyncio.events).get("_event_loop_policy")
    return dict(getattr(getattr(policy, "_local", None), "__dict__", {}))


def _settings() -> object:
    holder = vars(settings)["_wrapped"]
    return holder, dict(vars(holder))


#: None of these is put back: a module that the job imported may have made the change, and rely on it.
_STATE: dict[str, Callable[[], object]] = {
    # The public mapping decodes every item, which takes thirty times as long.
    "the environment": lambda: dict(vars(os.environ)["_data"]),
    "sys.path": lambda: list(sys.path),
    "the umask": _umask,
    "the user or priority": lambda: (os.geteuid(), os.getegid(), os.getpriority(os.PRIO_PROCESS, 0)),
    "resource limits": lambda: (sys.getrecursionlimit(), *map(resource.getrlimit, _LIMITS)),
    # The public functions spend most of their time on making enums.
    "signal handlers": lambda: (
        *map(_signal.getsignal, _SIGNALS),
        _signal.pthread_sigmask(signal.SIG_BLOCK, ()),
    ),
    "a timer": lambda: tuple(map(signal.getitimer, _TIMERS)),
    "the locale or time zone": lambda: (locale.setlocale(locale.LC_ALL), time.tzname),
    "the socket timeout": socket.getdefaulttimeout,
    "interpreter hooks": lambda: (sys.gettrace(), sys.getprofile(), gc.isenabled()),
    "the event loop": _event_loops,
    "the settings": _settings,
    "model signals": lambda: [list(each.receivers) for each in _MODEL_SIGNALS],
}


class Baseline:
    """The process as it is before its first run."""

    def __init__(self) -> None:
        self._directory = os.getcwd()
        self._decimals = decimal.getcontext().copy()
        self._state = {name: read() for name, read in _STATE.items()}
        self._had_running_loop = False
        self._loggers = loggers()
        self._logger_count = len(logging.root.manager.loggerDict)
        self._logging = self._logging_state()
        self._logger_attributes = [vars(each) for each in self._loggers]
        self._logger_copies = self._copy_loggers()
        self._threads = set(threading.enumerate())
        self._children = _children()
        # Kept open, because finding the directory takes longer than asking it.
        self._descriptor_directory = os.open("/dev/fd", os.O_RDONLY)
        self._descriptors = set(_descriptors())
        self._descriptor_count = self._count_descriptors()

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Around a run, inside its own `contextvars` context."""
        decimal.setcontext(self._decimals.copy())
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        try:
            with warnings.catch_warnings():
                yield
        finally:
            if asyncio._get_running_loop():
                # Django would refuse every query, and even to close a connection.
                asyncio._set_running_loop(None)
                self._had_running_loop = True
            with suppress(OSError):
                os.chdir(self._directory)

    def adopt(self, thread: threading.Thread | None) -> None:
        if thread:
            self._threads.add(thread)

    def change(self, *, own_sockets: int) -> str:
        """Names something that the next run must not meet; blank if there is nothing."""
        if self._had_running_loop:
            return "a running event loop"
        for name, read in _STATE.items():
            if read() != self._state[name]:
                return name
        if self._has_other_logging() or self._has_new_handlers():
            return "logging"
        if self._new_threads():
            return "a thread"
        if _children() != self._children:
            return "a child process"
        if self._has_other_descriptors(own_sockets):
            # An exception's frames hold their files until the next collection.
            gc.collect()
            if self._has_other_descriptors(own_sockets):
                return "open files"
        return ""

    def wait_for_threads(self) -> None:
        """A thread that was told to end may need a moment."""
        deadline = time.monotonic() + _THREAD_SECONDS
        for thread in self._new_threads():
            # Raised for a thread that Python did not start.
            with suppress(RuntimeError, AssertionError):
                thread.join(max(deadline - time.monotonic(), 0))

    def wait_for_leftovers(self) -> None:
        """Before the process ends: let work finish that a job has handed to a child or a thread."""
        deadline = time.monotonic() + _LEFTOVER_SECONDS
        while time.monotonic() < deadline and (
            _children() - self._children or any(each.daemon for each in self._new_threads())
        ):
            time.sleep(0.01)
        # As at the interpreter's exit: this ends thread pools, and joins all but daemon threads.
        threading._shutdown()  # type: ignore[attr-defined]

    def _new_threads(self) -> list[threading.Thread]:
        return [each for each in threading.enumerate() if not (each in self._threads or _is_reporter(each))]

    def _has_other_logging(self) -> bool:
        # Comparing all attributes is far quicker than picking out those that matter.
        if (logging.root.manager.disable, self._logger_attributes) == self._logger_copies:
            return False
        self._logger_copies = self._copy_loggers()
        return self._logging_state() != self._logging

    def _copy_loggers(self) -> object:
        return logging.root.manager.disable, [
            vars(each) | {"handlers": list(each.handlers), "filters": list(each.filters)}
            for each in self._loggers
        ]

    def _logging_state(self) -> object:
        return logging.root.manager.disable, [
            (each.level, each.disabled, each.propagate, *each.handlers, *each.filters)
            for each in self._loggers
        ]

    def _has_new_handlers(self) -> bool:
        """On a logger that a run has made."""
        if len(logging.root.manager.loggerDict) == self._logger_count:
            return False
        new = set(loggers()).difference(self._loggers)
        return any(not isinstance(handler, logging.NullHandler) for each in new for handler in each.handlers)

    def _has_other_descriptors(self, own_sockets: int) -> bool:
        # This misses only a job that closed as many of the process's own as it left open.
        if self._descriptor_count and self._count_descriptors() == self._descriptor_count + own_sockets:
            return False
        descriptors = _descriptors(known=self._descriptors)
        if not self._descriptors <= descriptors.keys():
            return True
        new = {number: mode for number, mode in descriptors.items() if number not in self._descriptors}
        # An open file may hold a lock, or writes that were never flushed.
        files = {number for number, mode in new.items() if stat.S_ISREG(mode)}
        return len(new) > _SPARE_DESCRIPTORS or bool(files and files - self._log_files())

    def _count_descriptors(self) -> int:
        """Far quicker than a listing. It is 0 where the system does not tell, as before Linux 6.2."""
        return os.fstat(self._descriptor_directory).st_size if sys.platform == "linux" else 0

    def _log_files(self) -> set[int]:
        handlers = [handler for each in self._loggers for handler in each.handlers]
        return {
            each.stream.fileno() for each in handlers if isinstance(each, logging.FileHandler) and each.stream
        }


def _is_reporter(thread: threading.Thread) -> bool:
    module = getattr(vars(thread).get("_target") or thread, "__module__", None) or ""
    return thread.name.startswith(_REPORTERS) or module.startswith(_REPORTERS)


def _children() -> set[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return set()
    return {child.pid for child in psutil.Process().children()}


def _descriptors(known: Collection[int] = ()) -> dict[int, int]:
    """Each open descriptor with its file mode, which is not looked up for the known ones."""
    modes = {}
    for number in map(int, os.listdir("/dev/fd")):
        # One of them was the listing's own.
        with suppress(OSError):
            modes[number] = 0 if number in known else os.fstat(number).st_mode
    return modes
