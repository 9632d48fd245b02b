from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0002_entry_context"),
    ]

    operations = [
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
    ]
