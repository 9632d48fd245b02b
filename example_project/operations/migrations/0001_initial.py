from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("raised_at", models.DateTimeField(auto_now_add=True)),
                ("object_number", models.PositiveIntegerField()),
                ("message", models.TextField()),
                ("resolved", models.BooleanField(default=False)),
            ],
        ),
    ]
