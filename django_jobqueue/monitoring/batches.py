"""What the console, the REST API and the command line tell of batches."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils.translation import gettext as _

from .. import db, limits
from ..lifecycle import permissions
from ..models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, Status
from ..models.choices import BatchStatus, Callback
from . import failures

VIEW = "django_jobqueue.view_jobqueuebatch"
#: How long a web request cancels waiting members itself. A dispatcher does the rest.
CANCEL_SECONDS = 3

#: The members behind each of a batch's counts.
COUNTED = {
    "waiting": Q(status__in=(Status.READY, Status.ON_HOLD, Status.ON_HOLD_INACTIVE)),
    "running": Q(status=Status.IN_PROCESS),
    "succeeded": Q(status=Status.FINISHED, cancelled=False, expired=False),
    "failed": Q(status=Status.ERROR),
    "cancelled": Q(status=Status.FINISHED, cancelled=True),
    "expired": Q(status=Status.FINISHED, cancelled=False, expired=True),
}


def summaries() -> QuerySet[JobQueueBatch]:
    """Without the stored callbacks, whose arguments may be large."""
    return db.rows(JobQueueBatch).defer("callbacks")


def readable_by(user: Any) -> QuerySet[JobQueueBatch]:
    return summaries() if permissions.has(user, VIEW) else summaries().filter(user=user.pk)


def with_status(batches: QuerySet[JobQueueBatch], statuses: list[str]) -> QuerySet[JobQueueBatch]:
    # Only `completed_at` has an index.
    indexed = Q(completed_at=None) if statuses == [BatchStatus.RUNNING] else Q()
    return batches.filter(indexed, status__in=statuses)


def ended(counts: Mapping[str, int]) -> int:
    return counts["total"] - counts["waiting"] - counts["running"]


def is_being_cancelled(batch: JobQueueBatch) -> bool:
    return batch.cancelled_at is not None and batch.loaded_status == BatchStatus.RUNNING


def status_in_words(batch: JobQueueBatch) -> str:
    return _("Being cancelled") if is_being_cancelled(batch) else str(batch.loaded_status.label)


def late_cancel_in_words(batch: JobQueueBatch) -> str:
    """Blank unless it was cancelled after it had succeeded."""
    if not (batch.cancelled_at and batch.loaded_status == BatchStatus.SUCCEEDED):
        return ""
    return _(
        "The batch had succeeded before the cancel, and keeps that status. None of its jobs can run again."
    )


def may_finish(entry: JobQueueEntry, last_run: JobQueueLogEntry | None) -> bool:
    """Of an entry with `cancel_requested`: whether its batch's cancel has left its run alone."""
    is_left_alone = last_run is not None and last_run.open_for is not None and not last_run.stop_requested
    return is_left_alone and entry.batch_id is not None


def available(batch: JobQueueBatch, counts: Mapping[str, int]) -> list[str]:
    """The names of its methods that are worth offering now."""
    fits = {"restart_failed": counts["failed"] > 0, "cancel": batch.loaded_status != BatchStatus.SUCCEEDED}
    return [] if batch.cancelled_at else [name for name in fits if fits[name]]


def failures_among(members: QuerySet[JobQueueEntry]) -> failures.Failures:
    # Only keys are sorted, and in an order that no index has, or the database might walk all entries.
    newest = members.filter(status=Status.ERROR).order_by(Coalesce("pk", "pk").desc())
    keys = list(newest.values_list("pk", flat=True)[: failures.SAMPLE + 1])
    return failures.of_entries(db.rows(JobQueueEntry).filter(pk__in=keys).order_by("-pk"))


def callbacks(batch: JobQueueBatch) -> QuerySet[JobQueueEntry]:
    """Those that have been enqueued."""
    # With every status named, the index leads past the members.
    found = db.rows(JobQueueEntry).filter(
        batch=batch.pk, status__in=Status.values, batch_callback__in=Callback.values
    )
    return found.defer(*limits.BULKY_ENTRY_FIELDS).order_by("created_at", "pk")
