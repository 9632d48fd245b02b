"""`save()`: an edit is merged into the locked row, and never changes its status."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext as _

from .. import clock, db
from ..exceptions import EditConflict, InvalidTransition
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from . import creating, permissions, replanning, status, unique_keys, validation
from .creating import changed_fields as changed_fields
from .creating import prepare_new as prepare_new


def save(
    instance: JobQueueEntry,
    *,
    actor: Any,
    expect: Mapping[str, Any],
    only: Iterable[str] | None = None,
    allow_unknown: bool = False,
) -> None:
    """`allow_unknown` lets an import keep an object that is not registered and an owner who is missing."""
    instance._prepare_related_fields_for_save(operation_name="save")  # type: ignore[attr-defined]
    if instance._state.adding or instance.pk is None:
        creating.create(instance, actor, allow_unknown=allow_unknown)
    else:
        _update(instance, actor, expect, only, allow_unknown)


def check(instance: JobQueueEntry) -> None:
    """`clean()`: what `save()` would refuse as bad input, tried on a copy."""
    entry = _copy(instance)
    if instance._state.adding:
        prepare_new(entry, check_owner=False)
    else:
        validation.validate(entry, entry._changes(), check_owner=False)


def as_edited(instance: JobQueueEntry) -> JobQueueEntry:
    """A copy whose schedule is the one that `save()` would store."""
    entry = _copy(instance)
    changed = creating.fill_in_defaults(entry) if entry._state.adding else set(entry._changes())
    validation.clean_values(
        entry, (validation.SCHEDULE | {"expiration", "rerun_delay", "missed_runs", "start_within"}) & changed
    )
    if "earliest_start" in changed:
        entry.not_before = entry.earliest_start
    return entry


def _copy(instance: JobQueueEntry) -> JobQueueEntry:
    """Shallow: validation replaces values, and never alters one."""
    entry = JobQueueEntry._from_values({}, instance._state.db)
    entry.__dict__.update(instance._values(), _loaded=instance._loaded, _given=instance._given)
    entry._state.adding = instance._state.adding
    entry._state.fields_cache = dict(instance._state.fields_cache)
    return entry


def _update(
    instance: JobQueueEntry,
    actor: Any,
    expect: Mapping[str, Any],
    only: Iterable[str] | None,
    allow_unknown: bool,
) -> None:
    permissions.require(actor, permissions.CHANGE)
    edits, unsaved = instance._changes(), {}
    if only is not None:
        if not (named := {_field(name).attname for name in only}):
            return
        unsaved = {name: edits.pop(name) for name in edits.keys() - named}
    validation.refuse_queue_fields(edits)
    if "id" in edits:
        raise InvalidTransition(_("An entry's ID cannot be changed."))
    as_it_was = dict(instance.__dict__)
    try:
        with db.write_transaction():
            entry = status.lock(instance.pk)
            _merge(entry, edits, actor, expect, allow_unknown)
            written, before = [*entry._changes()] or ["revision"], entry._loaded
            entry._mark_clean()
            instance._adopt(entry)
            instance._before_save = before
            models.Model.save(instance, update_fields=written, using=db.alias())
    except BaseException:
        # The edits are still unsaved, and the next `save()` must know.
        instance.__dict__.update({"_before_save": None, **as_it_was})
        raise
    instance.__dict__.update(unsaved)


def _merge(
    entry: JobQueueEntry, edits: Mapping[str, Any], actor: Any, expect: Mapping[str, Any], allow_unknown: bool
) -> None:
    """Apply the edits, and all that follows from them, to the locked row's instance."""

    def changed() -> set[str]:
        # Typing the time that the queue had planned anyway still pins it.
        return entry._changes().keys() | (edits.keys() & {"earliest_start"})

    for name, value in edits.items():
        setattr(entry, name, value)
    # First, so that another spelling of the same value (70101 for "70101") is no change.
    validation.clean_values(entry, edits)
    _refuse_conflicts(entry, edits, expect)
    if actor is not None and not permissions.is_superuser(actor):
        named_owner = not changed().isdisjoint({"user_id", "owner_name"})
        if named_owner or changed() & validation.WHAT_RUNS:
            permissions.make_actor_owner(entry, actor, named_owner=named_owner)
    validation.validate(entry, changed(), allow_unknown=allow_unknown)
    edited = changed()
    if "unique_key" in edited and (holder := unique_keys.follow_edit(entry)):
        raise ValidationError({"unique_key": unique_keys.held_by(holder)})
    replanning.after_edit(entry, edited, clock.now())
    if typed := sorted(field.name for field in map(_field, edited) if field.editable):
        entry.revision += 1
        record_event(entry.pk, JobQueueEvent.Action.EDIT, actor, ", ".join(typed))
        db.wake_dispatchers()


def _field(name: str) -> Any:
    try:
        return validation.fields_by_name()[name]
    except KeyError:
        raise ValueError(f"An entry has no field {name!r}.") from None


def _refuse_conflicts(entry: JobQueueEntry, edits: Mapping[str, Any], expect: Mapping[str, Any]) -> None:
    lost = []
    for name, seen in expect.items():
        current = entry._loaded[_field(name).attname]
        field = _field("earliest_start" if name == "not_before" else name)
        agrees = field.attname in edits and current == getattr(entry, field.attname)
        if current != (seen.pk if isinstance(seen, models.Model) else seen) and not agrees:
            lost.append(field)
    if lost:
        captions = ", ".join(str(field.verbose_name) for field in lost)
        message = _("Someone else changed this entry in the meantime (%s).") % captions
        raise EditConflict(message, tuple(field.name for field in lost))
