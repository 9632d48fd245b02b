"""An entry's set-up as JSON: what a declaration asks for, what an entry has, and writing one to the other.

The `declaration` column holds `{"fields": set-up}` as last applied, and `sync`'s notes beside it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.utils.duration import duration_string
from django.utils.translation import gettext as _

from .. import clock, db
from ..conf import Actor
from ..db import transactions
from ..exceptions import InvalidTransition
from ..lifecycle import edit, permissions, prerequisites, status, unique_keys, validation
from ..models import JobQueueEntry, tracking

SetUp = dict[str, Any]

#: Where the value that a person gave is kept, if not in the field's own column.
_COLUMNS = {"earliest_start": "not_before", "user": "owner_name"}


def of_columns(entry: JobQueueEntry) -> SetUp:
    fields = (field for field in JobQueueEntry._meta.concrete_fields if field.editable)
    return {f.name: _encoded(getattr(entry, _COLUMNS.get(f.name, f.attname))) for f in fields}


def of_entry(entry: JobQueueEntry) -> SetUp:
    needed = db.rows(JobQueueEntry).filter(dependents=entry.pk).values_list("key", "pk")
    return of_columns(entry) | {"run_after": sorted(key or str(pk) for key, pk in needed)}


def notes(entry: JobQueueEntry) -> dict[str, Any]:
    return entry.declaration if isinstance(entry.declaration, dict) else {}


def last_applied(entry: JobQueueEntry) -> SetUp | None:
    if not isinstance(fields := notes(entry).get("fields"), dict):
        return None
    # A field that a later version added was declared with its default.
    defaults: SetUp = of_columns(JobQueueEntry()) | {"run_after": []}
    return {name: fields.get(name, default) for name, default in defaults.items()}


def differing(one: SetUp, other: SetUp) -> list[str]:
    return [name for name in one if _comparable(one[name]) != _comparable(other[name])]


def differences(entry: JobQueueEntry) -> dict[str, tuple[Any, Any]]:
    declared = last_applied(entry)
    if declared is None or not is_declared(entry):
        return {}
    actual = of_entry(entry)
    return {
        name: (_decoded(name, declared[name]), _decoded(name, actual[name]))
        for name in differing(declared, actual)
    }


def reset(instance: JobQueueEntry, actor: Actor) -> None:
    permissions.require(actor, permissions.CHANGE)
    with transactions.write():
        prerequisites.take_turn_to_link()
        entry = status.lock(instance.pk)
        if values := _to_reset(entry, actor):
            write(entry, values, actor)
    tracking.refresh_from(instance, entry)


def is_declared(entry: JobQueueEntry) -> bool:
    return last_applied(entry) is not None and not is_removed(entry)


def is_removed(entry: JobQueueEntry) -> bool:
    """Whether `sync` has found that no code declares it any more."""
    return bool(notes(entry).get("removed"))


def _to_reset(entry: JobQueueEntry, actor: Actor) -> SetUp:
    declared = last_applied(entry)
    if declared is None or not is_declared(entry):
        raise InvalidTransition(_("The entry is not declared in code."))
    names = differing(declared, of_entry(entry))
    if actor is not None and not permissions.is_superuser(actor):
        names = [name for name in names if name != "user"]
    return {name: declared[name] for name in names}


def as_reset(instance: JobQueueEntry, actor: Any) -> JobQueueEntry | None:
    """A copy as `reset` would leave it; `None` if that would change nothing. Raises what `reset` would."""
    entry = tracking.draft(instance)
    if not (values := _to_reset(entry, actor)):
        return None
    _assign(entry, values)
    if not permissions.is_superuser(actor) and not validation.WHAT_RUNS.isdisjoint(values):
        permissions.make_owner(entry, actor, named_owner=False)
    validation.validate(entry, tracking.changes(entry))
    unique_keys.refuse_if_held(entry)
    return entry


def _assign(entry: JobQueueEntry, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name == "user":
            entry.user = _user_named(value)
            entry.owner_name = value
        elif name != "run_after":
            setattr(entry, validation.fields_by_name()[name].attname, _decoded(name, value))


def write(entry: JobQueueEntry, values: Mapping[str, Any], actor: Actor = None) -> None:
    """Save the values, inside the caller's transaction."""
    is_new = entry._state.adding
    _assign(entry, values)
    if "earliest_start" in values and not is_new:
        # It may equal the time that the queue planned, and must still count as typed.
        tracking.mark_changed(entry, "earliest_start")
    entry.save(user=actor)
    if "run_after" in values:
        needed = db.rows(JobQueueEntry).filter(key__in=values["run_after"]).values_list("pk", flat=True)
        edit.set_prerequisites(entry, needed, actor, is_new=is_new)


def _user_named(name: str) -> Any:
    if not name:
        return None
    model = get_user_model()
    if user := db.rows(model).filter(**{model.USERNAME_FIELD: name}).first():
        return user
    raise ValidationError({"user": _("The user “%s” does not exist.") % name})


def _encoded(value: Any) -> Any:
    if isinstance(value, datetime):
        return clock.aware(value).isoformat()
    if isinstance(value, time):
        return value.isoformat()
    return duration_string(value) if isinstance(value, timedelta) else value


def _decoded(name: str, value: Any) -> Any:
    if name in ("user", "run_after", "parameters") or value is None:
        return value
    value = validation.fields_by_name()[name].to_python(value)
    return clock.stored(value) if isinstance(value, datetime) else value


def _comparable(value: Any) -> str:
    """In Python True equals 1, and a database may hand 1e20 back as a whole number."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)
