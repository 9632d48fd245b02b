"""The operator's console. Django's admin finds it by itself; `register` puts it on another site."""

from django.apps import apps
from django.contrib import admin

from .. import models
from ..runtime.cluster import host
from .batches.model_admin import JobQueueBatchAdmin
from .entries.model_admin import JobQueueEntryAdmin
from .inbox import JobQueueNotificationAdmin, JobQueueReportAdmin
from .log import JobQueueLogEntryAdmin
from .record_jobs import RecordJobsMixin
from .set_up import JobQueueCalendarAdmin, JobQueueCategoryAdmin

__all__ = [
    "JobQueueBatchAdmin",
    "JobQueueCalendarAdmin",
    "JobQueueCategoryAdmin",
    "JobQueueEntryAdmin",
    "JobQueueLogEntryAdmin",
    "JobQueueNotificationAdmin",
    "JobQueueReportAdmin",
    "RecordJobsMixin",
    "register",
]


def register(site: admin.AdminSite) -> None:
    """Add the console's pages to `site`. A model that is already registered there keeps its own admin."""
    for model, model_admin in (
        (models.JobQueueEntry, JobQueueEntryAdmin),
        (models.JobQueueBatch, JobQueueBatchAdmin),
        (models.JobQueueLogEntry, JobQueueLogEntryAdmin),
        (models.JobQueueCategory, JobQueueCategoryAdmin),
        (models.JobQueueCalendar, JobQueueCalendarAdmin),
        (models.JobQueueNotification, JobQueueNotificationAdmin),
        (models.JobQueueReport, JobQueueReportAdmin),
    ):
        if not site.is_registered(model):
            site.register(model, model_admin)


if apps.is_installed("django.contrib.admin"):
    register(admin.site)
    host.hide_admin_pages(admin.site)
