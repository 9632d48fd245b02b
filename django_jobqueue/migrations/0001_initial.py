import datetime
import uuid

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import django_jobqueue.clock
import django_jobqueue.models.calendar
import django_jobqueue.models.columns
import django_jobqueue.models.report_storage


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="JobQueueCalendar",
            fields=[
                (
                    "code",
                    models.CharField(max_length=50, primary_key=True, serialize=False, verbose_name="Code"),
                ),
                ("description", models.CharField(blank=True, max_length=250, verbose_name="Description")),
                (
                    "country",
                    models.CharField(
                        blank=True,
                        help_text="Its public holidays are closed. For example DE.",
                        max_length=3,
                        verbose_name="Country",
                    ),
                ),
                (
                    "region",
                    models.CharField(
                        blank=True, help_text="For example BY.", max_length=50, verbose_name="Region"
                    ),
                ),
                (
                    "weekend_days",
                    models.JSONField(
                        blank=True,
                        default=django_jobqueue.models.calendar._saturday_and_sunday,
                        help_text="Monday is 1, Sunday is 7.",
                        verbose_name="Weekend Days",
                    ),
                ),
                (
                    "closed_days",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="The company's own, as YYYY-MM-DD.",
                        verbose_name="Closed Days",
                    ),
                ),
            ],
            options={
                "verbose_name": "Job Queue Calendar",
                "verbose_name_plural": "Job Queue Calendars",
                "ordering": ["code"],
            },
        ),
        migrations.CreateModel(
            name="JobQueueRunner",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("host", models.CharField(max_length=255, verbose_name="Host")),
                ("process", models.CharField(max_length=64, verbose_name="Process")),
                ("workers", models.PositiveSmallIntegerField(verbose_name="Workers")),
                ("categories", models.JSONField(blank=True, default=list, verbose_name="Categories")),
                (
                    "excluded_categories",
                    models.JSONField(blank=True, default=list, verbose_name="Excluded Categories"),
                ),
                ("known_objects", models.JSONField(blank=True, default=dict)),
                (
                    "started_at",
                    models.DateTimeField(default=django_jobqueue.clock.stored_now, verbose_name="Started"),
                ),
                ("stopped_at", models.DateTimeField(blank=True, null=True, verbose_name="Stopped")),
                ("heartbeat", models.FloatField()),
            ],
            options={
                "verbose_name": "Job Queue Runner",
                "verbose_name_plural": "Job Queue Runners",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="JobQueueCategory",
            fields=[
                (
                    "code",
                    models.CharField(max_length=50, primary_key=True, serialize=False, verbose_name="Code"),
                ),
                ("description", models.CharField(blank=True, max_length=250, verbose_name="Description")),
                (
                    "max_concurrency",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Across all machines. Empty means no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="Maximum Jobs at Once",
                    ),
                ),
                (
                    "on_hold",
                    models.BooleanField(
                        default=False, help_text="No entry in it starts.", verbose_name="On Hold"
                    ),
                ),
                ("released_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "keep_days",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="Empty means the project's setting.",
                        null=True,
                        verbose_name="Days to Keep",
                    ),
                ),
            ],
            options={
                "verbose_name": "Job Queue Category",
                "verbose_name_plural": "Job Queue Categories",
                "ordering": ["code"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("max_concurrency__lt", 1), _negated=True),
                        name="jobqueue_category_limit",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("code", ""), _negated=True), name="jobqueue_category_code"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="JobQueueEntry",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=django_jobqueue.models.columns.time_ordered_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                        verbose_name="ID",
                    ),
                ),
                (
                    "object_type",
                    models.CharField(
                        choices=[
                            ("codeunit", "Codeunit"),
                            ("report", "Report"),
                            ("command", "Command"),
                            ("task", "Task"),
                        ],
                        default="codeunit",
                        max_length=10,
                        verbose_name="Object Type to Run",
                    ),
                ),
                ("object_id", models.CharField(max_length=200, verbose_name="Object ID to Run")),
                (
                    "object_caption",
                    models.CharField(
                        blank=True, editable=False, max_length=250, verbose_name="Object Caption to Run"
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=250, verbose_name="Description")),
                ("parameter_string", models.TextField(blank=True, verbose_name="Parameter String")),
                (
                    "parameters",
                    django_jobqueue.models.columns.DeepJSONField(
                        blank=True, default=dict, verbose_name="Parameters"
                    ),
                ),
                ("record_type", models.CharField(blank=True, max_length=200, verbose_name="Record Type")),
                ("record_id", models.CharField(blank=True, max_length=255, verbose_name="Record to Process")),
                (
                    "owner_name",
                    models.CharField(blank=True, editable=False, max_length=255, verbose_name="Owner"),
                ),
                ("notify_on_success", models.BooleanField(default=False, verbose_name="Notify On Success")),
                (
                    "report_output_type",
                    models.CharField(
                        choices=[
                            ("pdf", "PDF"),
                            ("xlsx", "Excel"),
                            ("csv", "CSV"),
                            ("none", "None (processing only)"),
                        ],
                        default="pdf",
                        max_length=4,
                        verbose_name="Report Output Type",
                    ),
                ),
                (
                    "email_to",
                    models.TextField(
                        blank=True,
                        help_text="Addresses, separated by commas.",
                        verbose_name="Email Report To",
                    ),
                ),
                (
                    "earliest_start",
                    models.DateTimeField(blank=True, null=True, verbose_name="Earliest Start Date/Time"),
                ),
                ("not_before", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "expiration",
                    models.DateTimeField(blank=True, null=True, verbose_name="Expiration Date/Time"),
                ),
                ("recurring", models.BooleanField(default=False, verbose_name="Recurring Job")),
                (
                    "minutes_between_runs",
                    models.PositiveIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(5270400)],
                        verbose_name="No. of Minutes between Runs",
                    ),
                ),
                ("run_on_monday", models.BooleanField(default=True, verbose_name="Run on Mondays")),
                ("run_on_tuesday", models.BooleanField(default=True, verbose_name="Run on Tuesdays")),
                ("run_on_wednesday", models.BooleanField(default=True, verbose_name="Run on Wednesdays")),
                ("run_on_thursday", models.BooleanField(default=True, verbose_name="Run on Thursdays")),
                ("run_on_friday", models.BooleanField(default=True, verbose_name="Run on Fridays")),
                ("run_on_saturday", models.BooleanField(default=True, verbose_name="Run on Saturdays")),
                ("run_on_sunday", models.BooleanField(default=True, verbose_name="Run on Sundays")),
                ("starting_time", models.TimeField(blank=True, null=True, verbose_name="Starting Time")),
                ("ending_time", models.TimeField(blank=True, null=True, verbose_name="Ending Time")),
                (
                    "next_run_date_formula",
                    models.CharField(blank=True, max_length=32, verbose_name="Next Run Date Formula"),
                ),
                ("cron", models.CharField(blank=True, max_length=250, verbose_name="Cron Expression")),
                (
                    "time_zone",
                    models.CharField(
                        blank=True,
                        help_text="Empty means the project's time zone.",
                        max_length=64,
                        verbose_name="Time Zone",
                    ),
                ),
                (
                    "inactivity_timeout_minutes",
                    models.PositiveIntegerField(
                        default=5,
                        validators=[
                            django.core.validators.MinValueValidator(5),
                            django.core.validators.MaxValueValidator(5270400),
                        ],
                        verbose_name="Inactivity Timeout Period",
                    ),
                ),
                (
                    "missed_runs",
                    models.CharField(
                        choices=[("once", "Run once"), ("skip", "Skip"), ("all", "Run each one")],
                        default="once",
                        max_length=4,
                        verbose_name="Missed Runs",
                    ),
                ),
                (
                    "start_within",
                    models.DurationField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=3650)),
                        ],
                        verbose_name="Start Within",
                    ),
                ),
                (
                    "on_closed_day",
                    models.CharField(
                        choices=[
                            ("skip", "Skip"),
                            ("next", "Next working day"),
                            ("previous", "Previous working day"),
                        ],
                        default="skip",
                        max_length=8,
                        verbose_name="On a Closed Day",
                    ),
                ),
                (
                    "priority",
                    models.SmallIntegerField(
                        default=0,
                        help_text="From -100 to 100. Higher starts first.",
                        validators=[
                            django.core.validators.MinValueValidator(-100),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="Priority",
                    ),
                ),
                (
                    "concurrency_key",
                    models.CharField(blank=True, max_length=190, verbose_name="Concurrency Key"),
                ),
                ("unique_key", models.CharField(blank=True, max_length=255, verbose_name="Unique Key")),
                (
                    "unique_for",
                    models.DurationField(
                        default=datetime.timedelta,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(0)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=3650)),
                        ],
                        verbose_name="Unique For",
                    ),
                ),
                ("held_key", models.CharField(blank=True, editable=False, max_length=64, null=True)),
                (
                    "rerun_delay",
                    models.PositiveIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(31622400)],
                        verbose_name="Rerun Delay (sec.)",
                    ),
                ),
                (
                    "max_attempts",
                    models.PositiveIntegerField(
                        default=1,
                        help_text="Runs in all, the first one included.",
                        validators=[django.core.validators.MaxValueValidator(1000000)],
                        verbose_name="Maximum No. of Attempts to Run",
                    ),
                ),
                (
                    "retry_backoff",
                    models.BooleanField(default=False, verbose_name="Double the Delay per Attempt"),
                ),
                (
                    "stop_on_final_failure",
                    models.BooleanField(default=False, verbose_name="Stop on Final Failure"),
                ),
                (
                    "job_timeout",
                    models.DurationField(
                        default=datetime.timedelta(seconds=43200),
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=3650)),
                        ],
                        verbose_name="Job Timeout",
                    ),
                ),
                (
                    "expected_duration",
                    models.DurationField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=3650)),
                        ],
                        verbose_name="Expected Duration",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("on_hold", "On Hold"),
                            ("ready", "Ready"),
                            ("in_process", "In Process"),
                            ("error", "Error"),
                            ("on_hold_inactive", "On Hold with Inactivity Timeout"),
                            ("finished", "Finished"),
                        ],
                        default="on_hold",
                        editable=False,
                        max_length=16,
                        verbose_name="Status",
                    ),
                ),
                (
                    "attempts",
                    models.PositiveIntegerField(
                        default=0, editable=False, verbose_name="No. of Attempts to Run"
                    ),
                ),
                ("error_message", models.TextField(blank=True, editable=False, verbose_name="Error Message")),
                (
                    "scheduled_for",
                    models.DateTimeField(blank=True, editable=False, null=True, verbose_name="Scheduled For"),
                ),
                (
                    "last_ready_state",
                    models.DateTimeField(
                        blank=True, editable=False, null=True, verbose_name="Last Ready State"
                    ),
                ),
                ("expired", models.BooleanField(default=False, editable=False, verbose_name="Expired")),
                (
                    "hold_requested",
                    models.BooleanField(default=False, editable=False, verbose_name="Hold Requested"),
                ),
                ("wake_requested", models.BooleanField(default=False, editable=False)),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("schedule", "Schedule"),
                            ("extra", "Extra"),
                            ("run_now", "Run Now"),
                            ("run_now_from_hold", "Run Now From Hold"),
                        ],
                        default="schedule",
                        editable=False,
                        max_length=20,
                    ),
                ),
                ("occurrence", models.CharField(blank=True, editable=False, max_length=80)),
                ("failed_finally", models.BooleanField(default=False, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django_jobqueue.clock.stored_now, editable=False, verbose_name="Created"
                    ),
                ),
                (
                    "succeeded_at",
                    models.DateTimeField(blank=True, editable=False, null=True, verbose_name="Last Success"),
                ),
                (
                    "finished_at",
                    models.DateTimeField(blank=True, editable=False, null=True, verbose_name="Finished"),
                ),
                ("last_cycle_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("revision", models.PositiveIntegerField(default=1, editable=False)),
                (
                    "key",
                    models.CharField(
                        blank=True, editable=False, max_length=190, null=True, verbose_name="Key"
                    ),
                ),
                (
                    "declaration",
                    django_jobqueue.models.columns.DeepJSONField(blank=True, editable=False, null=True),
                ),
                (
                    "calendar",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="django_jobqueue.jobqueuecalendar",
                        verbose_name="Calendar",
                    ),
                ),
                (
                    "category",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="django_jobqueue.jobqueuecategory",
                        verbose_name="Job Queue Category Code",
                    ),
                ),
                (
                    "run_after",
                    models.ManyToManyField(
                        blank=True,
                        related_name="dependents",
                        to="django_jobqueue.jobqueueentry",
                        verbose_name="Run After",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        help_text="The job runs as this user. Empty means the system.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="User ID",
                    ),
                ),
            ],
            options={
                "verbose_name": "Job Queue Entry",
                "verbose_name_plural": "Job Queue Entries",
                "permissions": [("operate_jobqueueentry", "Can operate Job Queue Entry")],
            },
        ),
        migrations.CreateModel(
            name="JobQueueEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("user_name", models.CharField(blank=True, max_length=255, verbose_name="User")),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("create", "Created"),
                            ("edit", "Edited"),
                            ("set_status_to_ready", "Set Status to Ready"),
                            ("set_on_hold", "Set On Hold"),
                            ("restart", "Restart"),
                            ("run_once", "Run Once (Foreground)"),
                            ("run_now", "Run Now"),
                            ("stop", "Stop"),
                            ("wake", "Wake"),
                            ("skip", "Skipped"),
                        ],
                        max_length=20,
                        verbose_name="Action",
                    ),
                ),
                ("detail", models.TextField(blank=True, verbose_name="Detail")),
                (
                    "created_at",
                    models.DateTimeField(default=django_jobqueue.clock.stored_now, verbose_name="Date/Time"),
                ),
                (
                    "entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="django_jobqueue.jobqueueentry",
                        verbose_name="Job Queue Entry",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="User ID",
                    ),
                ),
            ],
            options={
                "verbose_name": "Job Queue Event",
                "verbose_name_plural": "Job Queue Events",
                "ordering": ["id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="JobQueueLogEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("owner_name", models.CharField(blank=True, max_length=255, verbose_name="Owner")),
                (
                    "status",
                    models.CharField(
                        choices=[("in_process", "In Process"), ("success", "Success"), ("error", "Error")],
                        default="in_process",
                        max_length=10,
                        verbose_name="Status",
                    ),
                ),
                (
                    "cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("exception", "Exception"),
                            ("timeout", "Timeout"),
                            ("crash", "Crash"),
                            ("lost", "Lost"),
                            ("stopped", "Stopped"),
                            ("shutdown", "Shutdown"),
                            ("refused", "Refused"),
                        ],
                        max_length=10,
                        verbose_name="Cause",
                    ),
                ),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("schedule", "Schedule"),
                            ("run_now", "Run Now"),
                            ("run_once", "Run Once (Foreground)"),
                        ],
                        default="schedule",
                        max_length=10,
                        verbose_name="Trigger",
                    ),
                ),
                ("attempt", models.IntegerField(default=1, verbose_name="Attempt")),
                ("scheduled_for", models.DateTimeField(blank=True, null=True, verbose_name="Scheduled For")),
                ("due_at", models.DateTimeField(blank=True, null=True, verbose_name="Due")),
                (
                    "started_at",
                    models.DateTimeField(
                        default=django_jobqueue.clock.stored_now, verbose_name="Start Date/Time"
                    ),
                ),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="End Date/Time")),
                ("missed_occurrences", models.IntegerField(default=0, verbose_name="Missed Occurrences")),
                (
                    "object_type",
                    models.CharField(
                        choices=[
                            ("codeunit", "Codeunit"),
                            ("report", "Report"),
                            ("command", "Command"),
                            ("task", "Task"),
                        ],
                        max_length=10,
                        verbose_name="Object Type to Run",
                    ),
                ),
                ("object_id", models.CharField(max_length=200, verbose_name="Object ID to Run")),
                ("description", models.CharField(blank=True, max_length=250, verbose_name="Description")),
                (
                    "category_code",
                    models.CharField(blank=True, max_length=50, verbose_name="Job Queue Category Code"),
                ),
                ("parameter_string", models.TextField(blank=True, verbose_name="Parameter String")),
                (
                    "parameters",
                    django_jobqueue.models.columns.DeepJSONField(
                        blank=True, default=dict, verbose_name="Parameters"
                    ),
                ),
                ("error_message", models.TextField(blank=True, verbose_name="Error Message")),
                ("call_stack", models.TextField(blank=True, verbose_name="Call Stack")),
                ("output", models.TextField(blank=True, verbose_name="Output")),
                (
                    "result",
                    django_jobqueue.models.columns.DeepJSONField(
                        blank=True, null=True, verbose_name="Result"
                    ),
                ),
                ("progress_done", models.BigIntegerField(blank=True, null=True, verbose_name="Done")),
                ("progress_total", models.BigIntegerField(blank=True, null=True, verbose_name="Total")),
                ("progress_message", models.CharField(blank=True, max_length=250, verbose_name="Progress")),
                ("host", models.CharField(blank=True, max_length=255, verbose_name="Host")),
                ("holder", models.CharField(blank=True, editable=False, max_length=64)),
                ("runner_id", models.UUIDField(blank=True, editable=False, null=True)),
                (
                    "stop_requested",
                    models.BooleanField(default=False, editable=False, verbose_name="Stop Requested"),
                ),
                ("lease_until", models.FloatField(blank=True, editable=False, null=True)),
                ("open_for", models.UUIDField(blank=True, editable=False, null=True)),
                ("category_slot", models.CharField(blank=True, editable=False, max_length=64, null=True)),
                ("key_slot", models.CharField(blank=True, editable=False, max_length=190, null=True)),
                (
                    "entry",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="log_entries",
                        to="django_jobqueue.jobqueueentry",
                        verbose_name="Job Queue Entry",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="User ID",
                    ),
                ),
            ],
            options={
                "verbose_name": "Job Queue Log Entry",
                "verbose_name_plural": "Job Queue Log Entries",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="JobQueueReport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("description", models.CharField(max_length=250, verbose_name="Description")),
                (
                    "file",
                    models.FileField(
                        max_length=400,
                        storage=django_jobqueue.models.report_storage.ReportStorage(),
                        upload_to="",
                        verbose_name="File",
                    ),
                ),
                ("file_name", models.CharField(max_length=255, verbose_name="File Name")),
                ("content_type", models.CharField(max_length=255, verbose_name="Content Type")),
                ("size", models.PositiveBigIntegerField(verbose_name="Size")),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django_jobqueue.clock.stored_now, verbose_name="Created"
                    ),
                ),
                ("read_at", models.DateTimeField(blank=True, null=True, verbose_name="Read")),
                (
                    "log_entry",
                    models.OneToOneField(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="report",
                        to="django_jobqueue.jobqueuelogentry",
                        verbose_name="Job Queue Log Entry",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="User ID",
                    ),
                ),
            ],
            options={
                "verbose_name": "Report",
                "verbose_name_plural": "Report Inbox",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="JobQueueNotification",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("final_failure", "Final failure"),
                            ("recovered", "Recovered"),
                            ("success", "Success"),
                            ("late", "Late"),
                            ("backlog", "Backlog"),
                            ("report", "Report"),
                        ],
                        max_length=16,
                        verbose_name="Kind",
                    ),
                ),
                ("recipient", models.CharField(blank=True, max_length=320, verbose_name="Recipient")),
                ("destination", models.CharField(blank=True, editable=False, max_length=330)),
                ("late_for", models.DateTimeField(blank=True, editable=False, null=True)),
                ("subject", models.CharField(max_length=300, verbose_name="Subject")),
                ("body", models.TextField(verbose_name="Message")),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django_jobqueue.clock.stored_now, verbose_name="Created"
                    ),
                ),
                ("read_at", models.DateTimeField(blank=True, null=True, verbose_name="Read")),
                ("deliver_at", models.DateTimeField(blank=True, null=True, verbose_name="Next Delivery")),
                ("delivered_at", models.DateTimeField(blank=True, null=True, verbose_name="Delivered")),
                (
                    "delivery_attempts",
                    models.PositiveIntegerField(default=0, verbose_name="Delivery Attempts"),
                ),
                ("delivery_error", models.TextField(blank=True, verbose_name="Delivery Error")),
                ("claim", models.UUIDField(blank=True, editable=False, null=True)),
                (
                    "entry",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="notifications",
                        to="django_jobqueue.jobqueueentry",
                        verbose_name="Job Queue Entry",
                    ),
                ),
                (
                    "log_entry",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="notifications",
                        to="django_jobqueue.jobqueuelogentry",
                        verbose_name="Job Queue Log Entry",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="User ID",
                    ),
                ),
                (
                    "report",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="notifications",
                        to="django_jobqueue.jobqueuereport",
                        verbose_name="Report",
                    ),
                ),
            ],
            options={
                "verbose_name": "Job Queue Notification",
                "verbose_name_plural": "Job Queue Notifications",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="JobQueueState",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("paused", models.BooleanField(default=False)),
                ("resumed_at", models.DateTimeField(blank=True, null=True)),
                ("environment", models.CharField(blank=True, max_length=100)),
                ("spent_keys", models.JSONField(blank=True, default=list)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("id", 1)), name="jobqueue_state_single")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["status", "priority", "category", "earliest_start", "id"],
                name="jobqueue_entry_lanes",
                where=models.Q(("status", "ready")),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["status", "recurring", "earliest_start"],
                name="jobqueue_entry_resting",
                where=models.Q(("status__in", ["error", "on_hold_inactive", "on_hold"])),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["status", "expiration"],
                name="jobqueue_entry_expiring",
                where=models.Q(("expiration__isnull", False)),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["concurrency_key", "status", "scheduled_for"],
                name="jobqueue_entry_in_line",
                where=models.Q(("concurrency_key", ""), _negated=True),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["recurring", "status"],
                name="jobqueue_entry_recurring",
                where=models.Q(("recurring", True)),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["finished_at"],
                name="jobqueue_entry_finished",
                where=models.Q(("finished_at__isnull", False)),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["user", "owner_name"],
                name="jobqueue_entry_user",
                where=models.Q(("user__isnull", False), ("owner_name__gt", ""), _connector="OR"),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["category", "finished_at"],
                name="jobqueue_entry_category",
                where=models.Q(("category__isnull", False)),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueueentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["calendar"],
                name="jobqueue_entry_calendar",
                where=models.Q(("calendar__isnull", False)),
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=django_jobqueue.models.columns.SparseUnique(
                fields=("held_key",), name="jobqueue_entry_held_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=django_jobqueue.models.columns.SparseUnique(
                fields=("key",), name="jobqueue_entry_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        ["on_hold", "ready", "in_process", "error", "on_hold_inactive", "finished"],
                    )
                ),
                name="jobqueue_entry_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=models.CheckConstraint(
                condition=models.Q(("priority__range", (-100, 100))), name="jobqueue_entry_priority"
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("earliest_start__isnull", False),
                    models.Q(("status__in", ["ready", "on_hold_inactive"]), _negated=True),
                    _connector="OR",
                ),
                name="jobqueue_entry_waits_for_a_time",
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=models.CheckConstraint(
                condition=models.Q(("expired", False), ("status", "finished"), _connector="OR"),
                name="jobqueue_entry_expired_is_finished",
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueueentry",
            constraint=models.CheckConstraint(
                condition=models.Q(("hold_requested", False), ("status", "in_process"), _connector="OR"),
                name="jobqueue_entry_hold_during_run",
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuelogentry",
            index=models.Index(fields=["entry", "id"], name="jobqueue_log_entry"),
        ),
        migrations.AddIndex(
            model_name="jobqueuelogentry",
            index=models.Index(fields=["started_at"], name="jobqueue_log_started"),
        ),
        migrations.AddIndex(
            model_name="jobqueuelogentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["status", "started_at"],
                name="jobqueue_log_errors",
                where=models.Q(("status", "error")),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuelogentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["category_code", "started_at"],
                name="jobqueue_log_category",
                where=models.Q(("category_code__gt", "")),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuelogentry",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["user"], name="jobqueue_log_user", where=models.Q(("user__isnull", False))
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueuelogentry",
            constraint=django_jobqueue.models.columns.SparseUnique(
                fields=("open_for",), name="jobqueue_log_one_run_per_entry"
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueuelogentry",
            constraint=django_jobqueue.models.columns.SparseUnique(
                fields=("category_slot",), name="jobqueue_log_category_slot"
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueuelogentry",
            constraint=django_jobqueue.models.columns.SparseUnique(
                fields=("key_slot",), name="jobqueue_log_key_slot"
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueuelogentry",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("ended_at__isnull", True), ("status", "in_process")),
                    models.Q(("open_for__isnull", True), ("status__in", ["success", "error"])),
                    _connector="OR",
                ),
                name="jobqueue_log_open_or_closed",
            ),
        ),
        migrations.AddConstraint(
            model_name="jobqueuelogentry",
            constraint=models.CheckConstraint(
                condition=models.Q(("cause", ""), ("status", "error"), _connector="OR"),
                name="jobqueue_log_cause",
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuenotification",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["deliver_at"],
                name="jobqueue_notification_outbox",
                where=models.Q(("deliver_at__isnull", False)),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuenotification",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["delivered_at"],
                name="jobqueue_notification_sent",
                where=models.Q(("delivered_at__isnull", False)),
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuenotification",
            index=models.Index(fields=["kind", "created_at"], name="jobqueue_notification_kind"),
        ),
        migrations.AddIndex(
            model_name="jobqueuenotification",
            index=models.Index(fields=["entry", "created_at"], name="jobqueue_notification_recent"),
        ),
    ]
