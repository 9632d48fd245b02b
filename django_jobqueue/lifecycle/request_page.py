"""An object's parameters: stored as JSON, handed to the job as its form's cleaned data."""

import json
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.duration import duration_string

from .. import limits
from ..models import JobQueueEntry
from ..registry import RegisteredObject

_PARSERS: tuple[tuple[Any, Any], ...] = (
    (forms.DateField, date.fromisoformat),
    ((forms.DateTimeField, forms.SplitDateTimeField), datetime.fromisoformat),
    (forms.TimeField, time.fromisoformat),
    (forms.DecimalField, Decimal),
)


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


def stored_for(obj: RegisteredObject, parameters: dict[str, Any]) -> dict[str, Any]:
    """Like `as_stored`, but a record is named as the form's field expects (`to_field_name`)."""
    fields: dict[str, forms.Field] = obj.form(data={}).fields if obj.form else {}
    return {
        name: as_stored(
            field.prepare_value(value)
            if isinstance(field := fields.get(name), forms.ModelChoiceField) and not isinstance(value, dict)
            else value,
            1,
        )
        for name, value in parameters.items()
    }


def chooses_records(obj: RegisteredObject) -> bool:
    fields: dict[str, forms.Field] = obj.form.base_fields if obj.form else {}
    return any(isinstance(field, forms.ModelChoiceField) for field in fields.values())


def check(obj: RegisteredObject, entry: JobQueueEntry) -> None:
    """Before the entry is stored."""
    cleaned(obj, entry.parameters)


def cleaned(obj: RegisteredObject, parameters: dict[str, Any]) -> dict[str, Any]:
    if obj.form is None:
        return parameters
    form = obj.form(data={})
    data = {}
    for name, field in form.fields.items():
        if name not in parameters and (initial := form.get_initial_for_field(field, name)) is not None:
            data[name] = as_stored(field.prepare_value(initial))
    try:
        for name, value in (data | parameters).items():
            data |= _as_submitted(name, form.fields.get(name), value)
        form.data = data
        problems = [
            f"{name}: {message}" if name != "__all__" else str(message)
            for name, messages in form.errors.items()
            for message in messages
        ]
    except (TypeError, AttributeError, ValueError, LookupError, ArithmeticError) as error:
        # Form fields expect what a browser sends, and JSON can hold anything.
        problems = [f"{type(error).__name__}: {error}"]
    if problems:
        raise ValidationError({"parameters": problems})
    return form.cleaned_data


def _as_submitted(name: str, field: forms.Field | None, value: Any) -> dict[str, Any]:
    """Form data for a stored value, whatever formats the field or the active language would expect."""
    if field is None or value is None:
        return {name: value}
    if isinstance(field, forms.JSONField):
        return {name: json.dumps(value)}
    for kind, parse in _PARSERS:
        if isinstance(field, kind):
            value = str(value)
            with suppress(ValueError, ArithmeticError):
                value = parse(value)
            break
    if isinstance(field.widget, forms.MultiWidget):
        parts = value if isinstance(value, list) else field.widget.decompress(value) or []
        return {name + suffix: part for suffix, part in zip(field.widget.widgets_names, parts, strict=False)}  # type: ignore[attr-defined]
    return {name: value}
