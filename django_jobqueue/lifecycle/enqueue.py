"""New entries that are Ready from the start."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db, registry
from ..models.choices import Status
from ..models.columns import time_ordered_id
from ..models.entry import JobQueueEntry
from . import creating, inserting, planning, prerequisites, receivers, status, unique_keys, validation
from .express import project_listens

_RECURRING_ONLY = ("minutes_between_runs", "next_run_date_formula", "cron")


#: Fields that change nothing else about an entry, and so can differ between copies of one.
_INDEPENDENT = frozenset(
    {"parameter_string", "parameters", "description", "priority", "unique_key", "concurrency_key"}
)

#: A new entry, and the IDs of its prerequisites.
Built = tuple[JobQueueEntry, list[Any]]


def enqueue(reference: registry.ObjectReference, fields: Mapping[str, Any]) -> JobQueueEntry:
    return _store([_build(registry.resolve(reference), fields, clock.now())])[0]


def enqueue_many(
    reference: registry.ObjectReference, entries: Iterable[Mapping[str, Any]]
) -> list[JobQueueEntry]:
    # One time for all, so that they start in the order given.
    obj, now, built = registry.resolve(reference), clock.now(), []
    models: dict[object, tuple[dict[str, Any], list[Any]]] = {}
    for index, fields in enumerate(entries):
        try:
            kind = _kind(fields)
            if model := models.get(kind):
                built.append((_copy(obj, model[0], fields), model[1]))
            else:
                built.append(_build(obj, fields, now))
                models[kind] = built[-1][0]._values(), built[-1][1]
        except ValidationError as error:
            error.add_note(f"In entry {index} of enqueue_many(), counted from 0.")
            raise
    return _store(built) if built else []


def _kind(fields: Mapping[str, Any]) -> object:
    """Equal for mappings that differ only in independent fields, so the rest is checked once."""
    try:
        kind = tuple(
            name if name in _INDEPENDENT else (name, type(value), value, getattr(value, "fold", 0))
            for name, value in fields.items()
        )
        hash(kind)
    except (TypeError, AttributeError):
        return object()
    return kind


def _copy(obj: registry.RegisteredObject, model: dict[str, Any], fields: Mapping[str, Any]) -> JobQueueEntry:
    own = {name: value for name, value in fields.items() if name in _INDEPENDENT}
    entry = JobQueueEntry._from_values(model, None)
    entry.__dict__.update(own, id=time_ordered_id())
    validation.clean_values(entry, own)
    if "parameters" in own or "parameter_string" in own:
        validation.check_parameters(entry, obj)
    entry.description = entry.description or entry.object_caption
    return entry


def _build(obj: registry.RegisteredObject, fields: Mapping[str, Any], now: datetime) -> Built:
    if not isinstance(fields, Mapping):
        raise ValidationError(_("An entry's fields must be a mapping, not %.100r.") % (fields,))
    validation.check_settable(fields)
    fields = dict(fields)
    if "object_type" in fields or "object_id" in fields:
        raise ValidationError({"object_id": _("The first argument names the object.")})
    needed = prerequisites.resolve(fields.pop("run_after", obj.defaults.get("run_after")))
    try:
        entry = JobQueueEntry(object_type=obj.type, object_id=obj.id, **fields)
        entry._prepare_related_fields_for_save(operation_name="enqueue")  # type: ignore[attr-defined]
    except ValueError as error:
        raise ValidationError(str(error)) from None
    creating.prepare_new(entry)
    if not entry.recurring and (name := next((n for n in _RECURRING_ONLY if getattr(entry, n)), None)):
        raise ValidationError({name: _("This needs recurring=True.")})
    if planning.is_past_expiration(entry, now):
        raise ValidationError({"expiration": _("The expiration has already passed.")})
    first = validation.valid_schedule(entry).first(now)
    if first is None:
        raise ValidationError({"recurring": _("The schedule has no further start.")})
    planning.plan(entry, first)
    status.move(entry, Status.READY, now)
    return entry, needed


def _store(built: list[Built]) -> list[JobQueueEntry]:
    (first, first_needs), *others = built
    alone = not (others or first_needs or first.unique_key or project_listens())
    holders: dict[Any, JobQueueEntry] = {}
    # A single statement needs no transaction around it, though SQLite's wait for the lock does.
    with nullcontext() if alone and db.connection().vendor != "sqlite" else db.write_transaction():
        inserting.insert([entry for entry, _needed in built if not entry.unique_key])
        # Two batches that share keys would deadlock if they took them in different orders.
        for entry in sorted(
            (entry for entry, _needed in built if entry.unique_key),
            key=lambda e: unique_keys.digest(e.unique_key) or "",
        ):
            if holder := unique_keys.write_or_find_holder(entry, partial(inserting.insert, [entry])):
                holders[entry.pk] = holder
        new = [(entry, needed) for entry, needed in built if entry.pk not in holders] if holders else built
        link = JobQueueEntry.run_after.through
        if links := [
            link(from_jobqueueentry_id=entry.pk, to_jobqueueentry_id=other)
            for entry, needed in new
            for other in needed
        ]:
            db.rows(link).bulk_create(links)
        for entry, _needed in new:
            receivers.send(entry)
    return [holders.get(entry.pk, entry) if holders else entry for entry, _needed in built]
