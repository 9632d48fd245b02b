from django.db import migrations, models

from django_jobqueue.db.indexes import AddIndexOnline, AddUniqueOnline
from django_jobqueue.models.columns import SparseIndex, SparseUnique


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_jobqueue", "0008_cancel_snooze_checkpoint"),
    ]

    operations = [
        AddIndexOnline(
            model_name="jobqueueentry",
            index=SparseIndex(
                fields=["record_id", "record_type"],
                name="jobqueue_entry_record",
                where=models.Q(("record_id", ""), _negated=True),
            ),
        ),
        AddUniqueOnline(
            model_name="jobqueuelogentry",
            constraint=SparseUnique(fields=("unique_slot",), name="jobqueue_log_unique_slot"),
        ),
    ]
