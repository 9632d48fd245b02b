"""The form field for each kind of argument, for the request page and for its description in the API."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.forms.utils import pretty_name
from django.utils.translation import gettext as _

from . import kinds
from .signature import Argument

_FIELDS: dict[type, Callable[..., forms.Field]] = {
    int: forms.IntegerField,
    float: forms.FloatField,
    bool: forms.BooleanField,
    Decimal: forms.DecimalField,
    date: forms.DateField,
    datetime: forms.DateTimeField,
    time: forms.TimeField,
    timedelta: forms.DurationField,
    UUID: forms.UUIDField,
}


def field_for(kind: kinds.Kind) -> forms.Field:
    """For a model, it holds no rows: who may see them is the caller's business."""
    inner = kinds.without_none(kind)
    match inner:
        case kinds.Scalar() if inner.type is str:
            return forms.CharField(strip=False)
        case kinds.Scalar() if inner.type is bool and inner is not kind:
            return forms.NullBooleanField()
        case kinds.Scalar():
            return _FIELDS[inner.type]()
        case kinds.Choice():
            return forms.ChoiceField(choices=_choices(inner))
        case kinds.ListOf(kinds.Choice() as item):
            return forms.MultipleChoiceField(choices=_choices(item))
        case kinds.Record(model):
            return forms.ModelChoiceField(model._base_manager.none())
        case kinds.ListOf(kinds.Record(model)):
            return forms.ModelMultipleChoiceField(model._base_manager.none())
        case kinds.Flags():
            return forms.IntegerField()
    return forms.JSONField(help_text=_("As JSON."))


def _choices(kind: kinds.Choice) -> list[tuple[Any, Any]]:
    def label(value: Any) -> Any:
        if isinstance(value, models.Choices):
            return value.label
        return pretty_name(value.name) if isinstance(value, Enum) else str(value)

    return [(stored, label(value)) for stored, value in kind.options]


def stored_default(argument: Argument) -> Any:
    """`None` also if it has none, or one of another type, such as a sentinel."""
    if not argument.is_required:
        with suppress(ValidationError):
            return argument.kind.store(argument.default)
    return None


class DescribingForm(forms.Form):
    """Says what `parameters` takes, with the defaults as JSON. The arguments' kinds do the validating."""

    def __init__(self, arguments: dict[str, Argument]) -> None:
        super().__init__(initial={name: stored_default(argument) for name, argument in arguments.items()})
        for name, argument in arguments.items():
            self.fields[name] = field_for(argument.kind)
            self.fields[name].required = argument.is_required
