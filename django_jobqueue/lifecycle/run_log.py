"""Telling the project's logs and error tracker how runs ended."""

import logging
from contextlib import suppress
from functools import partial

from .. import clock, limits, tracing
from ..models import JobQueueEntry, Status, tracking
from .finish import Outcome, next_attempt

logger = logging.getLogger("django_jobqueue")
runs_logger = logging.getLogger("django_jobqueue.runs")


def logs_ends() -> bool:
    return runs_logger.isEnabledFor(logging.INFO)


def log_end(entry: JobQueueEntry, attempt: int, outcome: Outcome) -> None:
    if logs_ends():
        runs_logger.info(
            "Job %r (%s %s) ended on attempt %d: %s",
            entry.description,
            entry.object_type,
            entry.object_id,
            attempt,
            str(outcome.cause) or ("success" if outcome.is_success else "snoozed"),
            extra=_fields(entry, attempt, outcome),
        )


def log_failure(
    entry: JobQueueEntry, attempt: int, outcome: Outcome, error: BaseException | None = None
) -> None:
    """`entry` is as it was while it ran."""
    message = limits.bounded(outcome.message, limits.ERROR_MESSAGE)
    is_final = partial(_is_final, entry, attempt, outcome)
    with tracing.failure_reported(entry, attempt, outcome.cause, message, error, is_final=is_final):
        logger.error(
            "Job %r (%s %s) failed on attempt %d (%s): %s",
            entry.description,
            entry.object_type,
            entry.object_id,
            attempt,
            str(outcome.cause),
            message,
            exc_info=error,
            extra=_fields(entry, attempt, outcome),
        )


def log_failure_and_end(entry: JobQueueEntry, attempt: int, outcome: Outcome) -> None:
    """For a run that no worker supervised to its end: one that was refused or lost."""
    log_failure(entry, attempt, outcome)
    log_end(entry, attempt, outcome)


def _fields(entry: JobQueueEntry, attempt: int, outcome: Outcome) -> dict[str, object]:
    return tracing.log_fields(entry, attempt) | {"jobqueue_cause": str(outcome.cause)}


def _is_final(entry: JobQueueEntry, attempt: int, outcome: Outcome) -> bool:
    """Foreseen, because the job process reports its failure before the worker records it."""
    if entry.status != Status.IN_PROCESS:  # Run Once spends no attempt
        return False
    failed = tracking.draft(entry)
    failed.attempts = attempt
    # Reading a calendar can fail, and that must not hide the run's own failure.
    with suppress(Exception):
        return next_attempt(failed, outcome, clock.now()) is None
    return False
