"""Writing a run's outcome, whatever stands in the way."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import replace

from django.db import Error

from ... import db
from ...db import run_notes
from ...lifecycle import finish
from ...lifecycle.claim import Run
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry, JobQueueLogEntry, LogStatus
from .. import connections

logger = logging.getLogger("django_jobqueue")

#: The job process has logged the failures that it saw itself, and a stop is no failure.
_NOT_FOR_THE_WORKER_TO_LOG = ("", Cause.EXCEPTION, Cause.REFUSED, Cause.STOPPED)


def record(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    """Write the outcome, however long the database is away. `None` if the run was already closed."""
    try:
        entry = _write_whole_or_plain(run, outcome)
    except BaseException:
        disown(run)
        raise
    if entry and outcome.cause not in _NOT_FOR_THE_WORKER_TO_LOG and not outcome.requeue:
        finish.log_failure(run.entry, run.info.attempt, outcome)
    return entry


def disown(run: Run) -> None:
    """Leave a run whose job is over to recovery, which spares those of a living worker on SQLite."""
    with suppress(Error):
        db.rows(JobQueueLogEntry).filter(pk=run.info.log_id, open_for__isnull=False).update(holder="")


def _write_whole_or_plain(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    def write(outcome: Outcome) -> JobQueueEntry | None:
        return connections.retry_while_unavailable(
            lambda: connections.transact(lambda: _finish(run, outcome)), "record an outcome"
        )

    try:
        return write(outcome)
    except Exception:
        logger.exception("The outcome of %r could not be stored whole.", run.entry.description)
    message = outcome.message.encode("ascii", "backslashreplace").decode()
    note = "The output, call stack and result could not be stored."
    return write(replace(outcome, message=message, call_stack="", output=note, result=None, progress=None))


def _finish(run: Run, outcome: Outcome) -> JobQueueEntry | None:
    entry = finish.record(run.entry.pk, run.info.log_id, outcome)
    if entry is None:
        # An atomic job recorded its own success, but only the worker has its output.
        own = db.rows(JobQueueLogEntry).filter(pk=run.info.log_id, status=LogStatus.SUCCESS)
        if own.update(**finish.trace_columns(outcome.output or "", outcome.progress)):
            outcome.cause = outcome.message = ""
        run_notes.discard(run.info.log_id)
    return entry
