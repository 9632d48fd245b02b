"""A run inside a test's transaction, which imitates the commits and the job's own connection."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from typing import Any, TextIO, TypeVar

from django.conf import settings
from django.core.exceptions import SynchronousOnlyOperation
from django.db import Error, connections, transaction
from django.utils import timezone, translation

from .. import db, registry, tracing
from ..db import transactions
from ..exceptions import StopRequested
from ..lifecycle import finish, run_log
from ..lifecycle.claim import Run
from ..lifecycle.finish import Outcome
from ..models import Cause, JobQueueLogEntry, tracking
from ..runtime.job import call
from ..runtime.job.output import LogCapture, OutputBuffer
from ..runtime.run_once.inline import InlineRun

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")

_SWALLOWED_ERROR = (
    "The job caught a database error, which broke the test's transaction, so its writes were rolled back. "
    "Put transaction.atomic() around the statement that may fail."
)


def run(claimed: Run) -> None:
    with running_commit_callbacks():
        error = _TestRun(claimed).carry_out()
    # Ctrl-C, pytest.fail() and the like are meant for the test runner.
    if error is not None and not isinstance(error, Exception | SystemExit | StopRequested):
        raise error


def commit(step: Callable[[], Result], what: str = "") -> Result:
    """Unlike the queue's own commits, this raises what a receiver raises."""
    with running_commit_callbacks(), transactions.write():
        return step()


@contextmanager
def running_commit_callbacks() -> Iterator[None]:
    """Run the block's `on_commit` callbacks after it, and take them away so that nothing runs them again."""
    starts = _savepoints()
    yield
    for start in starts:
        for callback, is_robust in start.pop_callbacks():
            try:
                callback()
            except Exception:
                if not is_robust:
                    raise
                logger.exception("A robust after-commit callback failed.")


class _TestRun(InlineRun):
    def stop_requested(self) -> bool:
        try:
            return db.rows(JobQueueLogEntry).filter(pk=self.run.info.log_id, stop_requested=True).exists()
        except SynchronousOnlyOperation:  # asked by an async job
            return False

    def perform(self) -> tuple[Outcome, BaseException | None]:
        entry, info = self.run
        with tracing.Run(entry, info.attempt) as trace:
            outcome, error = self._call()
            trace.ended(outcome.cause, outcome.message, error)
            if outcome.cause in (Cause.EXCEPTION, Cause.REFUSED):
                run_log.log_failure(entry, info.attempt, outcome, error)
        return outcome, error

    def _call(self) -> tuple[Outcome, BaseException | None]:
        entry, info = self.run
        obj = registry.find(entry.object_type, entry.object_id)
        is_atomic = obj is not None and obj.atomic
        with (
            _capturing() as output,
            timezone.override(None),
            translation.override(settings.LANGUAGE_CODE),
            transactions.write() if is_atomic else nullcontext(),
        ):
            # Not `atomic` blocks: a failed job keeps its writes, and may use `atomic(durable=True)`.
            savepoints = _savepoints()
            for savepoint in savepoints:
                savepoint.take()
            outcome, error = call.perform(tracking.snapshot(entry), info, self, records_success=False)
            if not _release(savepoints) and not outcome.cause:
                outcome = Outcome(cause=Cause.EXCEPTION, message=_SWALLOWED_ERROR)
            if is_atomic and not outcome.is_success:
                transaction.set_rollback(True, db.alias())
        outcome.output = output.text()
        return outcome, error

    def record(self, outcome: Outcome) -> None:
        with transactions.write():
            finish.record(self.run.entry.pk, self.run.info.log_id, outcome)


def _savepoints() -> list[transactions.Savepoint]:
    used = connections.all(initialized_only=True)
    return [transactions.Savepoint(connection) for connection in used if connection.in_atomic_block]


def _release(savepoints: list[transactions.Savepoint]) -> bool:
    """Roll back each transaction that has been broken since. Says whether none was broken."""
    are_intact = True
    for savepoint in savepoints:
        try:
            with savepoint.connection.cursor() as cursor:
                cursor.execute("SELECT 1")
        except Error:
            are_intact = False
            savepoint.roll_back()
        savepoint.release()
    return are_intact


class _Tee:
    """Output also goes where it went before, so that a debugger inside the job still works."""

    def __init__(self, stream: TextIO, output: OutputBuffer) -> None:
        self._stream = stream
        self._output = output

    def write(self, text: str) -> int:
        self._output.add(text.encode(errors="replace"))
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _capturing() -> Iterator[OutputBuffer]:
    output = OutputBuffer()
    # By the settings, because test runners add handlers of their own.
    is_configured = bool((settings.LOGGING or {}).get("root"))
    with (
        LogCapture(output.add).attached(root_is_configured=is_configured),
        redirect_stdout(_Tee(sys.stdout, output)),
        redirect_stderr(_Tee(sys.stderr, output)),
    ):
        yield output
