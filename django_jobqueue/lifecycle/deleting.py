"""Deleting entries and runs without their large columns, unless a project's receiver may read those."""

from collections.abc import Sequence
from typing import Any

from django.db import models
from django.db.models.signals import post_delete, pre_delete

from .. import db, limits
from ..db import portions
from ..models import JobQueueEntry, JobQueueLogEntry
from ..models.log_entry import RunQuerySet
from . import receivers
from .model_receivers import receiver_with_proxies

_BULKY_FIELDS: dict[object, tuple[str, ...]] = {
    JobQueueEntry: limits.BULKY_ENTRY_FIELDS,
    JobQueueLogEntry: RunQuerySet.BULKY_FIELDS,
}


def delete(model: type[models.Model], keys: Sequence[Any]) -> int:
    """Inside the caller's transaction. Returns how many of the model's own rows went."""
    rows = db.rows(model)
    bulky = _BULKY_FIELDS.get(model._meta.concrete_model, ())
    if bulky and _project_listens(model):
        parts = [
            rows.filter(pk__in=some) for some in portions.of_keys(rows, keys, portions.length_of(*bulky))
        ]
    else:
        parts = [rows.filter(pk__in=keys).defer(*bulky)]
    return sum(part.delete()[1].get(model._meta.label, 0) for part in parts)


def _project_listens(model: type[models.Model]) -> bool:
    signals = (pre_delete, post_delete)
    if model is not JobQueueEntry:
        return any(signal.has_listeners(model) for signal in signals)
    return not all(receivers.is_own(each) for signal in signals for each in receivers.connected(signal))


@receiver_with_proxies(pre_delete, JobQueueEntry)
def load_deferred_fields(sender: type[JobQueueEntry], instance: JobQueueEntry, **kwargs: object) -> None:
    """By the time of `post_delete` there is no row to load them from."""
    if (deferred := instance.get_deferred_fields()) and _project_listens(sender):
        instance.refresh_from_db(fields=deferred)
