"""Change tracking: what an instance was loaded with, and what its row was before a save.

Other modules go through the functions here, and touch none of the private attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import cache
from itertools import compress
from operator import is_not, itemgetter
from typing import Any, NoReturn, Self, TypeVar

from django.db import models

from ..db.base import Values
from .base import QueueModel

Instance = TypeVar("Instance", bound="Tracked")

#: Their values can be changed in place, so they are copied.
JSON_COLUMNS = ("parameters", "declaration", "context")
_UNKNOWN = object()


class Tracked(QueueModel):
    _stored: Values = {}
    _before_save: Values | None = None
    _given: frozenset[str] = frozenset()
    _unreadable: tuple[str, ...] = ()

    class Meta:
        abstract = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if kwargs:
            self._given = frozenset(kwargs)

    @classmethod
    def from_db(cls, db: str | None, field_names: Any, values: Any, **kwargs: Any) -> Self:
        instance = super().from_db(db, field_names, values, **kwargs)
        instance._stored = _detached(dict(zip(field_names, values, strict=True)))
        return instance

    def refresh_from_db(
        self, using: str | None = None, fields: Iterable[str] | None = None, *args: Any, **kwargs: Any
    ) -> None:
        fields = None if fields is None else list(fields)
        super().refresh_from_db(using, fields, *args, **kwargs)
        if fields is None:
            mark_stored(self)
        else:
            wanted = {f.attname for f in self._meta.concrete_fields if {f.name, f.attname} & set(fields)}
            self._stored = self._stored | _detached({name: self.__dict__[name] for name in wanted})

    @property
    def previous(self) -> Self | None:
        """A read-only copy of the row before this save; `None` on creation."""
        if self._before_save is None:
            return None
        instance = from_row(type(self), self._before_save, self._state.db)
        instance.__class__ = _read_only(type(self))
        return instance


def current(instance: Tracked) -> Values:
    """The instance's columns as they are now, without the deferred ones."""
    own = instance.__dict__
    names = column_names(type(instance))
    try:
        return dict(zip(names, _all_columns(type(instance))(own), strict=True))
    except KeyError:
        return {name: own[name] for name in names if name in own}


def stored(instance: Tracked) -> Values:
    """The columns as they were last read or written. Do not change the result."""
    return instance._stored


def before_save(instance: Tracked) -> Values | None:
    """The columns of `previous`, without the cost of an instance."""
    return instance._before_save


def changes(instance: Tracked) -> Values:
    own = instance.__dict__
    loaded = instance._stored
    names: Iterable[str] = column_names(type(instance))
    try:
        # Every run passes here twice, and all but a few of its columns still are the same object.
        columns = _all_columns(type(instance))
        names = compress(names, map(is_not, columns(own), columns(loaded)))
    except KeyError:
        names = [name for name in names if name in own]
    return {
        name: value
        for name in names
        if (value := own[name]) is not (before := loaded.get(name, _UNKNOWN))
        # In Python, True equals 1.
        and (value != before or (name in JSON_COLUMNS and repr(value) != repr(before)))
    }


def given(instance: Tracked) -> frozenset[str]:
    """The fields of a new instance that someone set on purpose, even if to their default."""
    return instance._given


def unreadable(instance: Tracked) -> tuple[str, ...]:
    """The fields that hold their default because Python could not read the row's value."""
    return instance._unreadable


def mark_given(instance: Tracked, names: Iterable[str]) -> None:
    instance._given = frozenset(names)


def mark_changed(instance: Tracked, name: str) -> None:
    """Count the column among the changes, whatever its value."""
    instance._stored = {other: value for other, value in instance._stored.items() if other != name}


def set_stored(instance: Tracked, name: str, value: object) -> None:
    """For a column that was written past the instance."""
    setattr(instance, name, value)
    instance._stored = instance._stored | {name: value}


def mark_stored(instance: Tracked, *, before: Values | None = None) -> None:
    """The row now is as the instance says. `before` becomes `previous`."""
    instance._stored = _detached(current(instance))
    instance._before_save = before


def mark_written(instance: Tracked, written: Values) -> None:
    """`mark_stored` for just these columns, with the row as it was until now as `previous`."""
    instance._before_save = instance._stored
    instance._stored = instance._stored | _detached(dict(written))


def mark_new(instance: Tracked) -> None:
    """After an insert that was rolled back, so that the next `save()` inserts again."""
    instance._state.adding = True
    instance._stored = {}


@contextmanager
def restored_on_error(instance: Tracked) -> Iterator[None]:
    """After an update that was rolled back, the instance's edits must count as unsaved again."""
    as_it_was = {"_before_save": None, **instance.__dict__}
    try:
        yield
    except BaseException:
        instance.__dict__.update(as_it_was)
        raise


def from_row(
    model: type[Instance], row: Values, db: str | None, *, unreadable: tuple[str, ...] = ()
) -> Instance:
    """`from_db` for a whole row, without the cost of `__init__`."""
    instance = model.__new__(model)
    state = models.base.ModelState()
    state.db = db
    state.adding = False
    instance.__dict__ = _detached({**row, "_state": state, "_stored": row, "_unreadable": unreadable})
    return instance


def snapshot(instance: Instance) -> Instance:
    """A separate instance of the row as it was last written, with its `previous`."""
    other = from_row(type(instance), instance._stored, instance._state.db)
    other._before_save = instance._before_save
    return other


def draft(instance: Instance) -> Instance:
    """A copy with the same unsaved changes. It shares their values, so replace them but never alter one."""
    other = from_row(type(instance), {}, instance._state.db)
    other.__dict__.update(current(instance), _stored=instance._stored, _given=instance._given)
    other._state.adding = instance._state.adding
    other._state.fields_cache = dict(instance._state.fields_cache)
    return other


def refresh_from(instance: Tracked, source: Tracked) -> None:
    """`refresh_from_db`, from another instance of the same row."""
    instance.__dict__.update(_detached(current(source)))
    instance._state = copy(source._state)
    instance._state.fields_cache = {}
    instance._stored = source._stored
    instance._before_save = None


@cache
def column_names(model: type[models.Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


def _detached(values: Values) -> Values:
    for name in JSON_COLUMNS:
        if (value := values.get(name)) is not None:
            values[name] = {} if value == {} else deepcopy(value)
    return values


@cache
def _all_columns(model: type[models.Model]) -> Callable[[Values], tuple[Any, ...]]:
    return itemgetter(*column_names(model))


@cache
def _read_only(model: type[models.Model]) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise AttributeError("`previous` is a read-only copy of the row before the save.")

    members = {"__setattr__": refuse, "save": refuse, "delete": refuse, "__module__": model.__module__}
    # Built past Django's metaclass, which would register a second model.
    return type.__new__(type(model), model.__name__, (model,), members)
