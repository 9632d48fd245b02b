from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.base import ModelBase
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import clock, db, registry
from ..conf import Actor
from ..scheduling import Schedule
from . import tracking
from .base import Method, alters_data
from .choices import (
    WAITING,
    Callback,
    MissedRuns,
    ObjectType,
    OnClosedDay,
    Origin,
    ReportOutputType,
    Status,
    UniqueUntil,
)
from .columns import DeepJSONField, SparseIndex, SparseUnique, time_ordered_id, when_set
from .context_field import ContextField
from .defaulted import DefaultedBooleanField, DefaultedCharField
from .log_entry import JobQueueLogEntry, RunQuerySet

if TYPE_CHECKING:
    from ..lifecycle.bulk import BulkResult

_LONGEST = MaxValueValidator(timedelta(days=3650))
_DURATION = [MinValueValidator(timedelta(milliseconds=1)), _LONGEST]
_MOST_MINUTES = MaxValueValidator(10 * 366 * 1440)

WEEKDAY_FIELDS = tuple(
    f"run_on_{day}" for day in ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
)


def _bulk_action(method: Method) -> Method:
    """As Django has it for `delete()`: a template cannot call it, and the manager needs `all()` first."""
    vars(method).update(alters_data=True, queryset_only=True)
    return method


class EntryQuerySet(db.QuerySet["JobQueueEntry"]):
    def with_status(self, status: str) -> Self:
        entries = self.primary().filter(status=status)
        if not db.backend().has_sparse_indexes:
            return entries
        # The indexes on the status leave these two out.
        if status == Status.IN_PROCESS:
            return entries.filter(pk__in=JobQueueLogEntry.objects.open().values("open_for"))
        return entries.filter(finished_at__isnull=False) if status == Status.FINISHED else entries

    def recurring_in(self, statuses: Iterable[str]) -> Self:
        # SQLite uses an index for `IN (1)`, and none for the bare column that `recurring=True` becomes.
        return self.primary().filter(status__in=statuses, recurring__in=[True])

    def not_running(self) -> Self:
        return self.primary().exclude(Exists(JobQueueLogEntry.objects.open_for(OuterRef("pk"))))

    def due_to_resume(self, now: datetime) -> Self:
        resting = Q(status=Status.ERROR, recurring=True) | Q(status=Status.ON_HOLD_INACTIVE)
        return self.primary().filter(resting, earliest_start__lte=clock.stored(now))

    def due_to_expire(self, now: datetime) -> Self:
        return self.primary().filter(status__in=WAITING, expiration__lt=clock.stored(now))

    def members_of(self, batch_id: UUID | OuterRef) -> Self:
        return self.primary().filter(batch=batch_id, batch_callback=None)

    def owned_by(self, name: str) -> Self:
        """By the owner's present name; for a deleted owner, by the name that the entry remembers."""
        users = db.rows(get_user_model())
        try:
            found = list(users.filter(**{users.model.USERNAME_FIELD: name}).values_list("pk", flat=True))
        except (ValueError, ValidationError):  # user names need not be text
            found = []
        return self.primary().filter(Q(user__in=found) | Q(user=None, owner_name=name))

    def for_record(self, record: models.Model) -> Self:
        """The entries whose Record to Process it is, also if they name a proxy of its model."""
        concrete = record._meta.concrete_model
        labels = [
            each._meta.label_lower for each in apps.get_models() if each._meta.concrete_model is concrete
        ]
        # The second condition is the index's own.
        found = self.primary().filter(record_id=str(record.pk), record_type__in=labels).exclude(record_id="")
        return found.none() if record.pk is None else found

    @_bulk_action
    def restart(self, user: Actor = None) -> "BulkResult":
        return self._act("restart", user)

    @_bulk_action
    def cancel(self, user: Actor = None) -> "BulkResult":
        return self._act("cancel", user)

    @_bulk_action
    def set_on_hold(self, user: Actor = None) -> "BulkResult":
        return self._act("set_on_hold", user)

    @_bulk_action
    def set_status_to_ready(self, user: Actor = None) -> "BulkResult":
        return self._act("set_status_to_ready", user)

    def _act(self, name: str, user: Actor) -> "BulkResult":
        from ..lifecycle import bulk

        result = bulk.act(self, name, user)
        self._result_cache = None
        return result

    def last_runs(self) -> RunQuerySet:
        """The newest log row of each entry that has one, with one index probe per entry."""
        newest = Subquery(JobQueueLogEntry.objects.of_entry(OuterRef("pk")).values("pk")[:1])
        keys = filter(None, self.primary().values_list(newest, flat=True))
        return JobQueueLogEntry.objects.primary().filter(pk__in=list(keys))


