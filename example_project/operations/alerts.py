"""The company's own alert rule, as a subscriber to the entry's modify event."""

import logging
from typing import Any

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from django_jobqueue.models import JobQueueEntry

from .models import Alert

logger = logging.getLogger(__name__)

#: As in Business Central, the numbers above this one are the company's own objects.
STANDARD_OBJECTS_END = 50000


@receiver(post_save, sender=JobQueueEntry)
def alert_on_final_failure(instance: JobQueueEntry, **kwargs: Any) -> None:
    is_ours = instance.object_type == "codeunit" and instance.object_number > STANDARD_OBJECTS_END
    # A batch raises one alert for all its members.
    if not (is_ours and instance.is_final_failure()) or instance.is_batch_member:
        return
    # The row commits with the failure itself. Whatever leaves the database waits for that commit.
    alert = Alert.objects.create(
        object_number=instance.object_number,
        message=f"Codeunit {instance.object_id} failed for good on attempt {instance.attempts}: "
        f"{instance.error_message}",
    )
    transaction.on_commit(lambda: logger.error("%s", alert))
