"""Rules that must hold however a row is deleted, linked or connected to."""

from typing import Any

from django.conf import settings
from django.db.backends.signals import connection_created
from django.db.models import signals
from django.dispatch import receiver
from django.utils.translation import gettext as _

from ..exceptions import InvalidTransition
from . import database, prerequisites
from .entry import JobQueueEntry

SQLITE_WAIT_MILLISECONDS = 60_000


@receiver(signals.pre_delete, sender=JobQueueEntry)
def keep_running_entry(instance: JobQueueEntry, **kwargs: Any) -> None:
    # The lock keeps a claim from slipping in before the delete commits.
    list(database.locked_rows(JobQueueEntry).filter(pk=instance.pk).values_list("pk"))
    if instance.is_running:
        raise InvalidTransition(_("“%s” is running and cannot be deleted. Stop it first.") % instance)


@receiver(signals.pre_delete, sender=settings.AUTH_USER_MODEL)
def remember_owner(instance: Any, using: str, **kwargs: Any) -> None:
    """Fixtures and bulk writes can leave `owner_name` blank, which would read as the system."""
    if using == database.alias():
        unnamed = database.rows(JobQueueEntry).filter(user=instance.pk, owner_name="")
        unnamed.update(owner_name=str(instance.get_username() or instance.pk)[:255])


@receiver(signals.m2m_changed, sender=JobQueueEntry.run_after.through)
def refuse_circles(instance: JobQueueEntry, action: str, reverse: bool, pk_set: Any, **kwargs: Any) -> None:
    if action == "pre_add":
        for other in pk_set:
            prerequisites.refuse_circle(*((other, instance.pk) if reverse else (instance.pk, other)))
    elif action in ("post_remove", "post_clear"):
        database.wake_dispatchers()


@receiver(connection_created)
def share_sqlite(connection: Any, **kwargs: Any) -> None:
    """Defaults under which a site and its workers can write to one SQLite file.

    A deferred transaction that reads and then writes fails at once if a worker wrote in between.
    """
    if connection.vendor == "sqlite" and connection.alias == database.alias():
        options = connection.settings_dict["OPTIONS"]
        if "transaction_mode" not in options:
            connection.transaction_mode = "IMMEDIATE"
        if "timeout" not in options:
            connection.connection.execute(f"PRAGMA busy_timeout = {SQLITE_WAIT_MILLISECONDS}")
