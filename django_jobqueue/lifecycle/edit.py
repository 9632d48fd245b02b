"""`save()`: a new entry gets its object's defaults, and an edit is merged into the locked row.

Neither changes the status.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextvars import ContextVar
from copy import deepcopy
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext as _

from .. import clock, db, registry
from ..conf import Actor
from ..db import transactions
from ..exceptions import EditConflict, InvalidTransition
from ..models import tracking
from ..models.choices import UniqueUntil
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from . import (
    blocking,
    checkpoints,
    context,
    permissions,
    prerequisites,
    replanning,
    status,
    unique_keys,
    validation,
)

#: The queue fills them in. A save that was refused may have left them set.
_DERIVED = ("not_before", "held_key", "context", "blocked_by", "blocks_others", "state_resets")

#: Set while `change_prerequisites` changes links, since it records the edit itself.
_records_links: ContextVar[bool] = ContextVar("django_jobqueue.records_links", default=False)


def save(
    instance: JobQueueEntry,
    *,
    actor: Actor,
    expect: Mapping[str, Any],
    only: Iterable[str] | None = None,
    allow_unknown: bool = False,
) -> None:
    """`allow_unknown` lets an import keep an object that is not registered and an owner who is missing."""
    instance._prepare_related_fields_for_save(operation_name="save")  # type: ignore[attr-defined]
    if instance._state.adding or instance.pk is None:
        create(instance, actor, allow_unknown=allow_unknown)
    else:
        _update(instance, actor, expect, only, allow_unknown)


def check(instance: JobQueueEntry) -> None:
    """`clean()`: what `save()` would refuse as bad input, tried on a copy."""
    entry = tracking.draft(instance)
    if instance._state.adding:
        prepare_new(entry, check_owner=False)
    else:
        validation.validate(entry, tracking.changes(entry), check_owner=False)
    unique_keys.refuse_if_held(entry)


def as_edited(instance: JobQueueEntry) -> JobQueueEntry:
    """A copy whose schedule is the one that `save()` would store."""
    entry = tracking.draft(instance)
    changed = fill_in_defaults(entry) if entry._state.adding else set(tracking.changes(entry))
    validation.clean_values(
        entry, (validation.SCHEDULE | {"expiration", "rerun_delay", "missed_runs", "start_within"}) & changed
    )
    if "earliest_start" in changed:
        entry.not_before = entry.earliest_start
    return entry


def _update(
    instance: JobQueueEntry,
    actor: Actor,
    expect: Mapping[str, Any],
    only: Iterable[str] | None,
    allow_unknown: bool,
) -> None:
    permissions.require(actor, permissions.CHANGE)
    edits = tracking.changes(instance)
    unsaved = {}
    if only is not None:
        if not (named := {_field(name).attname for name in only}):
            return
        unsaved = {name: edits.pop(name) for name in edits.keys() - named}
    validation.refuse_queue_fields(edits)
    if "id" in edits:
        raise InvalidTransition(_("An entry's ID cannot be changed."))
    with tracking.restored_on_error(instance), transactions.write():
        entry = status.lock(instance.pk)
        _merge(entry, edits, actor, expect, allow_unknown)
        entry.blocked_by = None
        written = [*tracking.changes(entry)] or ["revision"]
        tracking.refresh_from(instance, entry)
        tracking.mark_stored(instance, before=tracking.stored(entry))
        models.Model.save(instance, update_fields=written, using=db.alias())
        blocking.follow_change(entry)
    instance.__dict__.update(unsaved)


def _merge(
    entry: JobQueueEntry,
    edits: Mapping[str, Any],
    actor: Actor,
    expect: Mapping[str, Any],
    allow_unknown: bool,
) -> None:
    """Apply the edits, and all that follows from them, to the locked row's instance."""

    def changed() -> set[str]:
        # An Earliest Start that equals the planned one still counts as typed by a person.
        return tracking.changes(entry).keys() | (edits.keys() & {"earliest_start"})

    for name, value in edits.items():
        setattr(entry, name, value)
    # First, so that another spelling of the same value (70101 for "70101") is no change.
    validation.clean_values(entry, edits)
    if not {"object_type", "object_id"}.isdisjoint(tracking.changes(entry)):
        _replace_alias(entry)
    _refuse_conflicts(entry, edits, expect)
    if actor is not None and not permissions.is_superuser(actor):
        named_owner = not changed().isdisjoint({"user_id", "owner_name"})
        if named_owner or _runs_something_else(entry):
            permissions.make_owner(entry, actor, named_owner=named_owner)
    validation.validate(entry, changed(), allow_unknown=allow_unknown)
    edited = changed()
    if edited & {"user_id", "owner_name"}:
        entry.context = context.collect()
    if edited & {"user_id", "owner_name"} or _runs_something_else(entry):
        checkpoints.clear(entry)
    if edited & {"unique_key", "unique_until"} and (holder := unique_keys.follow_edit(entry)):
        raise ValidationError({"unique_key": unique_keys.held_by(holder)})
    replanning.after_edit(entry, edited, clock.now())
    if typed := sorted(field.name for field in map(_field, edited) if field.editable):
        entry.revision += 1
        record_event(entry.pk, JobQueueEvent.Action.EDIT, actor, ", ".join(typed))
        db.wake_dispatchers()


def _runs_something_else(entry: JobQueueEntry) -> bool:
    changed = tracking.changes(entry).keys() & validation.WHAT_RUNS
    obj = registry.find(entry.object_type, entry.object_id)
    is_renamed = obj and registry.normal_id(tracking.stored(entry)["object_id"]) in obj.aliases
    return bool(changed - {"object_id"} if is_renamed else changed)


