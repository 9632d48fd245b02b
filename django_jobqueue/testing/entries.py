"""Building and finding entries in tests."""

from collections.abc import Mapping
from typing import Any

from django.db import models

from .. import db, registry
from ..lifecycle import request_page, validation
from ..models import JobQueueEntry, Status, tracking

_MOST_SHOWN = 10


def entry_change(
    before: Mapping[str, Any] | None = None, after: Mapping[str, Any] | None = None
) -> JobQueueEntry:
    """The instance that a `post_save` receiver would get. Nothing is stored or sent.

    A field that only `before` names keeps its value. Without `before`, the entry was just created.
    """
    entry = JobQueueEntry()
    entry._state.db = db.alias()
    entry._state.adding = False
    _assign(entry, before or {})
    previous = tracking.current(entry)
    _assign(entry, after or {})
    tracking.mark_stored(entry, before=None if before is None else previous | {"id": entry.pk})
    return entry


def _assign(entry: JobQueueEntry, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name == "record":
            entry.record = value
            continue
        field = _field(name)
        if name == "status" and value not in Status.values:
            raise ValueError(f"{value!r} is not a status. They are: {', '.join(Status.values)}.")
        if isinstance(value, models.Model):
            setattr(entry, field.name, value)
        else:
            setattr(entry, field.attname, field.to_python(value))
    if obj := registry.find(entry.object_type, entry.object_id):
        entry.object_caption = entry.object_caption or str(obj.caption)
        entry.description = entry.description or entry.object_caption


def _field(name: str) -> Any:
    if name not in validation.fields_by_name():
        raise TypeError(f"An entry has no field {name!r}.")
    return validation.fields_by_name()[name]


def assert_enqueued(obj: registry.ObjectReference, **fields: Any) -> JobQueueEntry:
    """Fail unless an entry of the object, with these values, has been Ready. Returns the newest such entry.

    Entries that `schedule()` declares count only if `key` is among the fields.
    """
    registered = registry.resolve(obj)
    wanted = {name: _as_stored(registered, name, value) for name, value in fields.items()}
    entries = db.rows(JobQueueEntry).filter(
        object_type=registered.type,
        object_id__in=registered.ids,
        last_ready_state__isnull=False,
        key__isnull="key" not in fields,
    )
    others = []
    for entry in entries.order_by("-created_at", "-pk"):
        actual = {name: _value_of(entry, name) for name in wanted}
        if actual == wanted:
            return entry
        others.append({name: value for name, value in actual.items() if value != wanted[name]})
    message = f"No entry of {registered.name} was enqueued"
    if others:
        lines = "".join(f"\n  {differing}" for differing in others[:_MOST_SHOWN])
        raise AssertionError(f"{message} with {wanted}. The {len(others)} that were have:{lines}")
    raise AssertionError(f"{message}.")


def _as_stored(obj: registry.RegisteredObject, name: str, value: Any) -> Any:
    if name == "record":
        return value
    if name == "run_after":
        return {getattr(each, "pk", each) for each in value}
    field = _field(name)
    if field.is_relation:
        return getattr(value, "pk", value)
    if name == "parameters":
        return request_page.stored_for(obj, value) if obj.signature else request_page.as_stored(value)
    return validation.clean_value(field, value) if field.editable else value


def _value_of(entry: JobQueueEntry, name: str) -> Any:
    if name == "run_after":
        return set(entry.run_after.values_list("pk", flat=True))
    return getattr(entry, name if name == "record" else _field(name).attname)
