"""Keeping django-q2 out of sight in a project that has it only for the queue. Loads before the models."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from django.apps import apps
from django.conf import settings

if TYPE_CHECKING:
    from django.contrib.admin import AdminSite


def is_used_by_project() -> bool:
    return hasattr(settings, "Q_CLUSTER")


def import_quietly() -> None:
    """django-q2 warns on import about its own retries and timeouts, which the queue does not use."""
    if not is_used_by_project():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Retry and timeout are misconfigured")
            import django_q.conf  # noqa: F401


def hide_admin_pages(site: AdminSite) -> None:
    """django-q2's Schedule page would run any dotted path, around the registry."""
    if is_used_by_project() or not apps.is_installed("django_q"):
        return
    # Imported here, so that a later autodiscovery finds nothing left to register.
    import django_q.admin  # noqa: F401

    for model in apps.get_app_config("django_q").get_models():
        if site.is_registered(model):
            site.unregister(model)
