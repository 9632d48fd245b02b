"""New entries that are Ready from the start."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from copy import deepcopy
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db, registry
from ..arguments import values
from ..arguments.signature import arguments_of
from ..db import portions, transactions
from ..db.base import fields_by_column
from ..models import tracking
from ..models.choices import Status, UniqueUntil
from ..models.columns import time_ordered_id
from ..models.entry import JobQueueEntry
from . import context, debounce, edit, planning, prerequisites, receivers, status, unique_keys, validation
from .overflow import Overflow

#: Fields that change nothing else about an entry, and so can differ between copies of one.
_INDEPENDENT = frozenset(
    {
        "parameter_string",
        "parameters",
        "description",
        "priority",
        "unique_key",
        "concurrency_key",
        "partition",
    }
)

_ROWS_PER_INSERT = 2000

#: A new entry, and the IDs of its prerequisites.
Built = tuple[JobQueueEntry, list[UUID]]


#: Called with a new entry and the holder of its key, which then stands in for it.
OnHeldKey = Callable[[JobQueueEntry, JobQueueEntry], None]

#: The builder of the batch whose calls are being made.
_preparing_for: ContextVar["Builder | None"] = ContextVar("django_jobqueue.preparing_for", default=None)


def enqueue(reference: registry.ObjectReference, fields: Mapping[str, Any]) -> JobQueueEntry:
    built = [_build(registry.resolve(reference), fields, clock.now())]
    add_context(built)
    return store(built, on_held_key=_replace if _replaces(fields) else None)[0]


def enqueue_many(
    reference: registry.ObjectReference, entries: Iterable[Mapping[str, Any]]
) -> list[JobQueueEntry]:
    obj = registry.resolve(reference)
    builder = Builder()
    built: list[Built] = []
    replacing = set()

    def replace_if_asked(entry: JobQueueEntry, holder: JobQueueEntry) -> None:
        if entry.pk in replacing:
            _replace(entry, holder)

    with closing(Overflow()) as overflow:
        for index, fields in enumerate(entries):
            try:
                built.append(builder.build(obj, fields))
            except ValidationError as error:
                error.add_note(f"In entry {index} of enqueue_many(), counted from 0.")
                raise
            if _replaces(fields):
                replacing.add(built[-1][0].pk)
            overflow.add(built[-1][0])
        if not built:
            return []
        add_context(built)
        return store(built, overflow, on_held_key=replace_if_asked)


def fields_of_call(
    obj: registry.RegisteredObject, fields: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The entry's fields, with the call's arguments on top of its `parameters`."""
    if not (arguments := values.by_name(obj, args, kwargs)):
        return fields
    others = fields.get("parameters", obj.defaults.get("parameters")) or {}
    if not isinstance(others, Mapping):
        raise ValidationError({"parameters": _("Parameters must be a JSON object.")})
    return {**fields, "parameters": {**others, **arguments}}


def prepare(obj: registry.RegisteredObject, fields: Mapping[str, Any]) -> registry.PreparedCall:
    return (_preparing_for.get() or Builder()).prepare(obj, fields)


