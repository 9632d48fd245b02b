"""The process in which the project's code runs: one job after another, until it is replaced."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from django.db import connections as databases
from django.db import reset_queries
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.utils import timezone, translation

from ... import db
from ...conf import setting
from ...db import transactions
from ...exceptions import StopRequested
from ...job import Progress
from ...lifecycle import finish
from ...lifecycle.claim import RunInfo
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry, tracking
from .. import connections, forks
from ..channel import Channel
from ..shared_memory import JobMemory
from . import call
from .output import Capture

INTERRUPT = signal.SIGUSR1


class Report(NamedTuple):
    """The last message of a run."""

    outcome: Outcome
    #: Whether the process should be replaced.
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
        self._capture = Capture(output)
        self._directory = os.getcwd()

    def serve(self) -> None:
        self._set_up()
        while not self._channel.closed:
            for values, info in self._channel.receive():
                report = self._run(tracking.from_row(JobQueueEntry, values, db.alias()), RunInfo(*info))
                with self._sending:
                    self._channel.send(report.as_plain_data())
        connections.close_all()

    def report(self, progress: Progress) -> None:
        if os.getpid() == self._pid:
            with self._sending:
                self._channel.send(progress)

    def stop_requested(self) -> bool:
        return bool(self._memory.stop)

    def _set_up(self) -> None:
        _set_up_connections()
        forks.be_first_out_of_memory()
        faulthandler.enable(2)
        # django-q2's workers are daemonic, which would keep jobs from using multiprocessing.
        multiprocessing.current_process()._config["daemon"] = False  # type: ignore[attr-defined]
        os.register_at_fork(after_in_child=_default_signals)

    def _run(self, entry: JobQueueEntry, info: RunInfo) -> Report:
        if time.monotonic() >= self._memory.deadline:
            # The worker was frozen since its claim, and the entry may be someone else's now.
            return Report(Outcome(cause=Cause.LOST, message="The lease ended before the job started."), False)
        # Set for each run, because a job may have installed handlers of its own.
        signal.signal(INTERRUPT, self._interrupt)
        signal.signal(signal.SIGTERM, self._note_signal)
        signal.signal(signal.SIGINT, self._note_signal)
        _check_connections_again()
        self._capture.begin()
        self._interruptible = True
        try:
            outcome, error = call.perform(entry, info, self)
            self._interruptible = False
        except StopRequested as late:
            outcome = Outcome(cause=Cause.STOPPED)
            error = late
        if os.getpid() != self._pid:
            os._exit(1 if outcome.cause else 0)
        self._capture.end()
        left_open = self._reset()
        if self._interrupted:
            outcome = Outcome(cause=Cause.STOPPED, call_stack=outcome.call_stack)
        elif left_open and not outcome.cause:
            message = "The job left a transaction open, so its writes were rolled back."
            outcome = Outcome(cause=Cause.EXCEPTION, message=message)
        if outcome.cause in (Cause.EXCEPTION, Cause.REFUSED):
            finish.log_failure(entry, info.attempt, outcome, error)
        must_end = left_open or _is_too_large()
        if must_end or self._memory.stop:
            forks.flush_reports()
        return Report(outcome, must_end)

    def _reset(self) -> bool:
        """Undo what the next job must not inherit. Says whether a transaction was left open."""
        left_open = _reset_connections()
        timezone.deactivate()
        translation.deactivate()
        with suppress(OSError):
            os.chdir(self._directory)
        return left_open

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._interruptible and self._memory.stop and not self._sending.locked():
            self._interruptible = False
            self._interrupted = True
            raise StopRequested

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        """The worker decides: it may be a shutdown that was sent to every process."""
        self._memory.signal_number = number
        self._memory.signalled_at = time.monotonic()


def _default_signals() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_too_large() -> bool:
    limit = setting("MAX_JOB_MEMORY_MB")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return limit is not None and peak > limit * 2**20


def _set_up_connections() -> None:
    connections.keep_open()
    connection_created.connect(_configure)


def _check_connections_again() -> None:
    for connection in databases.all(initialized_only=True):
        # The server may have restarted since the last job; this pings it before the first query.
        vars(connection).update(health_check_enabled=True, health_check_done=False)


def _reset_connections() -> bool:
    """Says whether a transaction was left open."""
    left_open = False
    for connection in databases.all(initialized_only=True):
        try:
            left_open |= _in_transaction(connection)
        except connection.Database.Error:  # type: ignore[attr-defined]
            connection.errors_occurred = True
        if (
            left_open
            or connection.errors_occurred
            or connection.autocommit != connection.settings_dict["AUTOCOMMIT"]
        ):
            transactions.disconnect(connection)
    reset_queries()
    return left_open


def _configure(connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    db.backend(connection).configure_for_jobs(holds_queue=connection.alias == db.alias())


def _in_transaction(connection: BaseDatabaseWrapper) -> bool:
    if connection.in_atomic_block:
        return True
    return connection.connection is not None and db.backend(connection).in_raw_transaction()
