"""An object's parameters: stored as JSON, handed to the job as its form's cleaned data."""

from __future__ import annotations

from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.duration import duration_string

from .. import limits
from ..registry import RegisteredObject


def as_stored(value: Any, depth: int = 0) -> Any:
    """Cleaned data in the JSON spelling that form fields read back."""
    if depth > limits.JSON_DEPTH:
        return value
    if isinstance(value, dict):
        return {key: as_stored(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | models.QuerySet):
        return [as_stored(item, depth + 1) for item in value]
    if isinstance(value, models.Model):
        return as_stored(value.pk)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_string(value)
    return str(value) if isinstance(value, Decimal | UUID) else value


def cleaned(obj: RegisteredObject, parameters: dict[str, Any]) -> dict[str, Any]:
    if obj.form is None:
        return parameters
    form = obj.form(data={})
    data = {}
    for name, field in form.fields.items():
        if name not in parameters and (initial := form.get_initial_for_field(field, name)) is not None:
            data[name] = as_stored(field.prepare_value(initial))
    form.data = data | {name: _as_typed(form.fields.get(name), value) for name, value in parameters.items()}
    try:
        problems = [
            f"{name}: {message}" if name != "__all__" else str(message)
            for name, messages in form.errors.items()
            for message in messages
        ]
    except (TypeError, AttributeError, ValueError, OverflowError) as error:
        # Form fields expect what a browser sends, and JSON can hold anything.
        problems = [f"{type(error).__name__}: {error}"]
    if problems:
        raise ValidationError({"parameters": problems})
    return form.cleaned_data


def _as_typed(field: forms.Field | None, value: Any) -> Any:
    is_time = isinstance(field, forms.DateField | forms.DateTimeField | forms.TimeField)
    return str(value) if is_time and value is not None else value
