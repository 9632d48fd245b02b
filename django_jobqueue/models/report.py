from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from .. import clock
from .base import QueueModel
from .report_storage import ReportStorage


class JobQueueReport(QueueModel):
    """A file in the Report Inbox. Only its owner and superusers may read it."""

    log_entry = models.OneToOneField(
        "django_jobqueue.JobQueueLogEntry",
        models.SET_NULL,
        verbose_name=_("Job Queue Log Entry"),
        null=True,
        blank=True,
        related_name="report",
        db_constraint=False,
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("User ID"),
        null=True,
        blank=True,
        related_name="+",
    )
    description = models.CharField(_("Description"), max_length=250)
    file = models.FileField(_("File"), storage=ReportStorage(), max_length=400)
    file_name = models.CharField(_("File Name"), max_length=255)
    content_type = models.CharField(_("Content Type"), max_length=255)
    size = models.PositiveBigIntegerField(_("Size"))
    created_at = models.DateTimeField(_("Created"), default=clock.stored_now, db_index=True)
    read_at = models.DateTimeField(_("Read"), null=True, blank=True)

    class Meta:
        verbose_name = _("Report")
        verbose_name_plural = _("Report Inbox")
        default_permissions = ()

    def __str__(self) -> str:
        return self.description


def scratch_prefix(entry_id: UUID | None) -> str:
    """Names a run's temporary directory, so that it can be found after the job was killed."""
    return f"jobqueue-report-{entry_id}-"
