"""Fields that ignore the project's DRF formats, and writes that drop no key in silence."""

import json
from collections.abc import Mapping
from datetime import datetime, time, timedelta
from difflib import get_close_matches
from typing import Any

from django.contrib.auth import get_user_model
from django.db import models
from django.http import QueryDict
from django.utils import timezone
from django.utils.duration import duration_string
from django.utils.translation import gettext as _
from rest_framework import serializers

from .. import clock, limits
from ..lifecycle import validation
from .formats import MOST_UNKNOWN_NAMES


class MomentField(serializers.DateTimeField):
    """ISO 8601 with an offset. A time that comes without one is in the project's zone."""

    def to_representation(self, value: datetime) -> str:
        local = clock.aware(value).astimezone(timezone.get_default_timezone())
        return local.isoformat().replace("+00:00", "Z")

    def to_internal_value(self, value: Any) -> datetime:
        try:
            return clock.stored(clock.aware(datetime.fromisoformat(value)))
        except (TypeError, ValueError, OverflowError):
            raise serializers.ValidationError(
                _("Give a date and time, such as 2030-01-31T08:00:00Z.")
            ) from None


class TimeOfDayField(serializers.TimeField):
    def to_representation(self, value: time) -> str:
        return value.isoformat()

    def to_internal_value(self, value: Any) -> time:
        try:
            # DRF would drop an offset; the model refuses it.
            return time.fromisoformat(value.zfill(5) if ":" in value else "")
        except (TypeError, ValueError, AttributeError):
            raise serializers.ValidationError(_("Give a time of day, such as 08:30.")) from None


class DurationField(serializers.DurationField):
    parent: Any

    def validate_empty_values(self, data: Any) -> Any:
        return super().validate_empty_values(None if data == "" else data)

    def to_representation(self, value: timedelta) -> str:
        return duration_string(value)

    def to_internal_value(self, value: Any) -> Any:
        # DRF would read a bare number as seconds.
        return validation.clean_value(self.parent.Meta.model._meta.get_field(self.source), value)


class TextField(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)


def user_field(**options: Any) -> Any:
    key: Any = get_user_model()._meta.pk
    while key.is_relation:
        key = key.target_field
    if isinstance(key, models.IntegerField):
        return serializers.IntegerField(source="user_id", allow_null=True, **options)
    return serializers.CharField(source="user_id", allow_null=True, **options)


def never_null(*names: str) -> dict[str, dict[str, Any]]:
    """`extra_kwargs` for columns whose NULL reads as their default."""
    return {name: {"allow_null": False} for name in names}


class ModelSerializer(serializers.ModelSerializer[Any]):
    Meta: Any
    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        models.DateTimeField: MomentField,
        models.TimeField: TimeOfDayField,
        models.DurationField: DurationField,
        models.TextField: TextField,
        models.BigAutoField: serializers.IntegerField,
        models.BigIntegerField: serializers.IntegerField,
        models.PositiveBigIntegerField: serializers.IntegerField,
    }

    def get_validators(self) -> list[Any]:
        """The models check themselves."""
        return []

    def get_uniqueness_extra_kwargs(self, field_names: Any, declared_fields: Any, extra_kwargs: Any) -> Any:
        return extra_kwargs, {}

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, QueryDict):
            data = {name: self._from_form(data, name) for name in data}
        if not isinstance(data, Mapping):
            raise serializers.ValidationError({"non_field_errors": [_("The body must be a JSON object.")]})
        known = {name: value for name, value in data.items() if name in self.fields}
        errors = {name: [problem] for name, value in known.items() if (problem := self._problem(name, value))}
        errors |= self._unknown_keys([name for name in data if name not in known])
        try:
            values = super().to_internal_value({name: known[name] for name in known if name not in errors})
        except serializers.ValidationError as error:
            raise serializers.ValidationError({**dict(error.detail), **errors}) from None  # type: ignore[arg-type]
        if errors:
            raise serializers.ValidationError(errors)
        return values

    def _from_form(self, form: QueryDict, name: str) -> Any:
        field = self.fields.get(name)
        value = form[name]
        if isinstance(field, serializers.ListField):
            return [item for item in form.getlist(name) if item]
        if isinstance(field, serializers.JSONField):
            try:
                return json.loads(value)  # type: ignore[arg-type]
            except (TypeError, ValueError, RecursionError):
                return value
        return None if value == "" and field is not None and field.allow_null else value

    def _unknown_keys(self, names: list[str]) -> dict[str, list[str]]:
        errors = {}
        for name in names[:MOST_UNKNOWN_NAMES]:
            close = get_close_matches(name[:100], self.fields, 1)
            hint = " " + _("Did you mean “%s”?") % close[0] if close else ""
            errors[name] = [_("There is no such field.") + hint]
        if len(names) > MOST_UNKNOWN_NAMES:
            message = _("The body has %(count)d unknown keys. Only the first %(most)d are named.")
            errors["non_field_errors"] = [message % {"count": len(names), "most": MOST_UNKNOWN_NAMES}]
        return errors

    def _problem(self, name: str, value: Any) -> str:
        if self.fields[name].read_only and not self._is_unchanged(name, value):
            return self.read_only_message(name)
        if not self.fields[name].read_only and (problem := limits.json_problem(value)):
            return _("This cannot be stored: %s.") % problem
        return ""

    def read_only_message(self, name: str) -> str:
        return _("This field is read-only.")

    def _is_unchanged(self, name: str, value: Any) -> bool:
        """So that what a GET returned can be sent back."""
        if self.instance is None:
            columns = {field.name: field for field in self.Meta.model._meta.fields}
            return name in columns and bool(value == columns[name].get_default())
        if "shown" not in self.context:
            self.context["shown"] = json.loads(json.dumps(self.to_representation(self.instance), default=str))
        return bool(value == self.context["shown"].get(name))
