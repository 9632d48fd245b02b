"""Values as people write them: form fields that know when they were left alone, and plain words."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.dateparse import parse_datetime
from django.utils.html import strip_tags
from django.utils.text import Truncator
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from .. import formatting, registry
from ..lifecycle import permissions
from ..models import ObjectType
from ..scheduling import DateFormulaError, to_english, to_language
from ..templatetags.jobqueue_console import as_json, when


def keep_browser_from_restoring(form: forms.BaseForm) -> None:
    """After Back, a browser puts the values of the earlier visit into a freshly drawn page.

    Saved from there, they would pass for edits, and undo what has changed since.
    """
    for field in form.fields.values():
        # The admin wraps a foreign key's widget.
        widget: Any = getattr(field.widget, "widget", field.widget)
        widget.attrs.setdefault("autocomplete", "off")


class DurationField(forms.DurationField):
    """Takes "1 h 30 min" and "01:30:00". "30" and "1:30" could mean several things, and are refused."""

    def prepare_value(self, value: Any) -> Any:
        return formatting.exact_duration(value) if isinstance(value, timedelta) else value

    def to_python(self, value: Any) -> timedelta | None:
        if not isinstance(value, str) or not value.strip():
            return value if isinstance(value, timedelta) else None
        try:
            duration = formatting.parse_duration(value, in_form=True)
        except OverflowError:
            raise ValidationError(_("This duration is too long.")) from None
        if duration is None:
            raise ValidationError(
                _("Give a duration with its unit, such as 90 s, 30 min, 1 h 30 min or 2 d.")
            )
        return duration


class DateFormulaField(forms.CharField):
    """Shown in the viewer's letters, read in those or in English, stored in English."""

    def to_python(self, value: Any) -> str:
        try:
            return to_english(super().to_python(value) or "", get_language() or "en")
        except DateFormulaError as error:
            raise ValidationError(str(error)) from None

    @staticmethod
    def shown(formula: str) -> str:
        return to_language(formula, get_language() or "en")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (initial or "") != (data or "").strip()


class TextField(forms.CharField):
    """Browsers send line ends as CRLF, and drop them from a one-line input."""

    def to_python(self, value: Any) -> Any:
        return super().to_python(re.sub(r"\r\n?", "\n", value) if isinstance(value, str) else value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        if not isinstance(self.widget, forms.Textarea):
            initial, data = (re.sub(r"[\r\n]", "", text or "") for text in (initial, data))
        return bool(self.to_python(initial) != self.to_python(data))


class DateTimeInput(forms.DateTimeInput):
    input_type = "datetime-local"

    def __init__(self) -> None:
        super().__init__({"step": 1}, "%Y-%m-%dT%H:%M:%S")


class DateInput(forms.DateInput):
    input_type = "date"

    def __init__(self) -> None:
        super().__init__(None, "%Y-%m-%d")


class TimeInput(forms.TimeInput):
    input_type = "time"

    def format_value(self, value: Any) -> str | None:
        if hasattr(value, "isoformat"):
            return str(value.isoformat("seconds" if value.second else "minutes"))
        return super().format_value(value)


class HiddenList(forms.HiddenInput):
    """What a multiple choice showed, in one input.

    Django's own sends nothing for an empty list. After an error, the new choice would then pass for the old.
    """

    def format_value(self, value: Any) -> str:
        is_many = isinstance(value, Iterable) and not isinstance(value, str)
        return json.dumps([str(item) for item in (value if is_many else [value]) if item is not None])

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        with suppress(ValueError):
            if isinstance(shown := json.loads(data.get(name, "")), list):
                return shown
        return []


class DateTimeField(forms.DateTimeField):
    widget = DateTimeInput

    def has_changed(self, initial: Any, data: Any) -> bool:
        # By the wall clock: a time in the repeated autumn hour can be shown, but not read back.
        try:
            if isinstance(initial, datetime) and self.prepare_value(initial) == parse_datetime(data or ""):
                return False
        except ValueError:
            return True
        return super().has_changed(initial, data)


def may_own(user: Any, obj: registry.RegisteredObject) -> bool:
    """Whoever says what an entry runs becomes its owner, and so must be allowed to run that."""
    if permissions.is_superuser(user):
        return True
    return not (obj.runs_any_code or permissions.why_user_may_not_run(user, "", obj))


class ObjectSelect(forms.Select):
    """The registry, grouped by type. IDs are unique only within a type, so each option names its own."""

    def __init__(self, object_type: str, object_id: str, user: Any) -> None:
        super().__init__({"autocomplete": "off"})
        self.user = user
        self.picked = (object_type, object_id)

    def optgroups(self, name: str, value: Any, attrs: Any = None) -> Any:
        known = {(obj.type, obj.id): str(obj.caption) for obj in registry.all_objects()}
        if self.picked[1]:
            renamed = registry.find(*self.picked)
            known.setdefault(self.picked, str(renamed.caption) if renamed else _("not registered"))
        groups: list[Any] = [(None, [self.create_option(name, "", "---------", not self.picked[1], 0)], 0)]
        for index, (kind, label) in enumerate(ObjectType.choices, 1):
            options = []
            for key in sorted((key for key in known if key[0] == kind), key=lambda key: known[key].lower()):
                option = self.create_option(
                    name, key[1], f"{known[key]} ({key[1]})", key == self.picked, index
                )
                option["attrs"] |= {"data-type": kind, "data-caption": known[key]}
                obj = registry.find(*key)
                if key != self.picked and obj and not may_own(self.user, obj):
                    option["attrs"]["disabled"] = True
                options.append(option)
            if options:
                groups.append((label, options, index))
        return groups


def in_words(field: Any, value: Any, *, shorten: bool = True) -> str:
    if value is None or value in ("", [], {}):
        return _("(empty)")
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    if isinstance(value, datetime):
        return strip_tags(when(value, "seconds"))
    if isinstance(value, timedelta):
        return formatting.exact_duration(value)
    if field.name == "next_run_date_formula":
        return DateFormulaField.shown(value)
    if isinstance(field, models.JSONField):
        value = as_json(value)
    elif isinstance(value, list | tuple | set):
        value = ", ".join(map(str, value))
    elif field.choices:
        value = dict(field.flatchoices).get(value, value)
    return Truncator(str(value)).chars(300) if shorten else str(value)
