from django.db import migrations, models

from django_jobqueue.db.indexes import AddIndexOnline, AddUniqueOnline
from django_jobqueue.models.columns import SparseIndex, SparseUnique


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_jobqueue", "0010_batches_and_limits"),
    ]

    operations = [
        AddUniqueOnline(
            model_name="jobqueuelogentry",
            constraint=SparseUnique(fields=("partition_slot",), name="jobqueue_log_partition_slot"),
        ),
        AddIndexOnline(
            model_name="jobqueueentry",
            index=SparseIndex(
                fields=["status", "blocked_by", "priority", "category", "partition", "earliest_start", "id"],
                name="jobqueue_entry_turns",
                where=models.Q(("status", "ready")),
            ),
        ),
        AddIndexOnline(
            model_name="jobqueueentry",
            index=SparseIndex(
                fields=["batch", "status", "batch_callback", "cancelled", "expired"],
                name="jobqueue_entry_batch",
                where=models.Q(("batch__isnull", False)),
            ),
        ),
    ]
