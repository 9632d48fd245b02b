from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import models
from django.db.models import Count
from django.db.models.query_utils import DeferredAttribute
from django.utils.translation import gettext_lazy as _

from .. import clock, db
from ..conf import Actor
from ..registry import PreparedCall
from .base import QueueModel, alters_data
from .choices import BatchStatus, Status
from .columns import DeepJSONField, time_ordered_id
from .entry import EntryQuerySet, JobQueueEntry

if TYPE_CHECKING:
    from ..lifecycle.bulk import BulkResult

COUNT_LABELS = {
    "total": _("Total"),
    "waiting": _("Waiting"),
    "running": _("Running"),
    "succeeded": _("Succeeded"),
    "failed": _("Failed"),
    "cancelled": _("Cancelled"),
    "expired": _("Expired"),
}


class _ReadEachTime(DeferredAttribute):
    def __get__(self, instance: Any, cls: Any = None) -> Any:
        if instance is not None and not instance._state.adding:
            row = db.rows(JobQueueBatch).filter(pk=instance.pk)
            vars(instance).update(row.values("status", "completed_at", "cancelled_at").first() or {})
        return super().__get__(instance, cls)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.field.attname] = value


class _StatusField(models.CharField):  # type: ignore[type-arg]
    """Asks the database each time, so that it agrees with `counts()` on an instance of any age."""

    descriptor_class = _ReadEachTime

    def deconstruct(self) -> Any:
        name, _path, args, kwargs = super().deconstruct()
        return name, "django.db.models.CharField", args, kwargs


class JobQueueBatch(QueueModel):
    """One-offs that are watched, restarted and cancelled together. `enqueue_batch` makes one.

    Its row changes when it stops running, not when a member does. Counts come from the members.
    """

    id = models.UUIDField(_("ID"), primary_key=True, default=time_ordered_id, editable=False)
    description = models.CharField(_("Description"), max_length=250, blank=True)
    # No constraint: release 1 deletes users without knowing of this table.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("User ID"),
        null=True,
        blank=True,
        related_name="+",
        db_constraint=False,
        editable=False,
    )
    #: Outlives the user, so that a deleted owner never turns into the system.
    owner_name = models.CharField(_("Owner"), max_length=255, blank=True, editable=False)
    status = _StatusField(_("Status"), max_length=10, choices=BatchStatus, default="running", editable=False)
    created_at = models.DateTimeField(_("Created"), default=clock.stored_now, editable=False)
    #: Empty exactly while it is running.
    completed_at = models.DateTimeField(_("Completed"), null=True, blank=True, editable=False)
    cancelled_at = models.DateTimeField(_("Cancelled"), null=True, blank=True, editable=False)
    cancelled_by = models.CharField(_("Cancelled By"), max_length=255, blank=True, editable=False)

    #: The entries to enqueue, by `Callback`. `on_success` is removed once it has been.
    callbacks = DeepJSONField(default=dict, blank=True, editable=False)
    has_alerted = models.BooleanField(default=False, editable=False)
    deleted_succeeded = models.BigIntegerField(default=0, editable=False)
    deleted_others = models.BigIntegerField(default=0, editable=False)
    #: Its counts, if it stopped with members that wait for a prerequisite. These may yet run.
    counts_when_blocked = DeepJSONField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name = _("Job Queue Batch")
        verbose_name_plural = _("Job Queue Batches")
        default_permissions = ["view"]
        indexes = [
            models.Index(name="jobqueue_batch_completed", fields=["completed_at"]),
            models.Index(name="jobqueue_batch_created", fields=["created_at"]),
        ]

    def __str__(self) -> str:
        return self.description or str(self.pk)

    def save(self, **kwargs: Any) -> None:
        """Of a stored batch, only the description. The rest is the queue's, and may have changed since."""
        super().save(**kwargs if self._state.adding else kwargs | {"update_fields": ["description"]})

    @property
    def loaded_status(self) -> BatchStatus:
        """`status` as it was last read, for a list."""
        return BatchStatus(vars(self)["status"])

    @property
    def owner_label(self) -> str:
        """The owner's present name, or the last one known. Blank is the system."""
        with suppress(ObjectDoesNotExist):
            if self.user:
                return str(self.user.get_username())
        return self.owner_name

    @property
    def entries(self) -> EntryQuerySet:
        """The members, without the callbacks."""
        return JobQueueEntry.objects.members_of(self.pk)

    def counts(self) -> dict[str, int]:
        """Each member counts in `total` and in one of the others."""
        return counts_of([self])[self.pk]

    @alters_data
    def add(self, calls: Iterable[PreparedCall]) -> None:
        """More members for a running batch: all of them or none, in the caller's transaction."""
        from ..lifecycle import batch_actions

        batch_actions.add(self, calls)

    @alters_data
    def restart_failed(self, user: Actor = None) -> BulkResult:
        from ..lifecycle import batch_actions

        return batch_actions.restart_failed(self, user)

    @alters_data
    def cancel(self, user: Actor = None, *, stop: bool = False) -> None:
        """Final. Running members finish, unless `stop` is set. A succeeded batch keeps its status."""
        from ..lifecycle import batch_actions

        batch_actions.cancel(self, user, stop=stop)


def counts_of(batches: Iterable[JobQueueBatch]) -> dict[UUID, dict[str, int]]:
    """Each one's `counts()`, with two queries for all."""
    counts = {batch.pk: dict.fromkeys(COUNT_LABELS, 0) for batch in batches}
    rows = db.rows(JobQueueBatch).filter(pk__in=list(counts))
    for key, succeeded, others in rows.values_list("pk", "deleted_succeeded", "deleted_others"):
        counts[key].update(succeeded=succeeded, cancelled=others)
    members = db.rows(JobQueueEntry).filter(batch__in=list(counts), batch_callback=None).order_by()
    groups = members.values_list("batch", "status", "cancelled", "expired").annotate(number=Count("*"))
    for key, status, cancelled, expired, number in groups:
        counts[key][count_name(status, cancelled=cancelled, expired=expired)] += number
    return {key: own | {"total": sum(own.values())} for key, own in counts.items()}


def count_name(status: str, *, cancelled: bool | None, expired: bool) -> str:
    """Which of a batch's counts a member is in."""
    if status == Status.FINISHED:
        return "cancelled" if cancelled else "expired" if expired else "succeeded"
    return {Status.IN_PROCESS: "running", Status.ERROR: "failed"}.get(Status(status), "waiting")
