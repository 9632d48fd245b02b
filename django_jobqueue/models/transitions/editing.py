"""`save()`: a new entry, or an edit that is merged into the locked row and never changes its status."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from datetime import datetime
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import models
from django.utils.translation import gettext as _

from ... import clock, registry
from ...exceptions import EditConflict, InvalidTransition
from ...scheduling import Schedule
from .. import database, permissions, validation
from ..choices import Origin, Status
from ..entry import JobQueueEntry
from ..event import JobQueueEvent, record_event
from . import planning, row, unique_keys

#: Not for people to type, but the package's own features set them through `save()`.
_BOOKKEEPING = frozenset({"id", "owner_name", "key", "declaration"})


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
        _create(instance, actor, allow_unknown)
    else:
        _update(instance, actor, expect, only, allow_unknown)


def check(instance: JobQueueEntry) -> None:
    """`clean()`: what `save()` would refuse as bad input, tried on a copy."""
    entry = _copy(instance)
    if instance._state.adding:
        prepare_new(entry, check_owner=False)
    else:
        _validate(entry, entry._changes(), check_owner=False)


def schedule_as_edited(instance: JobQueueEntry) -> Schedule:
    entry = _copy(instance)
    changed = changed_fields(entry) if entry._state.adding else entry._changes()
    validation.clean_values(entry, (validation.SCHEDULE | {"expiration", "rerun_delay"}) & set(changed))
    if "earliest_start" in changed:
        entry.not_before = entry.earliest_start
    return validation.valid_schedule(entry)


def _copy(instance: JobQueueEntry) -> JobQueueEntry:
    entry = JobQueueEntry._from_values(instance._values(), instance._state.db)
    entry._loaded, entry._given = instance._loaded, instance._given
    entry._state.adding = instance._state.adding
    return entry


def changed_fields(new_entry: JobQueueEntry) -> set[str]:
    """The columns of a new entry that differ from the model's defaults."""
    fields = validation.fields_by_name()
    return {
        name
        for name, value in new_entry._values().items()
        if name not in ("id", "created_at")
        and (value != (default := fields[name].get_default()) or type(value) is not type(default))
    }


def prepare_new(entry: JobQueueEntry, *, allow_unknown: bool = False, check_owner: bool = True) -> None:
    """Fill in the object's defaults, and validate."""
    changed = changed_fields(entry) | {"object_id"}
    _refuse_queue_fields(changed)
    if obj := registry.find(entry.object_type, entry.object_id):
        taken = {name.removesuffix("_id") for name in changed | entry._given}
        wanted = {
            name: value for name, value in obj.defaults.items() if name.removesuffix("_id") not in taken
        }
        if wanted := {name: value for name, value in wanted.items() if name != "run_after"}:
            template = JobQueueEntry(**wanted)
            for name in changed_fields(template) - changed:
                setattr(entry, name, deepcopy(getattr(template, name)))
                changed.add(name)
    _validate(entry, changed, allow_unknown=allow_unknown, check_owner=check_owner)


def _create(entry: JobQueueEntry, actor: Any, allow_unknown: bool) -> None:
    permissions.require(actor, permissions.ADD)
    if actor is not None:
        named = entry.user_id is not None or not {"user", "user_id"}.isdisjoint(entry._given)
        if not named or not permissions.is_superuser(actor):
            _make_actor_owner(entry, actor, named_owner=named)
    entry.pk = entry.pk or JobQueueEntry._meta.pk.get_default()
    prepare_new(entry, allow_unknown=allow_unknown)
    entry._mark_clean()

    def insert() -> None:
        models.Model.save(entry, force_insert=True, using=database.alias())

    with database.write_transaction():
        if not entry.unique_key:
            insert()
        elif holder := unique_keys.write_or_find_holder(entry, insert):
            raise ValidationError({"unique_key": unique_keys.held_by(holder)})
        if actor is not None:
            record_event(entry.pk, JobQueueEvent.Action.CREATE, actor)
    entry._mark_clean()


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
        named = {validation.fields_by_name()[name].attname for name in _known(only)}
        unsaved = {name: edits.pop(name) for name in edits.keys() - named}
    _refuse_queue_fields(edits)
    if "id" in edits:
        raise InvalidTransition(_("An entry's ID cannot be changed."))
    with database.write_transaction():
        entry, now = row.lock(instance.pk), clock.now()
        _refuse_conflicts(entry, edits, expect)
        for name, value in edits.items():
            setattr(entry, name, value)
        if actor is not None:
            _settle_owner(entry, actor)
        # Typing the time that the queue had planned anyway still pins it.
        changed = entry._changes().keys() | (edits.keys() & {"earliest_start"})
        _validate(entry, changed, allow_unknown=allow_unknown)
        changed = entry._changes().keys() | (edits.keys() & {"earliest_start"})
        if "unique_key" in changed and entry.status != Status.FINISHED and (other := unique_keys.take(entry)):
            raise ValidationError({"unique_key": unique_keys.held_by(other)})
        _replan(entry, changed, now)
        if typed := sorted(
            f.name for f in map(validation.fields_by_name().__getitem__, changed) if f.editable
        ):
            entry.revision += 1
            record_event(entry.pk, JobQueueEvent.Action.EDIT, actor, ", ".join(typed))
            database.wake_dispatchers()
        written, before = [*entry._changes()] or ["revision"], entry._loaded
        entry._mark_clean()
        instance._adopt(entry)
        instance._before_save = before
        models.Model.save(instance, update_fields=written, using=database.alias())
    instance.__dict__.update(unsaved)


