from datetime import timedelta
from typing import Any, Self
from uuid import UUID

from django.conf import settings
from django.db import models
from django.db.models import OuterRef, Q
from django.utils.translation import gettext_lazy as _

from .. import clock, db, limits, registry
from ..db import run_notes
from .base import QueueModel
from .choices import Cause, LogStatus, ObjectType, Trigger
from .columns import DeepJSONField, SparseIndex, SparseUnique, when_set
from .defaulted import DefaultedBooleanField, DefaultedCharField


class RunQuerySet(db.QuerySet["JobQueueLogEntry"]):
    #: Up to a megabyte each, and no list shows them.
    BULKY_FIELDS = ("output", "call_stack", "result", "parameters", "parameter_string")

    def summaries(self) -> Self:
        return self.primary().defer(*self.BULKY_FIELDS)

    def open(self) -> Self:
        # A range, because SQLite scans the table for `IS NOT NULL`.
        return self.primary().filter(open_for__gte=UUID(int=0))

    def open_for(self, entry_id: UUID | OuterRef) -> Self:
        return self.primary().filter(open_for=entry_id)

    def lapsed(self) -> Self:
        """Open, but with a lease that has ended."""
        return self.open().filter(lease_until__lt=db.DatabaseClock())

    def with_status(self, status: str) -> Self:
        runs = self.open() if status == LogStatus.IN_PROCESS else self.primary()
        return runs.filter(status=status)

    def of_entry(self, entry_id: UUID | OuterRef) -> Self:
        """Newest first."""
        if db.backend().orders_by_whole_index():
            return self.primary().filter(entry=entry_id).order_by("-entry_id", "-pk")
        if not db.backend().orders_by_fixed_columns:
            return self.primary().filter(entry=entry_id).order_by("-pk")
        # Given `=`, PostgreSQL may walk the primary key past a million runs of other entries.
        return self.primary().filter(entry__gte=entry_id, entry__lte=entry_id).order_by("-entry_id", "-pk")


