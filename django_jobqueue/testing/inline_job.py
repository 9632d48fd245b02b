"""One claimed run, carried out in the test's own process."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.core.exceptions import SynchronousOnlyOperation
from django.db import transaction
from django.utils import timezone, translation

from .. import db, registry
from ..exceptions import StopRequested
from ..job import Progress
from ..lifecycle import finish
from ..lifecycle.claim import Run
from ..lifecycle.finish import Outcome
from ..models import Cause, JobQueueLogEntry
from ..runtime.job import call
from ..runtime.job.output import OutputBuffer
from . import transactions

_SWALLOWED_ERROR = (
    "The job caught a database error, which broke the test's transaction, so its writes were rolled back. "
    "Put transaction.atomic() around the statement that may fail."
)


def run(claimed: Run) -> None:
    supervision, output = _Supervision(claimed.info.log_id), OutputBuffer()
    with transactions.running_commit_callbacks():
        with _capturing(output), timezone.override(None), translation.override(settings.LANGUAGE_CODE):
            outcome, error = _perform(claimed, supervision)
        outcome.output, outcome.progress = output.text(), supervision.progress
        if outcome.cause in (Cause.EXCEPTION, Cause.REFUSED):
            finish.log_failure(claimed.entry, claimed.info.attempt, outcome, error)
        with db.write_transaction():
            finish.record(claimed.entry.pk, claimed.info.log_id, outcome)
    # Ctrl-C, pytest.fail() and the like are meant for the test runner.
    if error is not None and not isinstance(error, Exception | SystemExit | StopRequested):
        raise error


def _perform(claimed: Run, supervision: _Supervision) -> tuple[Outcome, BaseException | None]:
    obj = registry.find(claimed.entry.object_type, claimed.entry.object_id)
    with ExitStack() as stack:
        if atomic := obj is not None and obj.atomic:
            assert obj is not None
            # `perform` would record the success itself, and only log what the receivers raise.
            registry.register(replace(obj, atomic=False))
            stack.callback(registry.register, obj)
            stack.enter_context(db.write_transaction())
        savepoints = transactions.Savepoints()
        outcome, error = call.perform(claimed.entry._snapshot(), claimed.info, supervision)
        if not savepoints.release() and not outcome.cause:
            outcome = Outcome(cause=Cause.EXCEPTION, message=_SWALLOWED_ERROR)
        if atomic and outcome.cause:
            transaction.set_rollback(True, db.alias())
    return outcome, error


class _Supervision:
    def __init__(self, log_id: int) -> None:
        self._log_id = log_id
        self.progress: Progress | None = None

    def report(self, progress: Progress) -> None:
        self.progress = progress

    def stop_requested(self) -> bool:
        try:
            return db.rows(JobQueueLogEntry).filter(pk=self._log_id, stop_requested=True).exists()
        except SynchronousOnlyOperation:  # asked by an async job
            return False


class _Tee:
    """Output also goes where it went before, so that a debugger inside the job still works."""

    def __init__(self, stream: Any, output: OutputBuffer) -> None:
        self._stream, self._output = stream, output

    def write(self, text: str) -> Any:
        self._output.add(text.encode(errors="replace"))
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _LogCapture(logging.Handler):
    def __init__(self, output: OutputBuffer) -> None:
        super().__init__()
        self._output = output
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._output.add(f"{self.format(record)}\n".encode(errors="replace"))
        except Exception:
            self.handleError(record)


@contextmanager
def _capturing(output: OutputBuffer) -> Iterator[None]:
    root, handler = logging.getLogger(), _LogCapture(output)
    named = [each for each in root.manager.loggerDict.values() if isinstance(each, logging.Logger)]
    with ExitStack() as stack:
        # As in a job process: a project that leaves logging alone gets its INFO lines.
        if root.level == logging.WARNING and not (settings.LOGGING or {}).get("root"):
            root.setLevel(logging.INFO)
            stack.callback(root.setLevel, logging.WARNING)
        for each in (root, *(each for each in named if not each.propagate)):
            each.addHandler(handler)
            stack.callback(each.removeHandler, handler)
        stack.enter_context(redirect_stdout(_Tee(sys.stdout, output)))
        stack.enter_context(redirect_stderr(_Tee(sys.stderr, output)))
        yield
