"""New entries that are Ready from the start."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from ... import clock, registry
from .. import database, validation
from ..choices import Status
from ..entry import JobQueueEntry
from . import editing, modify_event, planning, row, unique_keys

_RECURRING_ONLY = ("minutes_between_runs", "next_run_date_formula", "cron")


def enqueue(reference: registry.ObjectReference, fields: Mapping[str, Any]) -> JobQueueEntry:
    entry, needed = _build(registry.resolve(reference), fields)
    return _insert([(entry, needed)])[0]


def enqueue_many(
    reference: registry.ObjectReference, entries: Iterable[Mapping[str, Any]]
) -> list[JobQueueEntry]:
    obj, built = registry.resolve(reference), []
    for index, fields in enumerate(entries):
        try:
            built.append(_build(obj, fields))
        except ValidationError as error:
            error.add_note(f"In entry {index} of enqueue_many(), counted from 0.")
            raise
    return _insert(built) if built else []


def _build(obj: registry.RegisteredObject, fields: Mapping[str, Any]) -> tuple[JobQueueEntry, list[Any]]:
    if not isinstance(fields, Mapping):
        raise ValidationError(_("An entry's fields must be a mapping, not %.100r.") % (fields,))
    validation.check_settable(fields)
    fields = dict(fields)
    if "object_type" in fields or "object_id" in fields:
        raise ValidationError({"object_id": _("The first argument names the object.")})
    needed = _prerequisites(fields.pop("run_after", None))
    try:
        entry = JobQueueEntry(object_type=obj.type, object_id=obj.id, **fields)
        entry._prepare_related_fields_for_save(operation_name="enqueue")  # type: ignore[attr-defined]
    except ValueError as error:
        raise ValidationError(str(error)) from None
    editing.prepare_new(entry)
    if not entry.recurring and (name := next((n for n in _RECURRING_ONLY if getattr(entry, n)), None)):
        raise ValidationError({name: _("This needs recurring=True.")})
    now = clock.now()
    if planning.is_past_expiration(entry, now):
        raise ValidationError({"expiration": _("The expiration has already passed.")})
    first = validation.valid_schedule(entry).first(now)
    if first is None:
        raise ValidationError({"recurring": _("The schedule has no further start.")})
    planning.plan(entry, first)
    row.move(entry, Status.READY, now)
    return entry, needed


def _prerequisites(given: Any) -> list[Any]:
    if given is None:
        return []
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    try:
        wanted = {JobQueueEntry._meta.pk.to_python(getattr(item, "pk", item)) for item in items}
    except ValidationError as error:
        raise ValidationError({"run_after": error.messages}) from None
    found = set(database.rows(JobQueueEntry).filter(pk__in=wanted).values_list("pk", flat=True))
    if missing := wanted - found:
        raise ValidationError({"run_after": _("The entry %s does not exist.") % missing.pop()})
    return sorted(found)


def _insert(built: list[tuple[JobQueueEntry, list[Any]]]) -> list[JobQueueEntry]:
    rows, link = database.rows(JobQueueEntry), JobQueueEntry.run_after.through
    holders: dict[Any, JobQueueEntry] = {}
    with database.write_transaction():
        rows.bulk_create([entry for entry, needed in built if not entry.unique_key], batch_size=500)
        # Two batches that share keys would deadlock if they took them in different orders.
        for entry in sorted(
            (entry for entry, needed in built if entry.unique_key), key=lambda e: e.unique_key
        ):
            if holder := unique_keys.write_or_find_holder(entry, lambda: rows.bulk_create([entry])):  # noqa: B023
                holders[entry.pk] = holder
        new = [(entry, needed) for entry, needed in built if entry.pk not in holders]
        database.rows(link).bulk_create(
            link(from_jobqueueentry_id=entry.pk, to_jobqueueentry_id=other)
            for entry, needed in new
            for other in needed
        )
        for entry, _needed in new:
            entry._mark_clean()
            modify_event.send(entry)
        database.wake_dispatchers()
    return [holders.get(entry.pk, entry) for entry, needed in built]
