import re

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import django_jobqueue.clock
import django_jobqueue.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0009_record_and_unique_slot_indexes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="JobQueueBatch",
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
                    models.DateTimeField(
                        default=django_jobqueue.clock.stored_now, editable=False, verbose_name="Created"
                    ),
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
                    django_jobqueue.models.columns.DeepJSONField(blank=True, default=dict, editable=False),
                ),
                ("has_alerted", models.BooleanField(default=False, editable=False)),
                ("deleted_succeeded", models.BigIntegerField(default=0, editable=False)),
                ("deleted_others", models.BigIntegerField(default=0, editable=False)),
                (
                    "counts_when_blocked",
                    django_jobqueue.models.columns.DeepJSONField(blank=True, editable=False, null=True),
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
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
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
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lane", models.CharField(max_length=60, unique=True)),
                ("last_partition", models.CharField(blank=True, max_length=190, null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="jobqueuecategory",
            name="max_per_partition",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="Entries without a partition are not counted. Empty means no limit.",
                null=True,
                validators=[django.core.validators.MinValueValidator(1)],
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
                    django.core.validators.RegexValidator(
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
            model_name="jobqueuelogentry",
            name="partition",
            field=models.CharField(blank=True, max_length=190, null=True, verbose_name="Partition"),
        ),
        migrations.AddField(
            model_name="jobqueuelogentry",
            name="partition_slot",
            field=models.CharField(blank=True, editable=False, max_length=64, null=True),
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
            model_name="jobqueuebatch",
            name="user",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="User ID",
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
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="django_jobqueue.jobqueuebatch",
                verbose_name="Batch",
            ),
        ),
        migrations.AddIndex(
            model_name="jobqueuebatch",
            index=models.Index(fields=["completed_at"], name="jobqueue_batch_completed"),
        ),
        migrations.AddIndex(
            model_name="jobqueuebatch",
            index=models.Index(fields=["created_at"], name="jobqueue_batch_created"),
        ),
    ]
