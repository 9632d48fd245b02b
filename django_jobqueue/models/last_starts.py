"""What started last, for rate limits and for turns between partitions.

Not on the category's row: on MySQL, locking that would wait for any transaction that has enqueued into it.
"""

from django.db import models

from .base import QueueModel


class JobQueueRate(QueueModel):
    category = models.CharField(max_length=50, unique=True)
    #: Seconds since 1970 by the database's clock.
    last_start = models.FloatField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.category


class JobQueueTurn(QueueModel):
    #: Its priority and category.
    lane = models.CharField(max_length=60, unique=True)
    #: NULL stands for the entries of release 1, which have NULL too.
    last_partition = models.CharField(max_length=190, null=True, blank=True)  # noqa: DJ001

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.lane
