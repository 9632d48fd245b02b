"""Writing notifications, in the transaction that causes them, and deciding which wait for a digest."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models.signals import post_save
from django.dispatch import receiver

from .. import clock, db, limits, registry
from ..lifecycle import batch_status, permissions, validation
from ..models import JobQueueBatch, JobQueueEntry, JobQueueNotification, JobQueueReport, tracking
from . import recipients, wording
from .masking import Masker

logger = logging.getLogger("django_jobqueue")

Kind = JobQueueNotification.Kind

_HOUR = timedelta(hours=1)
#: So many notifications about one entry go out at once within an hour.
AT_ONCE_PER_HOUR = 3


def post(
    kind: Kind,
    message: wording.Message,
    to: Sequence[recipients.Recipient],
    *,
    entry: JobQueueEntry | None = None,
    **columns: Any,
) -> None:
    """One row per recipient, in the caller's transaction; with nobody to tell, one for the admin."""
    now = clock.now()
    db.rows(JobQueueNotification).bulk_create(
        JobQueueNotification(
            kind=kind,
            entry_id=entry.pk if entry else None,
            user_id=recipient.user_id,
            recipient=recipient.label,
            destination=recipient.destination,
            subject=message.subject,
            body=message.body,
            object_name=registry.object_name(entry) if entry else "",
            created_at=clock.stored(now),
            deliver_at=clock.stored(_first_try(kind, entry, recipient.destination, now)),
            **columns,
        )
        for recipient in to or [recipients.Recipient()]
    )


def _first_try(kind: Kind, entry: JobQueueEntry | None, destination: str, now: datetime) -> datetime | None:
    if not destination:
        return None
    if entry is None or kind == Kind.REPORT:
        return now
    lately = db.rows(JobQueueNotification).filter(
        entry=entry.pk, destination=destination, created_at__gt=clock.stored(now - _HOUR)
    )
    kinds = list(lately.exclude(kind=Kind.REPORT).values_list("kind", flat=True)[:AT_ONCE_PER_HOUR])
    if len(kinds) < AT_ONCE_PER_HOUR or (kind not in kinds and not lately.filter(kind=kind).exists()):
        return now
    # On the hour, so that the repeats of all entries share one digest.
    return now.replace(minute=0, second=0, microsecond=0) + _HOUR


def mail_report(entry: JobQueueEntry, report: JobQueueReport) -> None:
    if not (addresses := validation.addresses(entry.email_to)):
        return
    # After a Run Once by someone else, the owner's addresses would get data read with that person's rights.
    if not permissions.is_run_for_owner(entry, report.user_id):
        logger.warning("The report is not mailed, because it was made with other rights than its owner's.")
        return
    to = list({r.destination: r for r in map(recipients.email, addresses)}.values())
    message = wording.report(entry, report)
    post(Kind.REPORT, message, to, entry=entry, log_entry_id=report.log_entry_id, report=report)


@receiver(post_save, sender=JobQueueEntry)
def notify_of_outcome(instance: JobQueueEntry, **kwargs: object) -> None:
    # Every claim and success passes here, so the row before is read without building `previous`.
    before = tracking.before_save(instance)
    if before is None:
        return
    is_alone = not instance.is_batch_member
    if is_alone and instance.is_final_failure():
        _notify(Kind.FINAL_FAILURE, instance)
    elif is_alone and before["failed_finally"] and not instance.failed_finally:
        _notify(Kind.RECOVERED, instance)
    elif instance.notify_on_success and instance.succeeded_at != before["succeeded_at"]:
        _notify(Kind.SUCCESS, instance)


def _notify(kind: Kind, entry: JobQueueEntry) -> None:
    run = entry.last_run
    to = recipients.owner(entry) if kind == Kind.SUCCESS else recipients.of_alert(entry)
    masker = Masker(run or entry)
    message = wording.outcome(kind, entry, run, masker)
    error = _masked_error(entry, masker) if kind == Kind.FINAL_FAILURE else ""
    post(kind, message, to, entry=entry, log_entry=run, error=error)


def _masked_error(entry: JobQueueEntry, masker: Masker) -> str:
    return limits.bounded(masker.text(entry.error_message), limits.ERROR_MESSAGE)


@receiver(batch_status.first_failure)
def notify_of_batch_failure(batch: JobQueueBatch, entry: JobQueueEntry, **kwargs: object) -> None:
    run = entry.last_run
    error = _masked_error(entry, Masker(run or entry))
    message = wording.batch_failure(batch, entry, run, error)
    to = recipients.of_batch_alert(batch, entry)
    post(Kind.FINAL_FAILURE, message, to, entry=entry, log_entry=run, error=error)


@receiver(batch_status.completed)
def notify_of_batch_end(batch: JobQueueBatch, counts: dict[str, int], **kwargs: object) -> None:
    if to := recipients.owner(batch):
        post(Kind.BATCH, wording.batch_summary(batch, counts), to)
