"""An object's own form, its request page, filled from an entry's parameters."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from ...lifecycle.request_page import stored_for
from ...registry import RegisteredObject
from .. import fields

#: Names the object whose fields a page holds; the person may have picked another since.
MARKER = "_options_of"

_BROWSER_PICKERS: dict[type, type[forms.Widget]] = {
    forms.DateInput: fields.DateInput,
    forms.DateTimeInput: fields.DateTimeInput,
    forms.TimeInput: fields.TimeInput,
}


class Options:
    obj: RegisteredObject
    form: Any

    def __init__(self, obj: RegisteredObject, parameters: dict[str, Any], data: Any) -> None:
        assert obj.form is not None
        self.obj, self.marker = obj, f"{obj.type}:{obj.id}"
        sent: QueryDict | None = data if data.get(MARKER) == self.marker else None
        self.form = obj.form(data=sent, prefix="options")
        for name, field in self.form.fields.items():
            if picker := _BROWSER_PICKERS.get(type(field.widget)):
                field.widget = picker()
            if isinstance(field.widget, forms.PasswordInput):
                self._keep_secret(name, parameters)
                continue
            field.show_hidden_initial = True
            if name in parameters:
                self.form.initial[name] = _as_initial(field, parameters[name])

    def _keep_secret(self, name: str, parameters: dict[str, Any]) -> None:
        """A password input comes back empty, which means: as before."""
        key = self.form.add_prefix(name)
        if self.form.is_bound and name in parameters and not self.form.data.get(key):
            self.form.data = self.form.data.copy()
            self.form.data[key] = self.form.initial[name] = parameters[name]

    def changes(self) -> dict[str, Any]:
        """Only these are stored: an option left at a default such as "today" keeps following it."""
        if not self.form.is_valid():
            return {}
        # Not `cleaned_data`: the form's own clean methods run again before each job.
        typed = {name: self.form.fields[name].clean(self.form[name].data) for name in self.form.changed_data}
        return stored_for(self.obj, typed)

    def merged(self, shown: dict[str, Any], stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The parameters to store, and those to expect: `shown`, a conflict, if both changed one option."""
        changes = self.changes()
        clash = any(stored.get(name) not in (shown.get(name), mine) for name, mine in changes.items())
        return stored | changes, shown if clash else stored


def _as_initial(field: forms.Field, value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValidationError):
            if isinstance(field, forms.SplitDateTimeField):
                return forms.DateTimeField().to_python(value)
            if isinstance(field, forms.DateField | forms.DateTimeField | forms.TimeField):
                return field.to_python(value)
    return value
