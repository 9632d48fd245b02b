"""The columns of an entry. Those that are not `editable` belong to the queue."""

from datetime import timedelta

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from .. import clock, registry
from .choices import MissedRuns, ObjectType, OnClosedDay, Origin, ReportOutputType, Status
from .columns import DeepJSONField, time_ordered_id

_LONGEST = MaxValueValidator(timedelta(days=3650))
_DURATION = [MinValueValidator(timedelta(milliseconds=1)), _LONGEST]
_MOST_MINUTES = MaxValueValidator(10 * 366 * 1440)

WEEKDAY_FIELDS = tuple(
    f"run_on_{day}" for day in ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
)


class WhatRuns(models.Model):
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
    notify_on_success = models.BooleanField(_("Notify On Success"), default=False)
    report_output_type = models.CharField(
        _("Report Output Type"), max_length=4, choices=ReportOutputType, default="pdf"
    )
    email_to = models.TextField(
        _("Email Report To"), blank=True, help_text=_("Addresses, separated by commas.")
    )

    class Meta:
        abstract = True


class WhenItRuns(models.Model):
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

    class Meta:
        abstract = True


class WhatItWaitsFor(models.Model):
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
    concurrency_key = models.CharField(_("Concurrency Key"), max_length=190, blank=True)
    unique_key = models.CharField(_("Unique Key"), max_length=255, blank=True)
    unique_for = models.DurationField(
        _("Unique For"), default=timedelta, validators=[MinValueValidator(timedelta()), _LONGEST]
    )
    #: A digest of `unique_key` while this entry holds it.
    held_key = models.CharField(max_length=64, null=True, blank=True, editable=False)  # noqa: DJ001

    class Meta:
        abstract = True


class WhenItFails(models.Model):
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

    class Meta:
        abstract = True


class WhereItStands(models.Model):
    status = models.CharField(_("Status"), max_length=16, choices=Status, default="on_hold", editable=False)
    attempts = models.PositiveIntegerField(_("No. of Attempts to Run"), default=0, editable=False)
    error_message = models.TextField(_("Error Message"), blank=True, editable=False)
    scheduled_for = models.DateTimeField(_("Scheduled For"), null=True, blank=True, editable=False)
    last_ready_state = models.DateTimeField(_("Last Ready State"), null=True, blank=True, editable=False)
    expired = models.BooleanField(_("Expired"), default=False, editable=False)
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
    #: Counts people's edits, never the queue's own changes.
    revision = models.PositiveIntegerField(default=1, editable=False)
    #: Set for an entry that `schedule()` declares, with the declaration as it was last applied.
    key = models.CharField(_("Key"), max_length=190, null=True, blank=True, editable=False)  # noqa: DJ001
    declaration = DeepJSONField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True