class Builder:
    """Checks and builds entries. What many of them share is checked once."""

    def __init__(self, owner: Mapping[str, Any] | None = None) -> None:
        """`owner` is the field for the entries that name none."""
        self._owner = owner
        # One time for all, so that they start in the order given.
        self._now = clock.now()
        self._models: dict[object, tuple[dict[str, Any], list[UUID]]] = {}
        self._last_prepared: tuple[registry.PreparedCall, Built] | None = None

    def build(self, obj: registry.RegisteredObject, fields: Mapping[str, Any]) -> Built:
        kind = obj.type, obj.id, _kind(fields)
        if model := self._models.get(kind):
            return _copy(obj, model[0], fields), model[1]
        entry, needed = _build(obj, self._with_owner(obj, fields), self._now)
        # A record follows from the parameters, which then are not independent.
        if not (obj.signature and values.has_records(obj)):
            self._models[kind] = _shared_columns(entry, fields), needed
        return entry, needed

    def prepare(self, obj: registry.RegisteredObject, fields: Mapping[str, Any]) -> registry.PreparedCall:
        """Later changes to an argument do not reach the call."""
        entry, needed = self.build(obj, fields)
        fixed = dict(fields)
        if "parameters" in fixed:
            fixed["parameters"] = deepcopy(entry.parameters)
        if "run_after" in fixed:
            fixed["run_after"] = needed
        call = registry.PreparedCall((obj.type, obj.id), fixed)
        self._last_prepared = call, (entry, needed)
        return call

    def build_prepared(self, call: registry.PreparedCall) -> Built:
        last, self._last_prepared = self._last_prepared, None
        if last is None or last[0] is not call:
            return self.build(registry.resolve(call.reference), call.fields)
        entry = last[1][0]
        if "parameters" in call.fields:
            entry.parameters = call.fields["parameters"]
        return last[1]

    @contextmanager
    def serving_prepare(self) -> Iterator[None]:
        """Inside, `.prepare()` uses this builder, so that a generator's call is not checked twice."""
        token = _preparing_for.set(self)
        try:
            yield
        finally:
            _preparing_for.reset(token)

    def forget(self) -> None:
        self._models.clear()

    def _with_owner(self, obj: registry.RegisteredObject, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self._owner:
            return fields
        given = {**obj.defaults, **fields}
        if given.get("user") is not None or given.get("user_id") is not None:
            return fields
        return {**{name: value for name, value in fields.items() if name != "user"}, **self._owner}


def _shared_columns(entry: JobQueueEntry, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that each copy brings for itself, which may be large."""
    columns = tracking.current(entry)
    for name in _INDEPENDENT.intersection(fields):
        del columns[name]
    return columns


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
    entry = tracking.from_row(JobQueueEntry, model, None)
    entry.__dict__.update(own, id=time_ordered_id())
    validation.clean_values(entry, own)
    if "parameters" in own or "parameter_string" in own:
        validation.check_parameters(entry, obj)
    entry.description = entry.description or entry.object_caption
    return entry


def _build(obj: registry.RegisteredObject, fields: Mapping[str, Any], now: datetime) -> Built:
    if not isinstance(fields, Mapping):
        raise ValidationError(_("An entry's fields must be a mapping, not %.100r.") % (fields,))
    fields = dict(fields)
    on_duplicate = fields.pop("on_duplicate", "keep")
    if (delay := fields.pop("delay", None)) is not None:
        if fields.get("earliest_start") is not None:
            raise ValidationError({"delay": _("Give delay or earliest_start, not both.")})
        fields["earliest_start"] = _after(now, delay)
    if obj.signature:
        _refuse_arguments_as_fields(obj, fields)
    validation.check_settable(fields, others=("delay", "on_duplicate", "run_after", "record"))
    if "run_after" in fields and isinstance(fields["run_after"], date | timedelta):
        message = _("This names the entries to wait for. For a time, give earliest_start or delay.")
        raise ValidationError({"run_after": message})
    if "object_type" in fields or "object_id" in fields:
        raise ValidationError({"object_id": _("The first argument names the object.")})
    needed = prerequisites.resolve(fields.pop("run_after", obj.defaults.get("run_after")))
    try:
        entry = JobQueueEntry(object_type=obj.type, object_id=obj.id, **fields)
        entry._prepare_related_fields_for_save(operation_name="enqueue")  # type: ignore[attr-defined]
    except ValueError as error:
        raise ValidationError(str(error)) from None
    edit.prepare_new(entry)
    validation.refuse_recurrence_of_one_off(entry)
    debounce.check_on_duplicate(entry, on_duplicate)
    if planning.is_past_expiration(entry, now):
        raise ValidationError({"expiration": _("The expiration has already passed.")})
    first = validation.valid_schedule(entry).first(now)
    if first is None:
        raise ValidationError({"recurring": _("The schedule has no further start.")})
    planning.plan(entry, first)
    status.move(entry, Status.READY, now)
    return entry, needed


def _replaces(fields: Mapping[str, Any]) -> bool:
    return fields.get("on_duplicate") == "replace"


def _after(now: datetime, delay: object) -> datetime:
    with suppress(ValueError, OverflowError):
        if isinstance(delay, int | float) and not isinstance(delay, bool):
            delay = timedelta(seconds=delay)
        if isinstance(delay, timedelta) and delay >= timedelta():
            return clock.stored_start(now + delay)
    raise ValidationError({"delay": _("Give a timedelta or a number of seconds, not below 0.")})


def _refuse_arguments_as_fields(obj: registry.RegisteredObject, fields: Mapping[str, Any]) -> None:
    for name in arguments_of(obj).by_name:
        if name in fields and name not in validation.fields_by_name() and name not in validation.REFERENCES:
            message = _("This is an argument. Pass it to the function's own .enqueue(), or in parameters.")
            raise ValidationError({name: message})


def _replace(entry: JobQueueEntry, holder: JobQueueEntry) -> None:
    debounce.replace(holder, entry, clock.now())


def add_context(built: list[Built]) -> None:
    if collected := context.collect():
        for entry, _needed in built:
            entry.context = deepcopy(collected)


def store(
    built: list[Built], overflow: Overflow | None = None, *, on_held_key: OnHeldKey | None = None
) -> list[JobQueueEntry]:
    overflow = overflow or Overflow()
    (first, first_needs), *others = built
    is_one_statement = not (others or first_needs or first.unique_key or receivers.project_listens())
    holders: dict[UUID, JobQueueEntry] = {}
    # A single statement needs no transaction around it, except for the wait for SQLite's write lock.
    with nullcontext() if is_one_statement and not db.backend().has_one_writer else transactions.write():
        _insert([entry for entry, _needed in built if not entry.unique_key], overflow)
        keyed = [entry for entry, _needed in built if entry.unique_key]
        # Two calls that share keys would deadlock if they took them in different orders.
        for entry in sorted(keyed, key=lambda each: unique_keys.digest(each.unique_key) or ""):
            if holder := _insert_or_find_holder(entry, overflow):
                if on_held_key:
                    with overflow.restored([entry]):
                        on_held_key(entry, holder)
                overflow.add_stored(holder)
                holders[entry.pk] = holder
        new = [(entry, needed) for entry, needed in built if entry.pk not in holders] if holders else built
        link = JobQueueEntry.run_after.through
        if links := [
            link(from_jobqueueentry_id=entry.pk, to_jobqueueentry_id=other)
            for entry, needed in new
            for other in needed
        ]:
            db.rows(link).bulk_create(links)
        for portion in _portions([entry for entry, _needed in new], overflow):
            with overflow.restored(portion):
                for entry in portion:
                    receivers.send(entry)
    return [holders.get(entry.pk, entry) if holders else entry for entry, _needed in built]


def _insert_or_find_holder(entry: JobQueueEntry, overflow: Overflow) -> JobQueueEntry | None:
    insert = partial(_insert, [entry], overflow)
    if entry.unique_until == UniqueUntil.START:
        holder = debounce.write_or_lock_holder(entry, insert)
    else:
        holder = unique_keys.write_or_find_holder(entry, insert)
    if holder:
        unique_keys.refuse_other_kind(entry, holder)
    return holder


def _portions(entries: list[JobQueueEntry], overflow: Overflow) -> Iterable[list[JobQueueEntry]]:
    return portions.split(entries, overflow.size_of, _ROWS_PER_INSERT)


def _insert(entries: list[JobQueueEntry], overflow: Overflow) -> None:
    backend = db.backend()
    for entry in entries:
        tracking.mark_stored(entry)
    for portion in _portions(entries, overflow):
        with overflow.restored(portion):
            rows = [tracking.stored(entry) for entry in portion]
            backend.insert_and_wake(JobQueueEntry._meta.db_table, fields_by_column(JobQueueEntry), rows)
    for entry in entries:
        entry._state.adding = False
        entry._state.db = backend.connection.alias
