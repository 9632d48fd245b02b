import logging
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.dispatch import receiver
from django.utils.translation import gettext_lazy as _

from .. import clock, db
from .notification import JobQueueNotification
from .report_storage import ReportStorage

logger = logging.getLogger("django_jobqueue")


class JobQueueReport(models.Model):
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


def scratch_prefix(entry_id: Any) -> str:
    """Names a run's temporary directory, so that it can be found after the job was killed."""
    return f"jobqueue-report-{entry_id}-"


def discard_report_of(log_entry: Any) -> None:
    """For the transaction that closes a report's run as failed: its row, mails and files go."""
    mails = db.rows(JobQueueNotification).filter(log_entry=log_entry.pk)
    mails.filter(kind=JobQueueNotification.Kind.REPORT).delete()
    db.rows(JobQueueReport).filter(log_entry=log_entry.pk).delete()
    for directory in Path(tempfile.gettempdir()).glob(f"{scratch_prefix(log_entry.entry_id)}*"):
        shutil.rmtree(directory, ignore_errors=True)


@receiver(models.signals.post_delete, sender=JobQueueReport)
def delete_file_with_row(instance: JobQueueReport, using: str, **kwargs: Any) -> None:
    if instance.file:
        transaction.on_commit(partial(_delete_file, str(instance.file.name)), using)


def _delete_file(name: str) -> None:
    try:
        ReportStorage().delete(name)
    except Exception:
        logger.exception("The report file %s could not be deleted.", name)
