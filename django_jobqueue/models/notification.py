from datetime import datetime

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from .. import clock
from .base import QueueModel
from .columns import when_set


class JobQueueNotification(QueueModel):
    """One message to one recipient. The table is the inbox in the admin and the outbox for delivery."""

    class Kind(models.TextChoices):
        FINAL_FAILURE = "final_failure", _("Final failure")
        RECOVERED = "recovered", _("Recovered")
        SUCCESS = "success", _("Success")
        LATE = "late", _("Late")
        BACKLOG = "backlog", _("Backlog")
        REPORT = "report", _("Report")
        BATCH = "batch", _("Batch summary")

    kind = models.CharField(_("Kind"), max_length=16, choices=Kind)
    # No foreign key constraints: checking one would wait for a job's locks on the other row.
    entry = models.ForeignKey(
        "django_jobqueue.JobQueueEntry",
        models.SET_NULL,
        verbose_name=_("Job Queue Entry"),
        null=True,
        blank=True,
        related_name="notifications",
        db_index=False,
        db_constraint=False,
    )
    log_entry = models.ForeignKey(
        "django_jobqueue.JobQueueLogEntry",
        models.SET_NULL,
        verbose_name=_("Job Queue Log Entry"),
        null=True,
        blank=True,
        related_name="notifications",
        db_constraint=False,
    )
    #: The attachment.
    report = models.ForeignKey(
        "django_jobqueue.JobQueueReport",
        models.SET_NULL,
        verbose_name=_("Report"),
        null=True,
        blank=True,
        related_name="notifications",
        db_constraint=False,
    )
    #: The owner that it is for. Empty for the settings' recipients, and for `email_to` until it is refused.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("User ID"),
        null=True,
        blank=True,
        related_name="+",
        db_constraint=False,
    )
    #: Where it is sent, fit to show; blank if it only appears in the admin.
    recipient = models.CharField(_("Recipient"), max_length=320, blank=True)
    #: The recipient, for the outbox: `email:` and an address, or `url:` and a keyed digest of the URL.
    destination = models.CharField(max_length=330, blank=True, editable=False)
    #: Of a late start: the occurrence. Of a backlog: the due time up to which it speaks for all entries.
    late_for = models.DateTimeField(null=True, blank=True, editable=False)
    subject = models.CharField(_("Subject"), max_length=300)
    body = models.TextField(_("Message"))
    #: What a digest groups by; the error is masked. Both are NULL in the rows of release 1.
    object_name = models.TextField(null=True, blank=True, editable=False)  # noqa: DJ001
    error = models.TextField(null=True, blank=True, editable=False)  # noqa: DJ001
    created_at = models.DateTimeField(_("Created"), default=clock.stored_now, db_index=True)
    read_at = models.DateTimeField(_("Read"), null=True, blank=True)
    #: The next try; empty once nothing is left to send.
    deliver_at = models.DateTimeField(_("Next Delivery"), null=True, blank=True)
    delivered_at = models.DateTimeField(_("Delivered"), null=True, blank=True)
    delivery_attempts = models.PositiveIntegerField(_("Delivery Attempts"), default=0)
    #: The last failure; once delivered, why something was left out.
    delivery_error = models.TextField(_("Delivery Error"), blank=True)
    #: Set while a process is sending it. `deliver_at` is then the end of that claim.
    claim = models.UUIDField(null=True, blank=True, editable=False)
    #: Set when its digest was refused and halved. It then goes out only with the rows of the same part.
    part = models.UUIDField(null=True, blank=True, editable=False)
    #: True once this very alert, or this report's mail or file, has been refused.
    refused = models.BooleanField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name = _("Job Queue Notification")
        verbose_name_plural = _("Job Queue Notifications")
        default_permissions = ["view"]
        indexes = [
            when_set("deliver_at", "jobqueue_notification_outbox"),
            when_set("delivered_at", "jobqueue_notification_sent"),
            models.Index(name="jobqueue_notification_kind", fields=["kind", "created_at"]),
            models.Index(name="jobqueue_notification_recent", fields=["entry", "created_at"]),
        ]

    def __str__(self) -> str:
        return self.subject

    @property
    def digest_at(self) -> datetime | None:
        """Until when it waits for a digest, if it does."""
        if self.deliver_at is None or self.claim or self.delivery_error:
            return None
        is_put_off = clock.aware(self.deliver_at) > max(clock.aware(self.created_at), clock.now())
        return self.deliver_at if is_put_off else None
