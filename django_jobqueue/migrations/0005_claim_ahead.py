import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0004_runner_troubles"),
    ]

    operations = [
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
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(100),
                ],
                verbose_name="Jobs Claimed at a Time",
            ),
        ),
    ]
