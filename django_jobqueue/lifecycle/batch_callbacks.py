"""A batch's `on_complete` and `on_success`: kept as JSON in its row, and enqueued without a new check.

What has become invalid meanwhile is refused at the run, with an alert, and so is never dropped in silence.
"""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext as _

from .. import clock, db
from ..models import JobQueueBatch, JobQueueEntry, Status
from . import edit, enqueue, planning, status, validation

_KEPT_BOOKKEEPING = ("object_caption", "owner_name", "context")


def stored(name: str, built: enqueue.Built, *, is_delayed: bool) -> dict[str, Any]:
    entry, needed = built
    if entry.unique_key:
        raise ValidationError({name: _("A batch's callback cannot have a unique key.")})
    delay = clock.aware(entry.not_before) - clock.now() if is_delayed and entry.not_before else None
    entry.earliest_start = None if is_delayed else entry.not_before
    fields = [validation.fields_by_name()[column] for column in sorted(edit.changed_fields(entry))]
    return {
        "columns": {
            field.attname: _as_json(field, entry)
            for field in fields
            if field.editable or field.name in _KEPT_BOOKKEEPING
        },
        "delay": None if delay is None else delay.total_seconds(),
        "run_after": list(map(str, needed)),
    }


def _as_json(field: Any, entry: JobQueueEntry) -> object:
    value = getattr(entry, field.attname)
    return value if value is None or isinstance(field, models.JSONField) else field.value_to_string(entry)


def enqueue_stored(batch: JobQueueBatch, name: str) -> None:
    """Inside the transaction that has the batch's row locked."""
    if not (callback := batch.callbacks.get(name)):
        return
    now = clock.now()
    entry = JobQueueEntry(batch_id=batch.pk, batch_callback=name)
    for column, text in callback["columns"].items():
        field = validation.fields_by_name()[column]
        value = text if isinstance(field, models.JSONField) else field.to_python(text)
        # Without its owner the entry keeps `owner_name`, and is refused.
        is_gone = field.is_relation and not db.rows(field.related_model).filter(pk=value).exists()
        setattr(entry, column, None if is_gone else value)
    if callback["delay"] is not None:
        entry.earliest_start = clock.stored_start(now + timedelta(seconds=callback["delay"]))
    entry.not_before = entry.earliest_start
    entry.scheduled_for = entry.earliest_start = entry.earliest_start or clock.stored(now)
    with planning.logging_schedule_errors(entry):
        if (schedule := planning.usable_schedule(entry)) and (first := schedule.first(now)):
            planning.plan(entry, first)
    status.move(entry, Status.READY, now)
    needed = db.rows(JobQueueEntry).filter(pk__in=map(UUID, callback["run_after"]))
    enqueue.store([(entry, list(needed.values_list("pk", flat=True)))])
