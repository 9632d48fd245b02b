from django.db import migrations, models

import django_jobqueue.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0003_notification_digests"),
    ]

    operations = [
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
        migrations.AddIndex(
            model_name="jobqueueevent",
            index=django_jobqueue.models.columns.SparseIndex(
                fields=["action", "created_at"],
                name="jobqueue_event_pruned",
                where=models.Q(("action__in", ["wake", "skip"])),
            ),
        ),
    ]
