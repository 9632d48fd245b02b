"""An object's own form: its request page, on the card and by itself."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib.admin import AdminSite
from django.contrib.admin.widgets import AutocompleteMixin
from django.core.exceptions import ValidationError
from django.forms.widgets import ChoiceWidget
from django.http import HttpRequest, QueryDict
from django.utils.choices import flatten_choices
from django.utils.translation import gettext as _

from ...arguments.signature import arguments_of
from ...lifecycle.request_page import stored_for
from ...registry import RegisteredObject
from .. import fields
from .argument_form import DEFAULT, ArgumentForm, may_list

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

    def __init__(
        self,
        obj: RegisteredObject,
        parameters: dict[str, Any],
        data: Any,
        site: AdminSite,
        request: HttpRequest,
        *,
        may_change: bool,
    ) -> None:
        self.obj = obj
        self.may_own = fields.may_own(request.user, obj)
        self.editable = may_change and self.may_own
        self.marker = f"{obj.type}:{obj.id}"
        sent: QueryDict | None = data if data.get(MARKER) == self.marker else None
        if obj.form:
            self.form = obj.form(data=sent, prefix="options")
            self._fill_in(parameters)
        else:
            arguments = arguments_of(obj).by_name
            self.form = ArgumentForm(arguments, parameters, site, request, data=sent, prefix="options")
        for field in self.form.fields.values():
            if picker := _BROWSER_PICKERS.get(type(field.widget)):
                field.widget = picker()
            if field.hidden_widget is forms.MultipleHiddenInput:
                field.hidden_widget = fields.HiddenList
        #: The fields that are left as they were stored, with a choice that no longer exists.
        self._left_dangling: set[str] = set()
        for bound in self.form:
            if isinstance(bound.field, forms.ChoiceField) and isinstance(bound.field.widget, ChoiceWidget):
                rows: Any = getattr(bound.field, "queryset", None)
                is_of_model = isinstance(bound.field, forms.ModelChoiceField)
                named = not is_of_model or may_list(site, request, rows.model)
                if self.editable:
                    self._keep_lost_choices(bound)
                    if not named:
                        _ask_for_keys(bound)
                elif is_of_model:
                    _list_only_chosen(bound, named=named)
        fields.keep_browser_from_restoring(self.form)

    def _keep_lost_choices(self, bound: Any) -> None:
        """A list that lacks a chosen value drops it at the next save, and an empty list often means all."""
        field = bound.field
        stored = _keys(field.prepare_value(bound.initial))
        chosen = _keys(bound.value())
        labels = _labels(field, stored + chosen)
        if not (lost := [key for key in dict.fromkeys(stored + chosen) if key not in labels]):
            return
        _set_choices(field, [*(_lost(key) for key in lost), *field.choices])
        message = _("“%(value)s” no longer exists. Take it out of the selection, or choose another.")
        field.error_messages["invalid_choice"] = message
        if set(stored) == set(chosen):
            self._left_dangling.add(bound.name)

    def is_touched(self) -> bool:
        """Django counts a field as changed if what it showed is no longer valid."""
        return not self._left_dangling.issuperset(self.form.changed_data)

    def _fill_in(self, parameters: dict[str, Any]) -> None:
        for name, field in self.form.fields.items():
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

    def has_changed(self) -> bool:
        # An argument that is required and missing is written even if its field was left blank.
        return bool(self.form.has_changed() or self.changes())

    def changes(self) -> dict[str, Any]:
        """Only these are stored: an option left at a default such as "today" keeps following it."""
        if not self.form.is_valid():
            return {}
        if isinstance(self.form, ArgumentForm):
            return self.form.cleaned_data
        # Not `cleaned_data`: the form's own clean methods run again before each job.
        typed = {name: self.form.fields[name].clean(self.form[name].data) for name in self.form.changed_data}
        return stored_for(self.obj, typed)

    def applied_to(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in (parameters | self.changes()).items() if value is not DEFAULT}

    def merged(self, shown: dict[str, Any], stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The parameters to store, and those to expect: `shown`, a conflict, if both changed one option."""
        changes = self.changes()
        clash = any(stored.get(name) not in (shown.get(name), mine) for name, mine in changes.items())
        return self.applied_to(stored), shown if clash else stored


def _keys(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) for item in values if item not in (None, "")]


def _labels(field: Any, keys: list[str]) -> dict[str, Any]:
    """By key, at least for those of `keys` that can still be chosen."""
    if not isinstance(field, forms.ModelChoiceField):
        choices: Iterable[tuple[Any, Any]] = flatten_choices(field.choices)
        return {str(key): label for key, label in choices}
    rows: Any = field.queryset
    try:
        found = list(rows.filter(**{f"{field.to_field_name or 'pk'}__in": keys}))
    except (ValueError, TypeError, OverflowError, ValidationError):  # a key of the wrong type
        found = rows
    return {str(field.prepare_value(row)): field.label_from_instance(row) for row in found}


def _lost(key: str) -> tuple[str, str]:
    return key, _("%s (no longer exists)") % key


def _list_only_chosen(bound: Any, *, named: bool) -> None:
    """For someone who cannot choose. Who may not view the model sees keys, as the parameters show them."""
    keys = _keys(bound.value())
    if named:
        labels = _labels(bound.field, keys)
        _set_choices(bound.field, [(key, labels[key]) if key in labels else _lost(key) for key in keys])
    else:
        _set_choices(bound.field, [(key, key) for key in keys])


class _KeyLines(forms.Textarea):
    """One key on each line. It also reads the several values that a list sends."""

    def format_value(self, value: Any) -> str:
        return "\n".join(_keys(value))

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        sent = forms.SelectMultiple().value_from_datadict(data, files, name)
        return _keys([line.strip() for text in _keys(sent) for line in text.splitlines()])


def _ask_for_keys(bound: Any) -> None:
    """For someone who may choose, but may not view the model."""
    field = bound.field
    if isinstance(field, forms.ModelMultipleChoiceField):
        field.widget = _KeyLines({"rows": 2})
        hint = _("The keys, one per line.")
    else:
        field.widget = forms.TextInput()
        hint = _("The key of the %s.") % field.queryset.model._meta.verbose_name
    bound.help_text = field.help_text = f"{field.help_text} {hint}".strip()


def _set_choices(field: Any, choices: list[Any]) -> None:
    if isinstance(field.widget, AutocompleteMixin):
        # It would read the rows by itself.
        field.widget = forms.SelectMultiple() if field.widget.allow_multiple_selected else forms.Select()  # type: ignore[attr-defined]
    field.widget.choices = choices


def _as_initial(field: forms.Field, value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValidationError):
            if isinstance(field, forms.SplitDateTimeField):
                return forms.DateTimeField().to_python(value)
            if isinstance(field, forms.DateField | forms.DateTimeField | forms.TimeField):
                return field.to_python(value)
    return value
