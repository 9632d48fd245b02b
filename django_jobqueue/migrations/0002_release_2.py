"""From 0.1.0 to 0.2.0. Dispatchers of 0.1.0 may work meanwhile, and it can be run again if interrupted."""

import re
from functools import partial

from django.apps.registry import Apps
from django.conf import settings
from django.core import validators
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from django_jobqueue.clock import stored_now
from django_jobqueue.db import json_columns
from django_jobqueue.db.operations import AddSparseUnique, Online, with_short_lock_waits
from django_jobqueue.models.columns import DeepJSONField, SparseIndex, SparseUnique, time_ordered_id

TABLES = [
    migrations.CreateModel(
        name="JobQueueCheckpoint",
        fields=[
            (
                "entry",
                models.OneToOneField(
                    db_constraint=False,
                    on_delete=models.CASCADE,
                    primary_key=True,
                    related_name="+",
                    serialize=False,
                    to="django_jobqueue.jobqueueentry",
                ),
            ),
            ("log_id", models.BigIntegerField()),
            ("cycle", models.CharField(blank=True, max_length=100)),
            ("state", DeepJSONField(blank=True, null=True)),
        ],
        options={
            "default_permissions": (),
        },
    ),
    migrations.CreateModel(
        name="JobQueueBatch",
        fields=[
            (
                "id",
                models.UUIDField(
                    default=time_ordered_id,
                    editable=False,
                    primary_key=True,
                    serialize=False,
                    verbose_name="ID",
                ),
            ),
            ("description", models.CharField(blank=True, max_length=250, verbose_name="Description")),
            (
                "owner_name",
                models.CharField(blank=True, editable=False, max_length=255, verbose_name="Owner"),
            ),
            (
                "status",
                models.CharField(
                    choices=[
                        ("running", "Running"),
                        ("succeeded", "Succeeded"),
                        ("failed", "Failed"),
                        ("cancelled", "Cancelled"),
                    ],
                    default="running",
                    editable=False,
                    max_length=10,
                    verbose_name="Status",
                ),
            ),
            (
                "created_at",
                models.DateTimeField(default=stored_now, editable=False, verbose_name="Created"),
            ),
            (
                "completed_at",
                models.DateTimeField(blank=True, editable=False, null=True, verbose_name="Completed"),
            ),
            (
                "cancelled_at",
                models.DateTimeField(blank=True, editable=False, null=True, verbose_name="Cancelled"),
            ),
            (
                "cancelled_by",
                models.CharField(blank=True, editable=False, max_length=255, verbose_name="Cancelled By"),
            ),
            (
                "callbacks",
                DeepJSONField(blank=True, default=dict, editable=False),
            ),
            ("has_alerted", models.BooleanField(default=False, editable=False)),
            ("deleted_succeeded", models.BigIntegerField(default=0, editable=False)),
            ("deleted_others", models.BigIntegerField(default=0, editable=False)),
            (
                "counts_when_blocked",
                DeepJSONField(blank=True, editable=False, null=True),
            ),
            (
                "user",
                models.ForeignKey(
                    blank=True,
                    db_constraint=False,
                    editable=False,
                    null=True,
                    on_delete=models.SET_NULL,
                    related_name="+",
                    to=settings.AUTH_USER_MODEL,
                    verbose_name="User ID",
                ),
            ),
        ],
        options={
            "verbose_name": "Job Queue Batch",
            "verbose_name_plural": "Job Queue Batches",
            "default_permissions": ["view"],
        },
    ),
    migrations.CreateModel(
        name="JobQueueRate",
        fields=[
            (
                "id",
                models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
            ),
            ("category", models.CharField(max_length=50, unique=True)),
            ("last_start", models.FloatField(default=0)),
        ],
        options={
            "default_permissions": (),
        },
    ),
    migrations.CreateModel(
        name="JobQueueTurn",
        fields=[
            (
                "id",
                models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
            ),
            ("lane", models.CharField(max_length=60, unique=True)),
            ("last_partition", models.CharField(blank=True, max_length=190, null=True)),
        ],
        options={
            "default_permissions": (),
        },
    ),
]

