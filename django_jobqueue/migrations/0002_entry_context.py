from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import django_jobqueue.models.columns
from django_jobqueue.db import json_columns


def store_json_as_text(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Only on Oracle's MySQL. A large table is left to its operator, whom the check W022 tells."""
    for name in ("JobQueueEntry", "JobQueueLogEntry"):
        table = apps.get_model("django_jobqueue", name)._meta.db_table
        json_columns.convert_if_small(schema_editor.connection, table)


class Migration(migrations.Migration):
    dependencies = [
        ("django_jobqueue", "0001_initial"),
    ]

    operations = [
        # First, because MySQL cannot roll a migration back, and this step can be repeated.
        migrations.RunPython(
            store_json_as_text, migrations.RunPython.noop, atomic=False, hints={"model_name": "jobqueueentry"}
        ),
        migrations.AddField(
            model_name="jobqueueentry",
            name="context",
            field=django_jobqueue.models.columns.DeepJSONField(
                blank=True, editable=False, null=True, verbose_name="Context"
            ),
        ),
    ]
