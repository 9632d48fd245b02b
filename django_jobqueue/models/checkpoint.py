from django.db import models

from .base import QueueModel
from .columns import DeepJSONField


class JobQueueCheckpoint(QueueModel):
    """An entry's `job.state`. In a table of its own, so that an uncommitted one locks no entry and no run."""

    # No constraint: checking it would lock the entry.
    entry = models.OneToOneField(
        "django_jobqueue.JobQueueEntry",
        models.CASCADE,
        primary_key=True,
        related_name="+",
        db_constraint=False,
    )
    #: The last run that read or wrote the state. An earlier one no longer may.
    log_id = models.BigIntegerField()
    #: The state counts only while the entry's cycle is still this one.
    cycle = models.CharField(max_length=100, blank=True)
    state = DeepJSONField(null=True, blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)