COLUMNS = [
    migrations.AddField(
        model_name="jobqueuecategory",
        name="claim_ahead",
        field=models.PositiveSmallIntegerField(
            blank=True,
            help_text=(
                "Speeds up very short jobs. Empty means 1. It has no effect on an entry's last attempt, "
                "so none while Maximum No. of Attempts to Run is 1."
            ),
            null=True,
            validators=[
                validators.MinValueValidator(1),
                validators.MaxValueValidator(100),
            ],
            verbose_name="Jobs Claimed at a Time",
        ),
    ),
    migrations.AddField(
        model_name="jobqueuecategory",
        name="max_per_partition",
        field=models.PositiveIntegerField(
            blank=True,
            help_text="Entries without a partition are not counted. Empty means no limit.",
            null=True,
            validators=[validators.MinValueValidator(1)],
            verbose_name="Maximum Jobs at Once per Partition",
        ),
    ),
    migrations.AddField(
        model_name="jobqueuecategory",
        name="rate_limit",
        field=models.CharField(
            blank=True,
            help_text="Starts across all machines, spaced evenly: 10/s, 100/min, 5000/h or 200/d.",
            max_length=16,
            null=True,
            validators=[
                validators.RegexValidator(
                    re.compile("\\A([1-9][0-9]{0,8})/(s|min|h|d)\\Z"),
                    "Write it like 10/s, 100/min, 5000/h or 200/d.",
                    "invalid",
                )
            ],
            verbose_name="Rate Limit",
        ),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="context",
        field=DeepJSONField(blank=True, editable=False, null=True, verbose_name="Context"),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="blocked_by",
        field=models.UUIDField(blank=True, editable=False, null=True),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="blocks_others",
        field=models.BooleanField(blank=True, editable=False, null=True),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="cancel_requested",
        field=models.BooleanField(editable=False, null=True, verbose_name="Cancel Requested"),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="cancelled",
        field=models.BooleanField(editable=False, null=True, verbose_name="Cancelled"),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="snooze_message",
        field=models.TextField(blank=True, editable=False, null=True, verbose_name="Snoozed"),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="state_resets",
        field=models.IntegerField(blank=True, editable=False, null=True),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="unique_until",
        field=models.CharField(
            choices=[("end", "It has ended"), ("start", "It starts")],
            max_length=5,
            null=True,
            verbose_name="Unique Until",
        ),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="batch_callback",
        field=models.CharField(
            blank=True,
            choices=[("on_complete", "On Complete"), ("on_success", "On Success")],
            editable=False,
            max_length=11,
            null=True,
        ),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="partition",
        field=models.CharField(
            blank=True,
            help_text="Such as a tenant. Within a category and priority, partitions take turns.",
            max_length=190,
            null=True,
            verbose_name="Partition",
        ),
    ),
    migrations.AddField(
        model_name="jobqueueentry",
        name="batch",
        field=models.ForeignKey(
            blank=True,
            db_constraint=False,
            db_index=False,
            editable=False,
            null=True,
            on_delete=models.SET_NULL,
            related_name="+",
            to="django_jobqueue.jobqueuebatch",
            verbose_name="Batch",
        ),
    ),
    migrations.AlterField(
        model_name="jobqueueevent",
        name="action",
        field=models.CharField(
            choices=[
                ("create", "Created"),
                ("edit", "Edited"),
                ("set_status_to_ready", "Set Status to Ready"),
                ("set_on_hold", "Set On Hold"),
                ("restart", "Restart"),
                ("run_once", "Run Once (Foreground)"),
                ("run_now", "Run Now"),
                ("stop", "Stop"),
                ("cancel", "Cancel"),
                ("wake", "Wake"),
                ("skip", "Skipped"),
            ],
            max_length=20,
            verbose_name="Action",
        ),
    ),
    migrations.AddField(
        model_name="jobqueuelogentry",
        name="snoozed",
        field=models.BooleanField(editable=False, null=True, verbose_name="Snoozed"),
    ),
    migrations.AddField(
        model_name="jobqueuelogentry",
        name="unique_slot",
        field=models.CharField(blank=True, editable=False, max_length=255, null=True),
    ),
    migrations.AddField(
        model_name="jobqueuelogentry",
        name="partition",
        field=models.CharField(blank=True, max_length=190, null=True, verbose_name="Partition"),
    ),
    migrations.AddField(
        model_name="jobqueuelogentry",
        name="partition_slot",
        field=models.CharField(blank=True, editable=False, max_length=64, null=True),
    ),
    migrations.AddField(
        model_name="jobqueuenotification",
        name="error",
        field=models.TextField(blank=True, editable=False, null=True),
    ),
    migrations.AddField(
        model_name="jobqueuenotification",
        name="object_name",
        field=models.TextField(blank=True, editable=False, null=True),
    ),
    migrations.AddField(
        model_name="jobqueuenotification",
        name="part",
        field=models.UUIDField(blank=True, editable=False, null=True),
    ),
    migrations.AddField(
        model_name="jobqueuenotification",
        name="refused",
        field=models.BooleanField(blank=True, editable=False, null=True),
    ),
    migrations.AlterField(
        model_name="jobqueuenotification",
        name="kind",
        field=models.CharField(
            choices=[
                ("final_failure", "Final failure"),
                ("recovered", "Recovered"),
                ("success", "Success"),
                ("late", "Late"),
                ("backlog", "Backlog"),
                ("report", "Report"),
                ("batch", "Batch summary"),
            ],
            max_length=16,
            verbose_name="Kind",
        ),
    ),
    migrations.AddField(
        model_name="jobqueuerunner",
        name="troubles",
        field=models.JSONField(blank=True, null=True),
    ),
    migrations.AddField(
        model_name="jobqueuerunner",
        name="troubles_until",
        field=models.FloatField(blank=True, null=True),
    ),
]

