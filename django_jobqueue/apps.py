import warnings

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

if not hasattr(settings, "Q_CLUSTER"):
    # django-q2 warns on import about its own retries and timeouts, which the queue does not use.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Retry and timeout are misconfigured")
        import django_q.conf  # noqa: F401


class JobQueueConfig(AppConfig):
    name = "django_jobqueue"
    verbose_name = _("Job Queue")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks, notifications, tasks  # noqa: F401
        from .declarations import hooks
        from .lifecycle import model_receivers  # noqa: F401
        from .reports.checks import check_report_storage  # noqa: F401

        post_migrate.connect(hooks.after_migrate, sender=self)
        tasks.discover()
        autodiscover_modules("jobs")
