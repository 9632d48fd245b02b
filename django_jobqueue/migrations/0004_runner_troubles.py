from django.db import migrations, models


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
    ]