class JobQueueLogEntry(QueueModel):
    """One execution. While the row is open it is the run's fencing token and holds its slots."""

    # No foreign key constraints: checking one would make a claim wait for a job's locks on the other row.
    entry = models.ForeignKey(
        "django_jobqueue.JobQueueEntry",
        models.SET_NULL,
        verbose_name=_("Job Queue Entry"),
        null=True,
        blank=True,
        related_name="log_entries",
        db_index=False,
        db_constraint=False,
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("User ID"),
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        db_constraint=False,
    )
    owner_name = models.CharField(_("Owner"), max_length=255, blank=True)
    status = models.CharField(_("Status"), max_length=10, choices=LogStatus, default="in_process")
    cause = models.CharField(_("Cause"), max_length=10, choices=Cause, blank=True)
    snoozed = DefaultedBooleanField(_("Snoozed"), default=False, editable=False)
    trigger = models.CharField(_("Trigger"), max_length=10, choices=Trigger, default="schedule")
    # No positive field types: PostgreSQL compiles each of their checks anew for every write.
    attempt = models.IntegerField(_("Attempt"), default=1)
    scheduled_for = models.DateTimeField(_("Scheduled For"), null=True, blank=True)
    due_at = models.DateTimeField(_("Due"), null=True, blank=True)
    started_at = models.DateTimeField(_("Start Date/Time"), default=clock.stored_now)
    ended_at = models.DateTimeField(_("End Date/Time"), null=True, blank=True)
    missed_occurrences = models.IntegerField(_("Missed Occurrences"), default=0)
    object_type = models.CharField(_("Object Type to Run"), max_length=10, choices=ObjectType)
    object_id = models.CharField(_("Object ID to Run"), max_length=registry.ID_LENGTH)
    description = models.CharField(_("Description"), max_length=250, blank=True)
    category_code = models.CharField(_("Job Queue Category Code"), max_length=50, blank=True)
    partition = DefaultedCharField(_("Partition"), max_length=190, blank=True, default="")
    parameter_string = models.TextField(_("Parameter String"), blank=True)
    parameters = DeepJSONField(_("Parameters"), default=dict, blank=True)
    error_message = models.TextField(_("Error Message"), blank=True)
    call_stack = models.TextField(_("Call Stack"), blank=True)
    output = models.TextField(_("Output"), blank=True)
    result = DeepJSONField(_("Result"), null=True, blank=True)
    progress_done = models.BigIntegerField(_("Done"), null=True, blank=True)
    progress_total = models.BigIntegerField(_("Total"), null=True, blank=True)
    progress_message = models.CharField(_("Progress"), max_length=limits.PROGRESS_MESSAGE, blank=True)
    host = models.CharField(_("Host"), max_length=255, blank=True)
    #: The supervising process, as `processes.identity()` names it.
    holder = models.CharField(max_length=64, blank=True, editable=False)
    runner_id = models.UUIDField(null=True, blank=True, editable=False)
    stop_requested = models.BooleanField(_("Stop Requested"), default=False, editable=False)

    # Set only while the row is open.
    lease_until = models.FloatField(null=True, blank=True, editable=False)
    open_for = models.UUIDField(null=True, blank=True, editable=False)
    category_slot = models.CharField(max_length=64, null=True, blank=True, editable=False)  # noqa: DJ001
    partition_slot = models.CharField(max_length=64, null=True, blank=True, editable=False)  # noqa: DJ001
    key_slot = models.CharField(max_length=190, null=True, blank=True, editable=False)  # noqa: DJ001
    unique_slot = models.CharField(max_length=255, null=True, blank=True, editable=False)  # noqa: DJ001

    objects = RunQuerySet.as_manager()  # type: ignore[misc, unused-ignore]

    class Meta:
        verbose_name = _("Job Queue Log Entry")
        verbose_name_plural = _("Job Queue Log Entries")
        default_permissions = ["view"]
        indexes = [
            models.Index(name="jobqueue_log_entry", fields=["entry", "id"]),
            models.Index(name="jobqueue_log_started", fields=["started_at"]),
            SparseIndex(name="jobqueue_log_errors", fields=["status", "started_at"], where=Q(status="error")),
            SparseIndex(
                name="jobqueue_log_category",
                fields=["category_code", "started_at"],
                where=Q(category_code__gt=""),
            ),
            when_set("user", "jobqueue_log_user"),
        ]
        constraints = [
            SparseUnique(fields=["open_for"], name="jobqueue_log_one_run_per_entry"),
            SparseUnique(fields=["category_slot"], name="jobqueue_log_category_slot"),
            SparseUnique(fields=["partition_slot"], name="jobqueue_log_partition_slot"),
            SparseUnique(fields=["key_slot"], name="jobqueue_log_key_slot"),
            SparseUnique(fields=["unique_slot"], name="jobqueue_log_unique_slot"),
            models.CheckConstraint(
                name="jobqueue_log_open_or_closed",
                condition=Q(status="in_process", ended_at__isnull=True)
                | Q(status__in=["success", "error"], open_for__isnull=True),
            ),
            models.CheckConstraint(name="jobqueue_log_cause", condition=Q(cause="") | Q(status="error")),
        ]

    def __str__(self) -> str:
        return f"{self.description} #{self.pk}"

    @classmethod
    def from_db(cls, db: str | None, field_names: Any, values: Any, **kwargs: Any) -> Self:
        row = super().from_db(db, field_names, values, **kwargs)
        if row.__dict__.get("status") == "in_process" and (progress := run_notes.read_progress(row.pk)):
            row.progress_done, row.progress_total, row.progress_message = progress
        # `refresh_from_db` may ask for the output alone.
        wants_output = "output" in row.__dict__ and row.__dict__.get("status", "in_process") == "in_process"
        if wants_output and (output := run_notes.read_output(row.pk)):
            row.output = output
        return row

    @property
    def duration(self) -> timedelta:
        """How long the run took, or has taken so far."""
        return (clock.aware(self.ended_at) or clock.now()) - clock.aware(self.started_at)
