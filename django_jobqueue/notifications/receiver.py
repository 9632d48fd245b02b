"""Outcomes become notifications, in the transaction that records them."""

from typing import Any

from django.db.models.signals import post_save
from django.dispatch import receiver

from ..models import JobQueueEntry, JobQueueNotification, tracking
from . import outbox, recipients, wording

Kind = JobQueueNotification.Kind


@receiver(post_save, sender=JobQueueEntry)
def notify_of_outcome(instance: JobQueueEntry, **kwargs: Any) -> None:
    # Every claim and success passes here, so the row before is read without building `previous`.
    before = tracking.before_save(instance)
    if before is None:
        return
    if instance.is_final_failure():
        _notify(Kind.FINAL_FAILURE, instance)
    elif before["failed_finally"] and not instance.failed_finally:
        _notify(Kind.RECOVERED, instance)
    elif instance.notify_on_success and instance.succeeded_at != before["succeeded_at"]:
        _notify(Kind.SUCCESS, instance)


def _notify(kind: Kind, entry: JobQueueEntry) -> None:
    run = entry.last_run
    to = recipients.owner(entry) if kind == Kind.SUCCESS else recipients.of_alert(entry)
    outbox.post(kind, wording.outcome(kind, entry, run), to, entry=entry, log_entry=run)
