"""An instance that knows what it was loaded with, and what its row was before a save."""

from __future__ import annotations

from copy import copy, deepcopy
from functools import cache
from operator import itemgetter
from typing import Any, NoReturn, Self

from django.db import models

_JSON_COLUMNS = ("parameters", "declaration")
_UNKNOWN = object()


class Tracked(models.Model):
    #: Column values as last read or written.
    _loaded: dict[str, Any] = {}
    _before_save: dict[str, Any] | None = None

    class Meta:
        abstract = True

    @classmethod
    def from_db(cls, db: str | None, field_names: Any, values: Any, **kwargs: Any) -> Self:
        instance = super().from_db(db, field_names, values, **kwargs)
        instance._loaded = _detached(dict(zip(field_names, values, strict=True)))
        return instance

    def refresh_from_db(self, using: str | None = None, fields: Any = None, *args: Any, **kw: Any) -> None:
        fields = None if fields is None else list(fields)
        super().refresh_from_db(using, fields, *args, **kw)
        if fields is None:
            self._mark_clean()
            self._before_save = None
        else:
            wanted = {f.attname for f in self._meta.concrete_fields if {f.name, f.attname} & set(fields)}
            self._loaded = self._loaded | _detached({name: self.__dict__[name] for name in wanted})

    @property
    def previous(self) -> Self | None:
        """A read-only copy of the row before this save; `None` on creation."""
        if self._before_save is None:
            return None
        instance = self._from_values(self._before_save, self._state.db)
        instance.__class__ = _read_only(type(self))
        return instance

    @classmethod
    def _from_values(cls, values: dict[str, Any], db: str | None) -> Self:
        """`from_db` for a whole row, without the cost of `__init__`."""
        instance = cls.__new__(cls)
        state = models.base.ModelState()
        state.db, state.adding = db, False
        instance.__dict__.update(_detached(dict(values)), _state=state, _loaded=values)
        return instance

    def _values(self) -> dict[str, Any]:
        own, names = self.__dict__, _column_names(type(self))
        try:
            return dict(zip(names, _all_columns(type(self))(own), strict=True))
        except KeyError:
            return {name: own[name] for name in names if name in own}

    def _changes(self) -> dict[str, Any]:
        loaded, own = self._loaded, self.__dict__
        return {
            name: own[name]
            for name in _column_names(type(self))
            if name in own
            and (value := own[name]) is not (before := loaded.get(name, _UNKNOWN))
            # In Python, True equals 1.
            and (value != before or (name in _JSON_COLUMNS and repr(value) != repr(before)))
        }

    def _mark_clean(self) -> None:
        self._loaded = _detached(self._values())

    def _mark_written(self, changes: dict[str, Any]) -> None:
        self._before_save, self._loaded = self._loaded, self._loaded | _detached(dict(changes))

    def _snapshot(self) -> Self:
        """A separate instance of the row as it was last written, with its `previous`."""
        instance = self._from_values(self._loaded, self._state.db)
        instance._before_save = self._before_save
        return instance

    def _adopt(self, other: Self) -> None:
        self.__dict__.update(_detached(other._values()))
        self._state = copy(other._state)
        self._state.fields_cache = {}
        self._loaded, self._before_save = other._loaded, None


def _detached(values: dict[str, Any]) -> dict[str, Any]:
    for name in _JSON_COLUMNS:
        if (value := values.get(name)) is not None:
            values[name] = {} if value == {} else deepcopy(value)
    return values


@cache
def _column_names(model: type[models.Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


@cache
def _all_columns(model: type[models.Model]) -> Any:
    return itemgetter(*_column_names(model))


@cache
def _read_only(model: type[models.Model]) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise AttributeError("`previous` is a read-only copy of the row before the save.")

    members = {"__setattr__": refuse, "save": refuse, "delete": refuse, "__module__": model.__module__}
    # Built past Django's metaclass, which would register a second model.
    return type.__new__(type(model), model.__name__, (model,), members)
