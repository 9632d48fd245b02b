"""Converting and checking an entry's fields, each by itself."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, time, timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import models
from django.utils.translation import gettext as _

from .. import clock, db, limits, registry

if TYPE_CHECKING:
    from ..models.entry import JobQueueEntry

#: Fields that point at other rows.
REFERENCES = frozenset(
    {"category", "category_id", "calendar", "calendar_id", "user", "user_id", "record", "run_after"}
)


@cache
def fields_by_name() -> dict[str, Any]:
    fields = apps.get_registered_model("django_jobqueue", "jobqueueentry")._meta.concrete_fields
    return {name: field for field in fields for name in (field.name, field.attname)}


def check_settable(names: Iterable[str]) -> None:
    fields = fields_by_name()
    for name in names:
        if name in REFERENCES:
            continue
        if name not in fields:
            message = _("An entry has no field “%s”.") % name
            if close := get_close_matches(str(name), fields, 1):
                message += " " + _("Did you mean “%s”?") % close[0]
            raise ValidationError({name: message})
        if not fields[name].editable:
            raise ValidationError({name: _("This field is set by the queue.")})


def clean_values(entry: JobQueueEntry, names: Iterable[str]) -> None:
    """Convert and check each named field by itself."""
    errors = {}
    for name in names:
        field = fields_by_name()[name]
        try:
            value = clean_value(field, getattr(entry, field.attname))
        except ValidationError as error:
            errors[field.name] = error
        else:
            setattr(entry, field.attname, value)
    if errors:
        raise ValidationError(errors)


def clean_value(field: Any, value: Any) -> Any:
    if isinstance(field, models.JSONField):
        return {} if value is None and not field.null else value
    if value is None or (isinstance(value, str) and not value):
        if field.null:
            return None
        value = "" if field.empty_strings_allowed else None
    if isinstance(value, str) and not limits.is_storable(value):
        raise ValidationError(_("Text must not hold NUL or unpaired surrogate characters."))
    if isinstance(field, models.DurationField) and _is_bare_number(value):
        if field.name == "unique_for" and value in (0, "0"):
            return timedelta()  # the one number that needs no unit
        raise ValidationError(_("Give a duration, such as 00:30:00 or timedelta(minutes=30), not a number."))
    try:
        return _converted(field, value)
    except (TypeError, ValueError, ArithmeticError):
        raise ValidationError(_("%.100r is not a valid value here.") % (value,)) from None


def _converted(field: Any, value: Any) -> Any:
    if field.is_relation:
        value = field.to_python(value)
        # As it is stored: MySQL finds a code in any letter case.
        found = db.rows(field.related_model).filter(pk=value).values_list("pk", flat=True).first()
        if found is None:
            what = field.related_model._meta.verbose_name
            raise ValidationError(_("%(what)s “%(key)s” does not exist.") % {"what": what, "key": value})
        return found
    if field.name == "email_to":
        return ", ".join(addresses(value))
    if field.empty_strings_allowed and isinstance(value, Mapping | list | tuple | set | bytes):
        raise TypeError  # Django would store its repr
    if isinstance(field, models.IntegerField) and isinstance(value, float | Decimal) and value != int(value):
        raise ValidationError(_("Give a whole number."))
    if field.name == "object_id":
        value = registry.normal_id(value)
    elif field.name == "rerun_delay" and isinstance(value, timedelta):
        value = round(value.total_seconds())
    value = field.clean(value, None)
    if isinstance(value, datetime):
        if not 1970 <= value.year <= 9000:
            raise ValidationError(_("The year must be from 1970 to 9000."))
        return clock.stored(clock.aware(value))
    if isinstance(value, time) and value.tzinfo:
        raise ValidationError(_("Give a time without a zone, and name the zone in Time Zone."))
    if field.name == "parameter_string" and len(value) > limits.PARAMETER_STRING:
        raise ValidationError(_("At most 10,000 characters are allowed."))
    return str.__str__(value) if isinstance(value, str) else value


def _is_bare_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) or bool(
        isinstance(value, str) and re.fullmatch(r"[-+\d.,]+", value.strip())
    )


def addresses(text: str | Iterable[str]) -> list[str]:
    parts = re.split(r"[,;\s]+", text) if isinstance(text, str) else text
    found = list(dict.fromkeys(filter(None, parts)))
    for address in found:
        try:
            validate_email(address)
        except ValidationError:
            raise ValidationError(_("“%s” is not an email address.") % address) from None
    return found
