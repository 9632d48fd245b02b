"""Rules that must hold however a row is loaded, deleted, linked or connected to."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db.backends.signals import connection_created
from django.db.models import signals
from django.dispatch import receiver
from django.utils.translation import gettext as _

from .. import clock, db
from ..db import sqlite_reads
from ..exceptions import InvalidTransition
from ..models.choices import Status
from ..models.entry import JobQueueEntry
from . import planning, prerequisites

SQLITE_WAIT_MILLISECONDS = 60_000


@receiver(signals.pre_delete, sender=JobQueueEntry)
def keep_running_entry(instance: JobQueueEntry, **kwargs: Any) -> None:
    # The lock keeps a claim from slipping in before the delete commits.
    list(db.locked_rows(JobQueueEntry).filter(pk=instance.pk).values_list("pk"))
    if instance.is_running:
        raise InvalidTransition(_("“%s” is running and cannot be deleted. Stop it first.") % instance)


@receiver(signals.pre_delete, sender=settings.AUTH_USER_MODEL)
def remember_owner(instance: Any, using: str, **kwargs: Any) -> None:
    """Fixtures and bulk writes can leave `owner_name` blank, which would read as the system."""
    if using == db.alias():
        unnamed = db.rows(JobQueueEntry).filter(user=instance.pk, owner_name="")
        unnamed.update(owner_name=str(instance.get_username() or instance.pk)[:255])


@receiver(signals.pre_save, sender=JobQueueEntry)
def complete_fixture(instance: JobQueueEntry, raw: bool, **kwargs: Any) -> None:
    """A fixture that a person wrote lacks what the queue keeps for itself. A dumped one is left alone."""
    if not raw or instance.scheduled_for is not None:
        return
    instance.not_before = instance.not_before or instance.earliest_start
    if instance.status in (Status.READY, Status.ON_HOLD_INACTIVE):
        now = clock.now()
        if instance.earliest_start is None:
            try:
                schedule = planning.usable_schedule(instance)
            except ObjectDoesNotExist:  # its calendar comes later in the file
                schedule = None
            first = schedule.first(now) if schedule else None
            instance.earliest_start = clock.stored_start(first.at if first else now)
        instance.scheduled_for = instance.earliest_start


@receiver(signals.m2m_changed, sender=JobQueueEntry.run_after.through)
def refuse_circles(instance: JobQueueEntry, action: str, reverse: bool, pk_set: Any, **kwargs: Any) -> None:
    if action == "pre_add" and pk_set:
        prerequisites.take_turn_to_link()
        for other in pk_set:
            prerequisites.refuse_circle(*((other, instance.pk) if reverse else (instance.pk, other)))
    elif action in ("post_remove", "post_clear"):
        db.wake_dispatchers()


@receiver(connection_created)
def share_sqlite(connection: Any, **kwargs: Any) -> None:
    """Defaults under which a site and its workers can write to one SQLite file.

    A deferred transaction that reads and then writes fails at once if a worker wrote in between.
    """
    if connection.vendor == "sqlite" and connection.alias == db.alias():
        sqlite_reads.spool_iterators(connection)
        options = connection.settings_dict["OPTIONS"]
        if "transaction_mode" not in options:
            connection.transaction_mode = "IMMEDIATE"
        if "timeout" not in options:
            connection.connection.execute(f"PRAGMA busy_timeout = {SQLITE_WAIT_MILLISECONDS}")
