"""An object's parameters: stored as JSON, handed to the job as its arguments or its form's cleaned data."""

import json
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from difflib import get_close_matches
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.duration import duration_string
from django.utils.translation import gettext as _

from .. import limits, registry
from ..arguments import values
from ..arguments.signature import arguments_of
from ..models import JobQueueEntry, tracking
from ..registry import RegisteredObject

#: How alike two names must be, from 0 to 1, for one to count as a slip for the other.
_NEAR_MISS = 0.8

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
    if obj.signature:
        arguments = values.stored(obj, parameters)
        return {
            name: arguments[name] if name in arguments else as_stored(value, 1)
            for name, value in parameters.items()
        }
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
    if obj.signature:
        return values.has_records(obj)
    fields: dict[str, forms.Field] = obj.form.base_fields if obj.form else {}
    return any(isinstance(field, forms.ModelChoiceField) for field in fields.values())


def check(obj: RegisteredObject, entry: JobQueueEntry) -> None:
    """Before the entry is stored. Its record may change."""
    _refuse_near_misses(obj, entry)
    if obj.signature:
        follow_first_record(obj, entry)
    cleaned(obj, entry.parameters)


def _refuse_near_misses(obj: RegisteredObject, entry: JobQueueEntry) -> None:
    """A key that is stored already is left alone, so that it never blocks an edit of another."""
    before = tracking.stored(entry).get("parameters")
    new_keys = entry.parameters.keys() - (before.keys() if isinstance(before, dict) else ())
    new_keys -= getattr(obj.form, "base_fields", arguments_of(obj).by_name).keys()
    if not new_keys:
        return
    # A form may add fields for itself.
    fields: dict[str, forms.Field] = obj.form(data={}).fields if obj.form else {}
    names = fields.keys() | arguments_of(obj).by_name.keys()
    missing = {name.lower(): name for name in names if name not in entry.parameters}
    # "customer_id" is meant, and some fields may be given input by input, as "start_0" or "start_year".
    longer = tuple(f"{name}_" for name in names)
    for key in sorted(map(str, new_keys - names)):
        if key.startswith(longer):
            continue
        if close := get_close_matches(key.lower(), missing, 1, _NEAR_MISS):
            message = (
                _("There is no parameter “%s”.") % key + " " + _("Did you mean “%s”?") % missing[close[0]]
            )
            raise ValidationError({"parameters": message})


def follow_first_record(obj: RegisteredObject, entry: JobQueueEntry) -> None:
    """The record is the first model instance among the arguments, until someone sets it to another."""
    record = (entry.record_type, entry.record_id)
    if entry._state.adding:
        follows = not any(record) and "record" not in tracking.given(entry)
    else:
        before = tracking.stored(entry)
        object_before = registry.find(before.get("object_type", ""), before.get("object_id", ""))
        follows = record == values.first_record(object_before, before.get("parameters"))
    if follows:
        entry.record_type, entry.record_id = values.first_record(obj, entry.parameters)


def cleaned(obj: RegisteredObject, parameters: dict[str, Any]) -> dict[str, Any]:
    if obj.form is None:
        return values.loaded(obj, parameters) if obj.signature else parameters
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
