"""From `schedule()` calls to set-ups, finding every mistake that can be found without a database."""

from collections import Counter
from contextlib import ExitStack
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, NoReturn

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connections, models
from django.utils import translation
from django.utils.translation import gettext as _

from .. import limits, registry
from ..lifecycle import request_page, validation
from ..models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from . import Declaration, declared, set_up

KEY_LENGTH = 190

_GROUPS = {"category": JobQueueCategory, "calendar": JobQueueCalendar}


class Wanted(NamedTuple):
    key: str
    set_up: set_up.SetUp
    #: The category and calendar that were given as instances, to be created if they are missing.
    groups: list[models.Model]


class Reading(NamedTuple):
    #: Prerequisites come before the entries that wait for them.
    wanted: list[Wanted]
    #: By key.
    mistakes: dict[str, str]


def read_all() -> Reading:
    wanted = {}
    mistakes = {}
    # MySQL does not tell keys apart by their case.
    uses = Counter(str(declaration.key).casefold() for declaration in declared)
    for declaration in declared:
        try:
            if uses[str(declaration.key).casefold()] > 1:
                raise ValidationError(_("The key is declared more than once."))
            wanted[declaration.key] = _read(declaration)
        except ValidationError as error:
            mistakes[str(declaration.key)] = validation.as_text(error)
    for key, each in wanted.items():
        if unknown := set(each.set_up["run_after"]) - wanted.keys() - mistakes.keys():
            mistakes[key] = "run_after: " + _("No schedule() has the key “%s”.") % min(unknown)
    while True:
        graph = {key: each.set_up["run_after"] for key, each in wanted.items() if key not in mistakes}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as circle:
            message = "run_after: " + _("The entries would wait for each other in a circle.")
            mistakes |= dict.fromkeys(circle.args[1], message)
        else:
            return Reading([wanted[key] for key in order if key in graph], mistakes)


def _read(declaration: Declaration) -> Wanted:
    key = declaration.key
    if not (isinstance(key, str) and 0 < len(key) <= KEY_LENGTH and key == key.strip() and key.isprintable()):
        raise ValidationError(_("The key must be a text of 1 to 190 characters, with no space around it."))
    obj = registry.resolve(declaration.obj)
    fields = _given_fields(obj, declaration)
    owner = _owner_name(fields.pop("user", None))
    needed = _keys(fields.pop("run_after", None))
    groups = {name: fields.pop(name, None) for name in _GROUPS}
    # `migrate` runs without a language, and must find the same texts as `sync`.
    with translation.override(settings.LANGUAGE_CODE):
        entry = JobQueueEntry(object_type=obj.type, object_id=obj.id, **fields)
        validation.clean_values(entry, fields.keys() - {"record"})
        entry.description = entry.description or str(obj.caption)[:250]
    entry.not_before = entry.earliest_start
    entry.owner_name = owner
    validation.refuse_recurrence_of_one_off(entry)
    validation.check_when_it_runs(entry, {"recurring", "expiration"})
    _check_parameters(entry, obj)
    codes = {name: _code(name, value) for name, value in groups.items()}
    instances = [value for value in groups.values() if isinstance(value, models.Model)]
    return Wanted(key, set_up.of_columns(entry) | codes | {"run_after": needed}, instances)


def _given_fields(obj: registry.RegisteredObject, declaration: Declaration) -> dict[str, Any]:
    fields = {}
    for name, value in (*obj.defaults.items(), *declaration.fields.items()):
        if name == "delay":
            raise ValidationError(
                {name: _("A declaration has no moment to count from. Give earliest_start.")}
            )
        validation.check_settable([name])
        if name in ("object_type", "object_id"):
            raise ValidationError({name: _("The second argument names the object.")})
        fields[name.removesuffix("_id") if name in validation.REFERENCES else name] = value
    return fields


def _owner_name(user: object) -> str:
    if not isinstance(user, str | None):
        raise ValidationError({"user": _("Give a username: rows and their IDs differ between databases.")})
    return user or ""


def _keys(run_after: object) -> list[str]:
    keys = [run_after] if isinstance(run_after, str) else run_after or []
    if not isinstance(keys, list | tuple | set) or not all(isinstance(key, str) for key in keys):
        raise ValidationError({"run_after": _("Give the keys of other schedule() calls.")})
    return sorted(set(keys))


def _code(name: str, value: Any) -> str | None:
    if value is None or value == "":
        return None
    model = _GROUPS[name]
    try:
        if isinstance(value, model):
            value.clean()
            # Checking the code that way takes a query, and this runs before the first `migrate`.
            value.clean_fields(exclude=["code"])
            value = value.pk
        if not isinstance(value, str) or not limits.is_storable(value):
            raise ValidationError(_("Give a code or a %s.") % model.__name__)
        return str(model._meta.pk.clean(value, None))
    except ValidationError as error:
        raise ValidationError({name: validation.as_text(error)}) from None


class _NeedsDatabase(Exception):
    pass


def _refuse_query(*arguments: Any) -> NoReturn:
    raise _NeedsDatabase


def _check_parameters(entry: JobQueueEntry, obj: registry.RegisteredObject) -> None:
    if obj.form:
        entry.parameters = request_page.as_stored(entry.parameters)
    elif obj.signature and isinstance(entry.parameters, dict):
        entry.parameters = request_page.stored_for(obj, entry.parameters)
    validation.check_parameters(entry, None)
    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(_refuse_query))
        try:
            validation.check_parameters(entry, obj)
        except ValidationError:
            raise
        except Exception:
            # The form asks the database, which may not be migrated yet. It is checked when it is saved.
            return