class JobQueueEntry(tracking.Tracked):
    """What runs, when, as whom, and what happens on failure.

    Fields that are not `editable` belong to the queue. In every action `user` is the actor: checked for
    permission, and recorded in `events`. The methods import `lifecycle` late, as it builds on this class.
    """

    # What runs

    id = models.UUIDField(_("ID"), primary_key=True, default=time_ordered_id, editable=False)
    object_type = models.CharField(
        _("Object Type to Run"), max_length=10, choices=ObjectType, default="codeunit"
    )
    object_id = models.CharField(_("Object ID to Run"), max_length=registry.ID_LENGTH)
    object_caption = models.CharField(_("Object Caption to Run"), max_length=250, blank=True, editable=False)
    description = models.CharField(_("Description"), max_length=250, blank=True)
    parameter_string = models.TextField(_("Parameter String"), blank=True)
    parameters = DeepJSONField(_("Parameters"), default=dict, blank=True)
    record_type = models.CharField(_("Record Type"), max_length=200, blank=True)
    record_id = models.CharField(_("Record to Process"), max_length=255, blank=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("User ID"),
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        help_text=_("The job runs as this user. Empty means the system."),
    )
    #: Outlives the user, so that a deleted owner never turns into the system.
    owner_name = models.CharField(_("Owner"), max_length=255, blank=True, editable=False)
    #: What `ENQUEUE_HOOKS` noted, and the trace that enqueued the entry.
    context = ContextField(_("Context"), null=True, blank=True, editable=False)
    notify_on_success = models.BooleanField(_("Notify On Success"), default=False)
    report_output_type = models.CharField(
        _("Report Output Type"), max_length=4, choices=ReportOutputType, default="pdf"
    )
    email_to = models.TextField(
        _("Email Report To"), blank=True, help_text=_("Addresses, separated by commas.")
    )

    # When it runs

    earliest_start = models.DateTimeField(_("Earliest Start Date/Time"), null=True, blank=True)
    #: The Earliest Start that a person typed; `earliest_start` itself moves with every run.
    not_before = models.DateTimeField(null=True, blank=True, editable=False)
    expiration = models.DateTimeField(_("Expiration Date/Time"), null=True, blank=True)
    recurring = models.BooleanField(_("Recurring Job"), default=False)
    minutes_between_runs = models.PositiveIntegerField(
        _("No. of Minutes between Runs"), default=0, validators=[_MOST_MINUTES]
    )
    run_on_monday = models.BooleanField(_("Run on Mondays"), default=True)
    run_on_tuesday = models.BooleanField(_("Run on Tuesdays"), default=True)
    run_on_wednesday = models.BooleanField(_("Run on Wednesdays"), default=True)
    run_on_thursday = models.BooleanField(_("Run on Thursdays"), default=True)
    run_on_friday = models.BooleanField(_("Run on Fridays"), default=True)
    run_on_saturday = models.BooleanField(_("Run on Saturdays"), default=True)
    run_on_sunday = models.BooleanField(_("Run on Sundays"), default=True)
    starting_time = models.TimeField(_("Starting Time"), null=True, blank=True)
    ending_time = models.TimeField(_("Ending Time"), null=True, blank=True)
    next_run_date_formula = models.CharField(_("Next Run Date Formula"), max_length=32, blank=True)
    cron = models.CharField(_("Cron Expression"), max_length=250, blank=True)
    time_zone = models.CharField(
        _("Time Zone"), max_length=64, blank=True, help_text=_("Empty means the project's time zone.")
    )
    inactivity_timeout_minutes = models.PositiveIntegerField(
        _("Inactivity Timeout Period"), default=5, validators=[MinValueValidator(5), _MOST_MINUTES]
    )
    missed_runs = models.CharField(_("Missed Runs"), max_length=4, choices=MissedRuns, default="once")
    start_within = models.DurationField(_("Start Within"), null=True, blank=True, validators=_DURATION)
    calendar = models.ForeignKey(
        "django_jobqueue.JobQueueCalendar",
        models.PROTECT,
        verbose_name=_("Calendar"),
        null=True,
        blank=True,
        related_name="entries",
        db_index=False,
    )
    on_closed_day = models.CharField(_("On a Closed Day"), max_length=8, choices=OnClosedDay, default="skip")

    # What it waits for

    category = models.ForeignKey(
        "django_jobqueue.JobQueueCategory",
        models.PROTECT,
        verbose_name=_("Job Queue Category Code"),
        null=True,
        blank=True,
        related_name="entries",
        db_index=False,
    )
    priority = models.SmallIntegerField(
        _("Priority"),
        default=0,
        validators=[MinValueValidator(-100), MaxValueValidator(100)],
        help_text=_("From -100 to 100. Higher starts first."),
    )
    partition = DefaultedCharField(
        _("Partition"),
        max_length=190,
        blank=True,
        default="",
        help_text=_("Such as a tenant. Within a category and priority, partitions take turns."),
    )
    concurrency_key = models.CharField(_("Concurrency Key"), max_length=190, blank=True)
    unique_key = models.CharField(_("Unique Key"), max_length=255, blank=True)
    unique_for = models.DurationField(
        _("Unique For"), default=timedelta, validators=[MinValueValidator(timedelta()), _LONGEST]
    )
    unique_until = DefaultedCharField(_("Unique Until"), max_length=5, choices=UniqueUntil, default="end")
    #: A digest of `unique_key` while this entry holds it.
    held_key = models.CharField(max_length=64, null=True, blank=True, editable=False)  # noqa: DJ001

    # When it fails

    rerun_delay = models.PositiveIntegerField(
        _("Rerun Delay (sec.)"), default=0, validators=[MaxValueValidator(366 * 86400)]
    )
    max_attempts = models.PositiveIntegerField(
        _("Maximum No. of Attempts to Run"),
        default=1,
        validators=[MaxValueValidator(1_000_000)],
        help_text=_("Runs in all, the first one included."),
    )
    retry_backoff = models.BooleanField(_("Double the Delay per Attempt"), default=False)
    stop_on_final_failure = models.BooleanField(_("Stop on Final Failure"), default=False)
    job_timeout = models.DurationField(_("Job Timeout"), default=timedelta(hours=12), validators=_DURATION)
    expected_duration = models.DurationField(
        _("Expected Duration"), null=True, blank=True, validators=_DURATION
    )

    # Where it stands

    status = models.CharField(_("Status"), max_length=16, choices=Status, default="on_hold", editable=False)
    attempts = models.PositiveIntegerField(_("No. of Attempts to Run"), default=0, editable=False)
    error_message = models.TextField(_("Error Message"), blank=True, editable=False)
    scheduled_for = models.DateTimeField(_("Scheduled For"), null=True, blank=True, editable=False)
    last_ready_state = models.DateTimeField(_("Last Ready State"), null=True, blank=True, editable=False)
    expired = models.BooleanField(_("Expired"), default=False, editable=False)
    cancelled = DefaultedBooleanField(_("Cancelled"), default=False, editable=False)
    cancel_requested = DefaultedBooleanField(_("Cancel Requested"), default=False, editable=False)
    #: Set from a `Snooze` until the run that follows it has ended.
    snooze_message = models.TextField(_("Snoozed"), null=True, blank=True, editable=False)  # noqa: DJ001
    #: Counting it up clears `job.state`.
    state_resets = models.IntegerField(null=True, blank=True, editable=False)
    hold_requested = models.BooleanField(_("Hold Requested"), default=False, editable=False)
    wake_requested = models.BooleanField(default=False, editable=False)
    origin = models.CharField(max_length=20, choices=Origin, default="schedule", editable=False)
    #: The point of the schedule from which the next occurrence is counted.
    occurrence = models.CharField(max_length=80, blank=True, editable=False)
    #: From a final failure until the next success.
    failed_finally = models.BooleanField(default=False, editable=False)
    created_at = models.DateTimeField(_("Created"), default=clock.stored_now, editable=False)
    succeeded_at = models.DateTimeField(_("Last Success"), null=True, blank=True, editable=False)
    finished_at = models.DateTimeField(_("Finished"), null=True, blank=True, editable=False)
    #: A recurring prerequisite must succeed after this: the start of this entry's last completed cycle.
    last_cycle_at = models.DateTimeField(null=True, blank=True, editable=False)
    #: One entry that this Ready one waits for. Claims do not read it meanwhile: see `lifecycle.blocking`.
    blocked_by = models.UUIDField(null=True, blank=True, editable=False)
    #: Whether any entry's `blocked_by` has ever named this one.
    blocks_others = models.BooleanField(null=True, blank=True, editable=False)
    #: Counts people's edits, never the queue's own changes.
    revision = models.PositiveIntegerField(default=1, editable=False)
    #: Set for an entry that `schedule()` declares, with the declaration as it was last applied.
    key = models.CharField(_("Key"), max_length=190, null=True, blank=True, editable=False)  # noqa: DJ001
    declaration = DeepJSONField(null=True, blank=True, editable=False)

    # No constraint: checking it would make all members lock the batch's row.
    batch = models.ForeignKey(
        "django_jobqueue.JobQueueBatch",
        models.SET_NULL,
        verbose_name=_("Batch"),
        null=True,
        blank=True,
        editable=False,
        related_name="+",
        db_index=False,
        db_constraint=False,
    )
    #: Set if it is one of that batch's callbacks, and no member.
    batch_callback = models.CharField(  # noqa: DJ001
        max_length=11, choices=Callback, null=True, blank=True, editable=False
    )

    run_after = models.ManyToManyField(
        "self", verbose_name=_("Run After"), symmetrical=False, blank=True, related_name="dependents"
    )

    objects = EntryQuerySet.as_manager()  # type: ignore[misc, unused-ignore]

    class Meta:
        verbose_name = _("Job Queue Entry")
        verbose_name_plural = _("Job Queue Entries")
        permissions = [("operate_jobqueueentry", "Can operate Job Queue Entry")]
        indexes = [
            SparseIndex(
                name="jobqueue_entry_lanes",
                fields=["status", "priority", "category", "earliest_start", "id"],
                where=Q(status="ready"),
            ),
            SparseIndex(
                name="jobqueue_entry_unblocked",
                fields=["status", "blocked_by", "priority", "category", "earliest_start", "id"],
                where=Q(status="ready"),
            ),
            SparseIndex(
                name="jobqueue_entry_turns",
                fields=["status", "blocked_by", "priority", "category", "partition", "earliest_start", "id"],
                where=Q(status="ready"),
            ),
            when_set("batch", "jobqueue_entry_batch", "status", "batch_callback", "cancelled", "expired"),
            SparseIndex(
                name="jobqueue_entry_resting",
                fields=["status", "recurring", "earliest_start"],
                where=Q(status__in=["error", "on_hold_inactive", "on_hold"]),
            ),
            SparseIndex(
                name="jobqueue_entry_expiring",
                fields=["status", "expiration"],
                where=Q(expiration__isnull=False),
            ),
            SparseIndex(
                name="jobqueue_entry_key_line",
                fields=["concurrency_key", "status", "scheduled_for", "id"],
                where=~Q(concurrency_key=""),
            ),
            SparseIndex(
                name="jobqueue_entry_recurring", fields=["recurring", "status"], where=Q(recurring=True)
            ),
            when_set("finished_at", "jobqueue_entry_finished"),
            SparseIndex(
                name="jobqueue_entry_user",
                fields=["user", "owner_name"],
                where=Q(user__isnull=False) | Q(owner_name__gt=""),
            ),
            when_set("category", "jobqueue_entry_category", "finished_at"),
            when_set("calendar", "jobqueue_entry_calendar"),
            SparseIndex(
                name="jobqueue_entry_record", fields=["record_id", "record_type"], where=~Q(record_id="")
            ),
        ]
        constraints = [
            SparseUnique(fields=["held_key"], name="jobqueue_entry_held_key"),
            SparseUnique(fields=["key"], name="jobqueue_entry_key"),
            models.CheckConstraint(name="jobqueue_entry_status", condition=Q(status__in=Status.values)),
            models.CheckConstraint(name="jobqueue_entry_priority", condition=Q(priority__range=(-100, 100))),
            models.CheckConstraint(
                name="jobqueue_entry_waits_for_a_time",
                condition=Q(earliest_start__isnull=False) | ~Q(status__in=["ready", "on_hold_inactive"]),
            ),
            models.CheckConstraint(
                name="jobqueue_entry_expired_is_finished", condition=Q(expired=False) | Q(status="finished")
            ),
            models.CheckConstraint(
                name="jobqueue_entry_hold_during_run",
                condition=Q(hold_requested=False) | Q(status="in_process"),
            ),
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(kwargs.get("email_to"), list | tuple):
            kwargs["email_to"] = ", ".join(map(str, kwargs["email_to"]))
        for name in ("category", "calendar"):
            if isinstance(kwargs.get(name), str):
                kwargs[f"{name}_id"] = kwargs.pop(name) or None
        super().__init__(*args, **kwargs)

    def __str__(self) -> str:
        return self.description or f"{self.object_type} {self.object_id}"

    def save(
        self,
        *,
        user: Actor = None,
        expect: Mapping[str, Any] | None = None,
        update_fields: Iterable[str] | None = None,
        force_insert: bool | tuple[ModelBase, ...] = False,
        force_update: bool = False,
        using: str | None = None,
    ) -> None:
        """Validate and write the fields changed since this instance was loaded.

        `expect` maps fields to the values that the editor last saw; another value is an `EditConflict`.
        Django's own callers pass the last three arguments, which change nothing here.
        """
        from ..lifecycle import edit

        edit.save(self, actor=user, expect=expect or {}, only=update_fields)

    def clean(self) -> None:
        from ..lifecycle import edit

        edit.check(self)

    @property
    def object_number(self) -> int:
        text = str(self.object_id)
        return int(text) if text.isascii() and text.isdigit() else 0

    @property
    def record(self) -> Any:
        """The Record to Process; `None` if there is none, or if it no longer exists."""
        if not self.record_type:
            return None
        try:
            return db.project_rows(apps.get_model(self.record_type)).filter(pk=self.record_id).first()
        except (LookupError, ValueError, OverflowError, ValidationError):
            return None

    @record.setter
    def record(self, record: models.Model | None) -> None:
        if record is not None and (not isinstance(record, models.Model) or record.pk is None):
            raise ValidationError({"record_id": gettext("The record must be a saved model instance.")})
        self.record_type = "" if record is None else record._meta.label_lower
        self.record_id = "" if record is None else str(record.pk)

    @property
    def owner_is_gone(self) -> bool:
        return self.user_id is None and bool(self.owner_name)

    @property
    def owner_label(self) -> str:
        """The owner's present name, or the last one known. Blank is the system."""
        return str(self.user.get_username()) if self.user else self.owner_name

    @property
    def is_batch_member(self) -> bool:
        return self.batch_id is not None and self.batch_callback is None

    @property
    def is_snoozed(self) -> bool:
        return self.status == Status.ON_HOLD_INACTIVE and self.snooze_message is not None

    @property
    def is_running(self) -> bool:
        return JobQueueLogEntry.objects.open_for(self.pk).exists()

    @property
    def last_run(self) -> JobQueueLogEntry | None:
        return JobQueueLogEntry.objects.of_entry(self.pk).first() if self.pk else None

    def is_final_failure(self) -> bool:
        """True for exactly one committed save per exhausted cycle."""
        before = tracking.before_save(self)
        return (
            self.status == Status.ERROR
            and before is not None
            and before["status"] != Status.ERROR
            and self.attempts >= self.max_attempts
        )

    def _schedule(self) -> Schedule:
        calendar = self.calendar
        return Schedule(
            recurring=self.recurring,
            time_zone=self.time_zone or settings.TIME_ZONE,
            days=frozenset(compress(range(7), attrgetter(*WEEKDAY_FIELDS)(self))),
            minutes_between_runs=self.minutes_between_runs,
            starting_time=self.starting_time,
            ending_time=self.ending_time,
            next_run_date_formula=self.next_run_date_formula,
            cron=self.cron,
            rerun_delay=self.rerun_delay,
            earliest_start=clock.aware(self.not_before),
            expiration=clock.aware(self.expiration),
            is_closed=calendar._closed_test() if calendar else None,
            on_closed_day=self.on_closed_day,  # type: ignore[arg-type]
        )

    def upcoming_runs(self, count: int, after: datetime | None = None) -> list[datetime]:
        """When the entry would run if it were set to Ready at `after`, each run taking no time."""
        from ..lifecycle import forecast

        return forecast.upcoming_runs(self, count, clock.aware(after) or clock.now())

    def schedule_in_words(self) -> str:
        """Names the `run_after` entries if they are prefetched; a list needs no query per row."""
        from ..lifecycle import forecast

        return forecast.schedule_in_words(self)

    def why_not_starting(self) -> str:
        """What keeps the entry from starting now; blank if nothing does, or if it is running."""
        from ..lifecycle import explain

        return explain.why_not_starting(self)

    @alters_data
    def set_status_to_ready(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.set_status_to_ready(self, user)

    @alters_data
    def set_on_hold(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.set_on_hold(self, user)

    @alters_data
    def restart(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.restart(self, user)

    @alters_data
    def run_now(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.run_now(self, user)

    @alters_data
    def stop(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.stop(self, user)

    @alters_data
    def cancel(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.cancel(self, user)

    @alters_data
    def wake(self, user: Actor = None) -> None:
        from ..lifecycle import actions

        actions.wake(self, user)

    def get_result(self, timeout: float | timedelta | None = None) -> Any:
        """Wait for a one-off's success, and return its result. Raises `JobFailed` or `TimeoutError`."""
        from ..lifecycle import results

        return results.get(self, timeout)

    async def aget_result(self, timeout: float | timedelta | None = None) -> Any:
        from ..lifecycle import results

        return await results.aget(self, timeout)

    @alters_data
    def run_once(
        self, user: Actor = None, *, on_progress: Callable[[JobQueueLogEntry], None] | None = None
    ) -> JobQueueLogEntry:
        """Run now, while the caller waits. `on_progress` gets the open log row whenever it changes."""
        from ..runtime.run_once.foreground import run_once

        return run_once(self, user, on_progress)
