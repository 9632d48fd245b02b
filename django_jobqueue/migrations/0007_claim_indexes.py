from django.db import migrations, models

from django_jobqueue.db.indexes import AddIndexOnline, RemoveIndexOnline
from django_jobqueue.models.columns import SparseIndex


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_jobqueue", "0006_blocked_by"),
    ]

    operations = [
        AddIndexOnline(
            model_name="jobqueueentry",
            index=SparseIndex(
                name="jobqueue_entry_unblocked",
                fields=["status", "blocked_by", "priority", "category", "earliest_start", "id"],
                where=models.Q(status="ready"),
            ),
        ),
        AddIndexOnline(
            model_name="jobqueueentry",
            index=SparseIndex(
                name="jobqueue_entry_key_line",
                fields=["concurrency_key", "status", "scheduled_for", "id"],
                where=~models.Q(concurrency_key=""),
            ),
        ),
        RemoveIndexOnline(model_name="jobqueueentry", name="jobqueue_entry_in_line"),
    ]
