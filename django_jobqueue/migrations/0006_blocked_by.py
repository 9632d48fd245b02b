from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0005_claim_ahead"),
    ]

    operations = [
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
    ]