def _field(name: str) -> Any:
    try:
        return validation.fields_by_name()[name]
    except KeyError:
        raise ValueError(f"An entry has no field {name!r}.") from None


def _refuse_conflicts(entry: JobQueueEntry, edits: Mapping[str, Any], expect: Mapping[str, Any]) -> None:
    lost = []
    for name, seen in expect.items():
        current = tracking.stored(entry)[_field(name).attname]
        field = _field("earliest_start" if name == "not_before" else name)
        agrees = field.attname in edits and current == getattr(entry, field.attname)
        if current != (seen.pk if isinstance(seen, models.Model) else seen) and not agrees:
            lost.append(field)
    if lost:
        captions = ", ".join(str(field.verbose_name) for field in lost)
        message = _("Someone else changed this entry in the meantime (%s).") % captions
        raise EditConflict(message, tuple(field.name for field in lost))


def changed_fields(new_entry: JobQueueEntry) -> set[str]:
    """The columns of a new entry that differ from the model's defaults."""
    fields = validation.fields_by_name()
    return {
        name
        for name, value in tracking.current(new_entry).items()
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
    taken = {name.removesuffix("_id") for name in changed | tracking.given(entry)} | {"run_after"}
    wanted = {name: value for name, value in obj.defaults.items() if name.removesuffix("_id") not in taken}
    validation.check_settable(wanted)
    template = JobQueueEntry(**wanted)
    for name in changed_fields(template) - changed:
        setattr(entry, name, deepcopy(getattr(template, name)))
        changed.add(name)
    return changed


def _replace_alias(entry: JobQueueEntry) -> None:
    if obj := registry.find(entry.object_type, entry.object_id):
        entry.object_id = obj.id


def prepare_new(entry: JobQueueEntry, *, allow_unknown: bool = False, check_owner: bool = True) -> None:
    """Fill in the object's defaults, and validate."""
    _replace_alias(entry)
    changed = fill_in_defaults(entry) | {"object_id"}
    validation.refuse_queue_fields(changed)
    validation.validate(entry, changed, allow_unknown=allow_unknown, check_owner=check_owner)


def create(entry: JobQueueEntry, actor: Actor, *, allow_unknown: bool = False) -> None:
    record = entry.record_type, entry.record_id
    try:
        _create(entry, actor, allow_unknown)
    except BaseException:
        # One that followed from the arguments would count as given at the next try.
        entry.record_type, entry.record_id = record
        raise


def _create(entry: JobQueueEntry, actor: Actor, allow_unknown: bool) -> None:
    permissions.require(actor, permissions.ADD)
    if actor is not None:
        named = entry.user_id is not None or not {"user", "user_id"}.isdisjoint(tracking.given(entry))
        if not named or not permissions.is_superuser(actor):
            permissions.make_owner(entry, actor, named_owner=named)
    entry.pk = entry.pk or JobQueueEntry._meta.pk.get_default()
    prepare_new(entry, allow_unknown=allow_unknown)
    entry.context = context.collect()
    obj = registry.find(entry.object_type, entry.object_id)
    needed = prerequisites.resolve(obj.defaults.get("run_after") if obj else None)

    def insert() -> None:
        tracking.mark_stored(entry)
        models.Model.save(entry, force_insert=True, using=db.alias())

    try:
        with transactions.write():
            # It begins On Hold, where a key that is held until the start is let go.
            if not entry.unique_key or entry.unique_until == UniqueUntil.START:
                insert()
            elif holder := unique_keys.write_or_find_holder(entry, insert):
                raise ValidationError({"unique_key": unique_keys.held_by(holder)})
            if needed:
                change_prerequisites(entry, actor, add=needed, is_new=True)
            if actor is not None:
                record_event(entry.pk, JobQueueEvent.Action.CREATE, actor)
    except BaseException:
        tracking.mark_new(entry)
        raise
    tracking.mark_stored(entry)


def set_prerequisites(
    entry: JobQueueEntry, wanted: Iterable[UUID], actor: Actor, *, is_new: bool = False
) -> bool:
    """Replace `run_after`, inside the caller's transaction. Says whether that changed it."""
    present = set(db.rows(JobQueueEntry).filter(dependents=entry.pk).values_list("pk", flat=True))
    wanted = set(wanted)
    change_prerequisites(entry, actor, add=wanted - present, remove=present - wanted, is_new=is_new)
    return wanted != present


def change_prerequisites(
    entry: JobQueueEntry,
    actor: Actor,
    *,
    add: Collection[UUID] = (),
    remove: Collection[UUID] = (),
    is_new: bool = False,
) -> None:
    """One edit by `actor`, inside the caller's transaction. For a new entry it is part of the creation."""
    token = _records_links.set(True)
    try:
        entry.run_after.remove(*remove)  # type: ignore[arg-type]
        entry.run_after.add(*add)  # type: ignore[arg-type]
    finally:
        _records_links.reset(token)
    if (add or remove) and not is_new:
        _record_link_edit(entry.pk, actor, entry)


def note_changed_links(instance: JobQueueEntry, entry_ids: Iterable[UUID]) -> None:
    """Record what code does through `run_after` or `dependents` itself, as an edit of each waiting entry."""
    if not _records_links.get():
        for entry_id in sorted(entry_ids):
            _record_link_edit(entry_id, None, instance)


def _record_link_edit(entry_id: UUID, actor: Actor, instance: JobQueueEntry) -> None:
    if instance.pk == entry_id:
        # Counted, not read back: a stale instance must not take on other people's revisions.
        tracking.set_stored(instance, "revision", instance.revision + 1)
    db.rows(JobQueueEntry).filter(pk=entry_id).update(revision=models.F("revision") + 1)
    record_event(entry_id, JobQueueEvent.Action.EDIT, actor, "run_after")