INDEXES = [
    migrations.AddIndex(
        model_name="jobqueuebatch",
        index=models.Index(fields=["completed_at"], name="jobqueue_batch_completed"),
    ),
    migrations.AddIndex(
        model_name="jobqueuebatch",
        index=models.Index(fields=["created_at"], name="jobqueue_batch_created"),
    ),
    migrations.AddIndex(
        model_name="jobqueueentry",
        index=SparseIndex(
            name="jobqueue_entry_unblocked",
            fields=["status", "blocked_by", "priority", "category", "earliest_start", "id"],
            where=models.Q(status="ready"),
        ),
    ),
    migrations.AddIndex(
        model_name="jobqueueentry",
        index=SparseIndex(
            name="jobqueue_entry_key_line",
            fields=["concurrency_key", "status", "scheduled_for", "id"],
            where=~models.Q(concurrency_key=""),
        ),
    ),
    migrations.AddIndex(
        model_name="jobqueueentry",
        index=SparseIndex(
            fields=["record_id", "record_type"],
            name="jobqueue_entry_record",
            where=models.Q(("record_id", ""), _negated=True),
        ),
    ),
    migrations.AddIndex(
        model_name="jobqueueentry",
        index=SparseIndex(
            fields=["status", "blocked_by", "priority", "category", "partition", "earliest_start", "id"],
            name="jobqueue_entry_turns",
            where=models.Q(("status", "ready")),
        ),
    ),
    migrations.AddIndex(
        model_name="jobqueueentry",
        index=SparseIndex(
            fields=["batch", "status", "batch_callback", "cancelled", "expired"],
            name="jobqueue_entry_batch",
            where=models.Q(("batch__isnull", False)),
        ),
    ),
    migrations.AddIndex(
        model_name="jobqueueevent",
        index=SparseIndex(
            fields=["action", "created_at"],
            name="jobqueue_event_pruned",
            where=models.Q(("action__in", ["wake", "skip"])),
        ),
    ),
    AddSparseUnique(
        model_name="jobqueuelogentry",
        constraint=SparseUnique(fields=("unique_slot",), name="jobqueue_log_unique_slot"),
    ),
    AddSparseUnique(
        model_name="jobqueuelogentry",
        constraint=SparseUnique(fields=("partition_slot",), name="jobqueue_log_partition_slot"),
    ),
    migrations.RemoveIndex(model_name="jobqueueentry", name="jobqueue_entry_in_line"),
]


def store_json_as_text(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Only on Oracle's MySQL. A large table is left to its operator, whom the check W022 tells."""
    connection = schema_editor.connection
    for name in ("JobQueueEntry", "JobQueueLogEntry"):
        table = apps.get_model("django_jobqueue", name)._meta.db_table
        convert = partial(json_columns.convert_if_small, connection, table)
        with_short_lock_waits(connection, convert, f"Store the JSON of {table} as text")


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_jobqueue", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunPython(
            store_json_as_text, migrations.RunPython.noop, hints={"model_name": "jobqueueentry"}
        ),
        *map(Online, [*TABLES, *COLUMNS, *INDEXES]),
    ]
