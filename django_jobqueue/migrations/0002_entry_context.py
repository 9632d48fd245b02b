from django.db import migrations

import django_jobqueue.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="jobqueueentry",
            name="context",
            field=django_jobqueue.models.columns.DeepJSONField(
                blank=True, editable=False, null=True, verbose_name="Context"
            ),
        ),
    ]
