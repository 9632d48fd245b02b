import django.db.models.deletion
from django.db import migrations, models

import django_jobqueue.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0007_claim_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="JobQueueCheckpoint",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="django_jobqueue.jobqueueentry",
                    ),
                ),
                ("log_id", models.BigIntegerField()),
                ("cycle", models.CharField(blank=True, max_length=100)),
                ("state", django_jobqueue.models.columns.DeepJSONField(blank=True, null=True)),
            ],
            options={
                "default_permissions": (),
            },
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
            model_name="jobqueuelogentry",
            name="snoozed",
            field=models.BooleanField(editable=False, null=True, verbose_name="Snoozed"),
        ),
        migrations.AddField(
            model_name="jobqueuelogentry",
            name="unique_slot",
            field=models.CharField(blank=True, editable=False, max_length=255, null=True),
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
    ]