def _known(names: Iterable[str]) -> list[str]:
    names = list(names)
    if unknown := set(names) - validation.fields_by_name().keys():
        raise ValueError(f"update_fields names no field of an entry: {', '.join(sorted(unknown))}")
    return names


def _refuse_queue_fields(changed: Iterable[str]) -> None:
    for name in sorted(changed):
        if not validation.fields_by_name()[name].editable and name not in _BOOKKEEPING | {"object_caption"}:
            message = _(
                "“%s” belongs to the queue. Use an action such as set_status_to_ready(), set_on_hold() or "
                "restart(); in tests, django_jobqueue.testing.entry_change()."
            )
            raise InvalidTransition(message % name)


def _refuse_conflicts(entry: JobQueueEntry, edits: Mapping[str, Any], expect: Mapping[str, Any]) -> None:
    lost = []
    for name, seen in expect.items():
        field = validation.fields_by_name()[name]
        current = getattr(entry, field.attname)
        if current != seen and (field.attname not in edits or current != edits[field.attname]):
            lost.append(validation.fields_by_name()["earliest_start"] if name == "not_before" else field)
    if lost:
        captions = ", ".join(str(field.verbose_name) for field in lost)
        message = _("Someone else changed this entry in the meantime (%s).") % captions
        raise EditConflict(message, tuple(field.name for field in lost))


def _settle_owner(entry: JobQueueEntry, actor: Any) -> None:
    changed = entry._changes().keys()
    named_owner = not changed.isdisjoint({"user_id", "owner_name"})
    if not permissions.is_superuser(actor) and (named_owner or changed & validation.WHAT_RUNS):
        _make_actor_owner(entry, actor, named_owner=named_owner)


def _make_actor_owner(entry: JobQueueEntry, actor: Any, *, named_owner: bool) -> None:
    if named_owner and entry.user_id != actor.pk:
        raise PermissionDenied(_("Only a superuser can name another owner, or the system."))
    entry.user_id = actor.pk


def _validate(
    entry: JobQueueEntry, changed: Collection[str], *, allow_unknown: bool = False, check_owner: bool = True
) -> None:
    """Check what changed, so that a broken entry can be mended one field at a time."""
    validation.clean_values(entry, changed)
    if "earliest_start" in changed:
        entry.not_before = entry.earliest_start
    obj = registry.find(entry.object_type, entry.object_id)
    runs_something_else = not validation.WHAT_RUNS.isdisjoint(changed)
    if runs_something_else:
        if not allow_unknown:
            validation.registered_object(entry)
        validation.check_what_runs(entry, obj)
    if not {"object_type", "object_id", "object_caption"}.isdisjoint(changed):
        named_after_object = entry.description == entry._loaded.get("object_caption")
        entry.object_caption = str(obj.caption)[:250] if obj else ""
        if named_after_object and "description" not in changed:
            entry.description = ""
    entry.description = entry.description or entry.object_caption
    validation.check_when_it_runs(entry, changed)
    if "user_id" in changed and (entry.user_id is not None or "owner_name" not in changed):
        owner = permissions.fresh_user(entry.user_id)
        entry.owner_name = str(owner.get_username() or owner.pk)[:255] if owner else ""
    owned = entry.user_id is not None or (entry.owner_is_gone and not allow_unknown)
    if check_owner and owned and (runs_something_else or "user_id" in changed):
        permissions.require_owner_may_run(entry)


def _replan(entry: JobQueueEntry, changed: Collection[str], now: datetime) -> None:
    schedule = planning.usable_schedule(entry)
    if schedule is None:
        return
    if not validation.SCHEDULE.isdisjoint(changed) or ("rerun_delay" in changed and schedule.is_continuous):
        _move_to_new_schedule(entry, schedule, now, typed_start="earliest_start" in changed)
    elif {"stop_on_final_failure", "expiration"}.isdisjoint(changed):
        return
    if entry.status == Status.ERROR and entry.recurring:
        planning.plan_fresh_start(entry, schedule, now)


def _move_to_new_schedule(entry: JobQueueEntry, schedule: Schedule, now: datetime, typed_start: bool) -> None:
    first = schedule.first(now)
    waits = entry.status in (Status.READY, Status.ON_HOLD_INACTIVE)
    if first is None:
        if waits:
            raise ValidationError({"recurring": _("The schedule has no further start.")})
        return
    between_cycles = entry.status == Status.READY and not entry.attempts
    by_schedule = entry.origin == Origin.SCHEDULE or not (entry.recurring or planning.is_forced(entry))
    if between_cycles and by_schedule:
        planning.plan(entry, first)
        return
    # A cycle is under way, or none is planned. It keeps its own time; the new schedule follows it.
    entry.occurrence = first.dump() if entry.recurring else ""
    if entry.origin == Origin.SCHEDULE:
        entry.origin = Origin.EXTRA.value
    if waits and typed_start:
        wanted = max(now, schedule.earliest_start or clock.aware(entry._loaded["earliest_start"]))
        entry.earliest_start = clock.stored_start(schedule.next_start(wanted) or wanted)


def replan_for_calendar(code: str) -> None:
    """Move the entries whose next start the calendar's new days affect."""
    planned = database.rows(JobQueueEntry).filter(calendar=code).exclude(status=Status.FINISHED)
    for entry_id in list(planned.order_by("pk").values_list("pk", flat=True)):
        entry, now = row.lock_if_present(entry_id), clock.now()
        if entry and (schedule := planning.usable_schedule(entry)):
            planning.follow_calendar(entry, schedule, now)
            row.store(entry)
    database.wake_dispatchers()
