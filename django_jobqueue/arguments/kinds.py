"""The types that an argument may have, and how a value of each is stored as JSON and read back."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from types import NoneType, UnionType
from typing import Any, Literal, NewType, NoReturn, Union, get_args, get_origin, is_typeddict
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.dateparse import parse_duration
from django.utils.duration import duration_string
from django.utils.translation import gettext as _

from .. import db, limits


class Kind(ABC):
    """Both methods raise `ValidationError`."""

    @abstractmethod
    def store(self, value: Any) -> Any:
        """The JSON for a value, or for JSON that spells one. It makes no query."""

    def load(self, stored: Any) -> Any:
        """The value, from what `store` returned."""
        return stored

    def load_many(self, stored: list[Any]) -> list[Any]:
        return [self.load(item) for item in stored]


def _refuse(value: object, expected: str) -> NoReturn:
    raise ValidationError(
        _("Expected %(expected)s, not %(value).100r.") % {"expected": expected, "value": value}
    )


@dataclass(frozen=True)
class Scalar(Kind):
    type: type
    #: Takes a value or its JSON, and returns `None` or raises for anything else.
    read: Callable[[Any], Any]
    #: For the types that JSON lacks.
    as_text: Callable[[Any], str] | None = None

    def store(self, value: Any) -> Any:
        found = None
        # In Python, True is an int.
        if isinstance(value, bool) == (self.type is bool):
            with suppress(TypeError, ValueError, ArithmeticError):
                found = self.read(value)
        if found is None:
            _refuse(value, self.type.__name__)
        return self.as_text(found) if self.as_text else found

    def load(self, stored: Any) -> Any:
        return self.read(stored)


def _int(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and value == int(value) else None


def _float(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _decimal(value: Any) -> Decimal | None:
    number = Decimal(str(value)) if isinstance(value, Decimal | int | float | str) else None
    return number if number is not None and number.is_finite() else None


def _date(value: Any) -> date | None:
    # A datetime is a date too, but would lose its time.
    if isinstance(value, datetime):
        return None
    return value if isinstance(value, date) else date.fromisoformat(value)


def _datetime(value: Any) -> datetime:
    return value if isinstance(value, datetime) else datetime.fromisoformat(value)


def _time(value: Any) -> time:
    return value if isinstance(value, time) else time.fromisoformat(value)


def _duration(value: Any) -> timedelta | None:
    if isinstance(value, timedelta):
        return value
    # "30" and "1:30" could mean several things.
    is_clear = isinstance(value, str) and (value.count(":") == 2 or "P" in value)
    return parse_duration(value) if is_clear else None


def _uuid(value: Any) -> UUID | None:
    return UUID(str(value)) if isinstance(value, UUID | str) else None


def _iso(value: date | time) -> str:
    return value.isoformat()


_SCALARS = (
    Scalar(str, str.__str__),
    Scalar(int, _int),
    Scalar(float, _float),
    Scalar(bool, bool),
    Scalar(Decimal, _decimal, str),
    Scalar(date, _date, _iso),
    Scalar(datetime, _datetime, _iso),
    Scalar(time, _time, _iso),
    Scalar(timedelta, _duration, duration_string),
    Scalar(UUID, _uuid, str),
)


def _stored_choice(value: Any) -> Any:
    if not isinstance(value, Enum):
        return value
    is_plain = all(type(member.value) in (str, int) for member in type(value))
    return value.value if is_plain else value.name


@dataclass(frozen=True)
class Choice(Kind):
    """An enum or a `Literal`. A member is stored by its value if that is text or a whole number."""

    #: Pairs of the JSON and the value.
    options: tuple[tuple[Any, Any], ...]

    @classmethod
    def of(cls, values: Sequence[Any]) -> Choice:
        return cls(tuple((_stored_choice(value), value) for value in values))

    def store(self, value: Any) -> Any:
        for stored, option in self.options:
            if value is option or (type(value) is type(stored) and value == stored):
                return stored
        _refuse(value, " | ".join(repr(stored) for stored, _option in self.options))

    def load(self, stored: Any) -> Any:
        return next(option for each, option in self.options if each == stored and type(each) is type(stored))


@dataclass(frozen=True)
class Flags(Kind):
    """An `enum.Flag`, whose members combine."""

    enum: type[Enum]

    def store(self, value: Any) -> Any:
        if isinstance(value, self.enum) or type(value) is int:
            with suppress(ValueError):
                return self.enum(value).value
        _refuse(value, self.enum.__name__)

    def load(self, stored: Any) -> Any:
        return self.enum(stored)


@dataclass(frozen=True)
class Record(Kind):
    """A saved model instance, stored by its key."""

    model: type[models.Model]

    def store(self, value: Any) -> Any:
        key = value
        if isinstance(value, self.model):
            if value.pk is None or value._state.adding:
                raise ValidationError(_("The record must be a saved model instance."))
            key = value.pk
        elif isinstance(value, bool) or not isinstance(value, int | str | UUID) or value == "":
            _refuse(value, self.model.__name__)
        try:
            key = self.model._meta.pk.to_python(key)
        except ValidationError:
            _refuse(value, self.model.__name__)
        if not limits.is_storable(str(key)):
            _refuse(value, self.model.__name__)
        return key if isinstance(key, int) else str(key)

    def load(self, stored: Any) -> Any:
        return self.load_many([stored])[0]

    def load_many(self, stored: list[Any]) -> list[Any]:
        keys = [self.model._meta.pk.to_python(key) for key in stored]
        # A number beyond 64 bits names no row, and SQLite's driver would raise on it.
        asked = [key for key in keys if not isinstance(key, int) or key.bit_length() < 64]
        found = db.project_rows(self.model).in_bulk(asked)
        for key in keys:
            if key not in found:
                message = _("The record %(type)s “%(id)s” does not exist.")
                raise ValidationError(message % {"type": self.model._meta.label_lower, "id": key})
        return [found[key] for key in keys]


@dataclass(frozen=True)
class ListOf(Kind):
    item: Kind

    def store(self, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            _refuse(value, "list")
        return [self.item.store(item) for item in value]

    def load(self, stored: Any) -> Any:
        return self.item.load_many(stored)


@dataclass(frozen=True)
class JSONDict(Kind):
    #: `None` allows any JSON.
    item: Kind | None = None

    def store(self, value: Any) -> Any:
        if not isinstance(value, dict):
            _refuse(value, "dict")
        if problem := limits.json_problem(value):
            raise ValidationError(_("This cannot be stored as JSON: %s.") % problem)
        stored = json.loads(json.dumps(value))
        if stored != value:
            raise ValidationError(_("JSON would change this dict. Use text for keys, and lists for tuples."))
        return {key: self.item.store(item) for key, item in stored.items()} if self.item else stored


@dataclass(frozen=True)
class Nullable(Kind):
    inner: Kind

    def store(self, value: Any) -> Any:
        return None if value is None else self.inner.store(value)

    def load(self, stored: Any) -> Any:
        return None if stored is None else self.inner.load(stored)


def without_none(kind: Kind) -> Kind:
    return kind.inner if isinstance(kind, Nullable) else kind


def innermost(kind: Kind) -> Kind:
    """What is inside any lists and `| None`."""
    kind = without_none(kind)
    return innermost(kind.item) if isinstance(kind, ListOf) else kind


def of(annotation: Any) -> Kind | None:
    """`None` for a type that cannot be stored."""
    annotation = _behind_names(annotation)
    origin = get_origin(annotation) or annotation
    parts = get_args(annotation)
    if origin in (Union, UnionType):
        others = [part for part in parts if part is not NoneType]
        inner = of(others[0]) if len(others) == 1 else None
        return inner and Nullable(without_none(inner))
    if origin is Literal:
        values = [part for part in parts if part is not None]
        if not values or not all(isinstance(value, str | int | Enum) for value in values):
            return None
        return Nullable(Choice.of(values)) if None in parts else Choice.of(values)
    if origin is list:
        item = of(parts[0]) if parts else None
        return item and ListOf(item)
    if origin is dict or is_typeddict(annotation):
        if not parts:
            return JSONDict()
        return JSONDict(of(parts[1])) if _is_json(annotation) else None
    return _of_class(annotation) if isinstance(annotation, type) else None


def _of_class(cls: type) -> Kind | None:
    if issubclass(cls, Flag):
        return Flags(cls)
    if issubclass(cls, Enum):
        return Choice.of(list(cls)) if len(cls) else None
    if issubclass(cls, models.Model):
        has_rows = cls is not models.Model and not cls._meta.abstract
        return Record(cls) if has_rows and not cls._meta.is_composite_pk else None
    return next((scalar for scalar in _SCALARS if scalar.type is cls), None)


def _behind_names(annotation: Any) -> Any:
    """What a `NewType` or a `type` statement stands for."""
    if isinstance(annotation, NewType):
        return _behind_names(annotation.__supertype__)
    return _behind_names(annotation.__value__) if hasattr(annotation, "__value__") else annotation


def _is_json(annotation: Any) -> bool:
    annotation = _behind_names(annotation)
    origin = get_origin(annotation) or annotation
    parts = get_args(annotation)
    if origin is Literal:
        return all(type(part) in (str, int, bool, NoneType) for part in parts)
    if origin is dict and parts and parts[0] not in (str, Any):
        return False
    if origin in (Union, UnionType, list, dict):
        return all(map(_is_json, parts))
    return annotation in (Any, object, str, int, float, bool, NoneType) or is_typeddict(annotation)
