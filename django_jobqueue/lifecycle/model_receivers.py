"""Rules that must hold however a row is loaded, deleted, linked or connected to."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.apps import apps
from django.contrib.auth import get_user_model
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ObjectDoesNotExist
from django.db import models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models import signals
from django.dispatch import Signal, receiver
from django.utils.translation import gettext as _

from .. import clock, db
from ..exceptions import InvalidTransition
from ..models import JobQueueReport
from ..models.choices import UNFINISHED, WAITING
from ..models.entry import JobQueueEntry
from ..models.report_storage import ReportStorage
from . import batch_status, blocking, edit, permissions, planning, prerequisites

logger = logging.getLogger("django_jobqueue")

Function = TypeVar("Function", bound=Callable[..., None])

_FROM_FIXTURE = "_jobqueue_from_fixture"
_LEAVES_BATCH = "_jobqueue_leaves_batch"


def receiver_with_proxies(signal: Signal, model: type[models.Model]) -> Callable[[Function], Function]:
    """Like `receiver`, but also for the model's proxies, which Django names as senders of their own.

    Connecting without a sender would turn off fast deletes for all of the project's models.
    """

    def decorate(function: Function) -> Function:
        def connect(sender: type[models.Model], **kwargs: object) -> None:
            if sender._meta.concrete_model is model._meta.concrete_model:
                signal.connect(function, sender)

        for each in apps.get_models():
            connect(each)
        signals.class_prepared.connect(connect, weak=False)
        return function

    return decorate


@receiver_with_proxies(signals.pre_delete, JobQueueEntry)
def keep_running_entry(instance: JobQueueEntry, **kwargs: object) -> None:
    # The lock keeps a claim from slipping in before the delete commits.
    locked = db.locked_rows(JobQueueEntry).filter(pk=instance.pk)
    row = locked.values(
        "blocks_others", "batch_id", "batch_callback", "status", "cancelled", "expired"
    ).first()
    if instance.is_running:
        raise InvalidTransition(_("“%s” is running and cannot be deleted. Stop it first.") % instance)
    if row and row["blocks_others"]:
        blocking.free_all_behind(instance.pk)
    if row and row["batch_id"] and not row["batch_callback"]:
        batch_id = row["batch_id"]
        if row["status"] in UNFINISHED:
            vars(instance)[_LEAVES_BATCH] = batch_id
        batch_status.count_deleted(
            batch_id, row["status"], cancelled=row["cancelled"], expired=row["expired"]
        )


@receiver_with_proxies(signals.post_delete, JobQueueEntry)
def settle_batch(instance: JobQueueEntry, **kwargs: object) -> None:
    # The transaction is Django's, at the project's isolation level.
    if (batch_id := vars(instance).pop(_LEAVES_BATCH, None)) and not db.backend().has_other_isolation():
        batch_status.settle_in_passing(batch_id)


@receiver_with_proxies(signals.pre_delete, get_user_model())
def remember_owner(instance: AbstractBaseUser, using: str, **kwargs: object) -> None:
    """`owner_name` may be an earlier name or, after a fixture, blank: that would read as the system."""
    if using == db.alias():
        name = permissions.name_of(instance)
        db.rows(JobQueueEntry).filter(user=instance.pk).exclude(owner_name=name).update(owner_name=name)


@receiver_with_proxies(signals.pre_save, JobQueueEntry)
def complete_fixture(instance: JobQueueEntry, raw: bool, **kwargs: object) -> None:
    """A fixture that a person wrote lacks what the queue keeps for itself. A dumped one is left alone."""
    vars(instance)[_FROM_FIXTURE] = raw
    if not raw or instance.scheduled_for is not None:
        return
    instance.not_before = instance.not_before or instance.earliest_start
    if instance.status in WAITING:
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
def follow_links(
    instance: JobQueueEntry,
    action: str,
    reverse: bool,
    pk_set: set[UUID] | None,
    using: str,
    **kwargs: object,
) -> None:
    if action in ("post_remove", "post_clear"):
        db.wake_dispatchers()
    if action.startswith("post_") or using != db.alias():
        return
    if action == "pre_add":
        links = [(other, instance.pk) if reverse else (instance.pk, other) for other in pk_set or ()]
        prerequisites.refuse_circles(links)
    else:
        links = prerequisites.links_of(instance.pk, pk_set, reverse=reverse)
    blocking.follow_links({waiting for waiting, _needed in links})
    # `loaddata` sets the links after the row, whose revision already counts them.
    if not vars(instance).get(_FROM_FIXTURE):
        edit.note_changed_links(instance, {waiting for waiting, _needed in links})


@receiver(connection_created)
def configure_connection(connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    backend = db.backend(connection)
    # In this order, so that other databases' connections cause no call of the project's routers.
    if backend.has_one_writer and connection.alias == db.alias():
        backend.configure_for_queue()
    if backend.silence_limit:
        backend.watch_for_stalls()


@receiver_with_proxies(signals.post_delete, JobQueueReport)
def delete_file_with_row(instance: JobQueueReport, using: str, **kwargs: object) -> None:
    if instance.file:
        transaction.on_commit(partial(_delete_file, str(instance.file.name)), using)


def _delete_file(name: str) -> None:
    try:
        ReportStorage().delete(name)
    except Exception:
        logger.exception("The report file %s could not be deleted.", name)
