"""The operator's console. Django's admin finds it by itself; `register` puts it on another site."""

from django.apps import apps
from django.conf import settings
from django.contrib import admin

from .. import models
from .calendars import JobQueueCalendarAdmin
from .categories import JobQueueCategoryAdmin
from .entries.model_admin import JobQueueEntryAdmin
from .inbox import JobQueueNotificationAdmin, JobQueueReportAdmin
from .log import JobQueueLogEntryAdmin

__all__ = [
    "JobQueueCalendarAdmin",
    "JobQueueCategoryAdmin",
    "JobQueueEntryAdmin",
    "JobQueueLogEntryAdmin",
    "JobQueueNotificationAdmin",
    "JobQueueReportAdmin",
    "register",
]


def register(site: admin.AdminSite) -> None:
    """Add the console's pages to `site`. A model that is already registered there keeps its own admin."""
    for model, model_admin in (
        (models.JobQueueEntry, JobQueueEntryAdmin),
        (models.JobQueueLogEntry, JobQueueLogEntryAdmin),
        (models.JobQueueCategory, JobQueueCategoryAdmin),
        (models.JobQueueCalendar, JobQueueCalendarAdmin),
        (models.JobQueueNotification, JobQueueNotificationAdmin),
        (models.JobQueueReport, JobQueueReportAdmin),
    ):
        if not site.is_registered(model):
            site.register(model, model_admin)


def _hide_django_q(site: admin.AdminSite) -> None:
    """Its Schedule page would run any dotted path, around the registry."""
    # Imported here, so that a later autodiscovery finds nothing left to register.
    import django_q.admin  # noqa: F401

    for model in apps.get_app_config("django_q").get_models():
        if site.is_registered(model):
            site.unregister(model)


if apps.is_installed("django.contrib.admin"):
    register(admin.site)
    if apps.is_installed("django_q") and not hasattr(settings, "Q_CLUSTER"):
        _hide_django_q(admin.site)
