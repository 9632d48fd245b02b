from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

from .runtime.cluster import host

host.import_quietly()


class JobQueueConfig(AppConfig):
    name = "django_jobqueue"
    verbose_name = _("Job Queue")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks, notifications, tasks  # noqa: F401
        from .declarations import hooks
        from .lifecycle import deleting, model_receivers  # noqa: F401

        post_migrate.connect(hooks.after_migrate, sender=self)
        tasks.discover()
        autodiscover_modules("jobs")
