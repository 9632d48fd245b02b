"""A new entry: its object's defaults, its owner and its first write."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from .. import db, registry
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from . import permissions, prerequisites, unique_keys, validation

#: They follow from other fields. A save that was refused may have left them set.
_DERIVED = ("not_before", "held_key")


def changed_fields(new_entry: JobQueueEntry) -> set[str]:
    """The columns of a new entry that differ from the model's defaults."""
    fields = validation.fields_by_name()
    return {
        name
        for name, value in new_entry._values().items()
        if name not in ("id", "created_at")
        and (value != (default := fields[name].get_default()) or type(value) is not type(default))
    }


def fill_in_defaults(entry: JobQueueEntry) -> set[str]:
    """Apply the object's `defaults` to the fields that were not given. Returns the columns now set."""
    for name in _DERIVED:
        setattr(entry, name, None)
    changed = changed_fields(entry)
    obj = registry.find(entry.object_type, entry.object_id)
    if obj is None or not obj.defaults:
        return changed
    taken = {name.removesuffix("_id") for name in changed | entry._given} | {"run_after"}
    wanted = {name: value for name, value in obj.defaults.items() if name.removesuffix("_id") not in taken}
    validation.check_settable(wanted)
    template = JobQueueEntry(**wanted)
    for name in changed_fields(template) - changed:
        setattr(entry, name, deepcopy(getattr(template, name)))
        changed.add(name)
    return changed


def prepare_new(entry: JobQueueEntry, *, allow_unknown: bool = False, check_owner: bool = True) -> None:
    """Fill in the object's defaults, and validate."""
    changed = fill_in_defaults(entry) | {"object_id"}
    validation.refuse_queue_fields(changed)
    validation.validate(entry, changed, allow_unknown=allow_unknown, check_owner=check_owner)


def create(entry: JobQueueEntry, actor: Any, *, allow_unknown: bool = False) -> None:
    permissions.require(actor, permissions.ADD)
    if actor is not None:
        named = entry.user_id is not None or not {"user", "user_id"}.isdisjoint(entry._given)
        if not named or not permissions.is_superuser(actor):
            permissions.make_actor_owner(entry, actor, named_owner=named)
    entry.pk = entry.pk or JobQueueEntry._meta.pk.get_default()
    prepare_new(entry, allow_unknown=allow_unknown)
    obj = registry.find(entry.object_type, entry.object_id)
    needed = prerequisites.resolve(obj.defaults.get("run_after") if obj else None)

    def insert() -> None:
        entry._mark_clean()
        models.Model.save(entry, force_insert=True, using=db.alias())

    try:
        with db.write_transaction():
            if not entry.unique_key:
                insert()
            elif holder := unique_keys.write_or_find_holder(entry, insert):
                raise ValidationError({"unique_key": unique_keys.held_by(holder)})
            if needed:
                entry.run_after.add(*needed)  # type: ignore[arg-type]
            if actor is not None:
                record_event(entry.pk, JobQueueEvent.Action.CREATE, actor)
    except BaseException:
        # Nothing was stored, so the next `save()` starts over.
        entry._state.adding, entry._loaded = True, {}
        raise
    entry._mark_clean()
