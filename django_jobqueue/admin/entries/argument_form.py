"""The request page of an object that has arguments and no form of its own."""

from __future__ import annotations

from contextlib import suppress
from datetime import time, timedelta
from typing import Any

from django import forms
from django.contrib.admin import AdminSite
from django.contrib.auth import get_permission_codename
from django.core.exceptions import ValidationError
from django.db import models, router
from django.db.models.fields import BLANK_CHOICE_DASH
from django.http import HttpRequest
from django.utils.translation import gettext as _

from ...arguments import inputs, kinds
from ...arguments.signature import Argument
from .. import fields
from ..frame import may_view

#: Past this, a list of a model's rows is slow to load and of no use.
MOST_LISTED = 1000

#: In the cleaned data: the field is blank, so the function's default applies.
DEFAULT = object()


class ArgumentForm(forms.Form):
    """Its cleaned data is the JSON of the arguments that are to be written. The others stay as they are."""

    def __init__(
        self,
        arguments: dict[str, Argument],
        parameters: dict[str, Any],
        site: AdminSite,
        request: HttpRequest,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._arguments = arguments
        self._parameters = parameters if isinstance(parameters, dict) else {}
        self._site = site
        self._request = request
        for name, argument in arguments.items():
            stored = self._parameters.get(name, inputs.stored_default(argument))
            field, self.initial[name] = self._field_and_initial(argument.kind, stored)
            field.required = argument.is_required and _blank(argument.kind) is DEFAULT
            field.show_hidden_initial = True
            self.fields[name] = field

    def _field_and_initial(self, kind: kinds.Kind, stored: Any) -> tuple[forms.Field, Any]:
        field = inputs.field_for(kind)
        match kinds.without_none(kind):
            case kinds.Scalar() as scalar:
                return _scalar_field_and_initial(scalar, field, stored)
            case kinds.Choice():
                assert isinstance(field, forms.ChoiceField)
                field.choices = [*BLANK_CHOICE_DASH, *field.choices]  # type: ignore[misc]
            case kinds.Record(model):
                if (rows := self._rows(model, [] if stored is None else [stored])) is not None:
                    return forms.ModelChoiceField(rows), stored
                return forms.CharField(help_text=_("The key of the %s.") % model._meta.verbose_name), stored
            case kinds.ListOf(kinds.Record(model)) if _fits_lines(stored):
                if (rows := self._rows(model, stored or [])) is not None:
                    return forms.ModelMultipleChoiceField(rows), stored
                return _lines(_("The keys, one per line."), stored)
            case kinds.ListOf(kinds.Scalar() as item) if item.type is not bool and _fits_lines(stored):
                return _lines(_("One per line."), stored)
            case kinds.ListOf(kinds.Choice()) if _fits_lines(stored):
                pass
            case kinds.ListOf() | kinds.JSONDict():
                field = forms.JSONField(help_text=_("As JSON."), widget=forms.Textarea({"rows": 3}))
        return field, stored

    def _rows(self, model: type[models.Model], chosen: list[Any]) -> models.QuerySet[Any] | None:
        """The rows to choose from; `None` if this person must type a key."""
        if not may_list(self._site, self._request, model):
            return None
        if self._site.is_registered(model):
            rows = self._site.get_model_admin(model).get_queryset(self._request)
        else:
            rows = model._default_manager.all()
        rows = rows.using(router.db_for_write(model))
        keys = {str(key) for key in rows.order_by().values_list("pk", flat=True)[: MOST_LISTED + 1]}
        # A list that lacks the present value would drop it at the next save.
        return rows if len(keys) <= MOST_LISTED and keys.issuperset(map(str, chosen)) else None

    def _is_to_write(self, name: str) -> bool:
        is_missing = self._arguments[name].is_required and name not in self._parameters
        return is_missing or name in self.changed_data

    def clean(self) -> dict[str, Any]:
        written = {}
        for name, value in list(self.cleaned_data.items()):
            if self._is_to_write(name):
                kind = self._arguments[name].kind
                try:
                    stored = written[name] = _stored(kind, self.fields[name], value)
                    if stored is not DEFAULT:
                        kind.load(stored)
                except ValidationError as error:
                    self.add_error(name, error)
        return written


def may_list(site: AdminSite, request: HttpRequest, model: type[models.Model]) -> bool:
    if site.is_registered(model):
        return may_view(site, request, model)
    codenames = (get_permission_codename(action, model._meta) for action in ("view", "change"))
    return any(request.user.has_perm(f"{model._meta.app_label}.{name}") for name in codenames)


def _scalar_field_and_initial(kind: kinds.Scalar, field: forms.Field, stored: Any) -> tuple[forms.Field, Any]:
    value = None
    with suppress(ValidationError):
        value = kind.load(kind.store(stored))
    if kind.type is str:
        field = fields.TextField(strip=False, widget=forms.Textarea({"rows": 1}))
    elif kind.type is timedelta and not (value and value < timedelta()):
        field = fields.DurationField(help_text=_("Such as 30 min or 12 h."))
    elif isinstance(value, time):
        value = value.replace(tzinfo=None)  # no input shows one
    return field, value


def _fits_lines(stored: Any) -> bool:
    if not isinstance(stored, list):
        return stored is None
    return all(str(item).splitlines() == [str(item)] for item in stored)


def _lines(help_text: str, stored: list[Any] | None) -> tuple[forms.Field, str]:
    field = fields.TextField(strip=False, help_text=help_text, widget=forms.Textarea({"rows": 2}))
    return field, "\n".join(map(str, stored or ()))


def _blank(kind: kinds.Kind) -> Any:
    """What an empty field stands for."""
    match kind:
        case kinds.Nullable():
            return None
        case kinds.Scalar() if kind.type in (str, bool):
            return kind.type()
        case kinds.ListOf():
            return []
        case kinds.JSONDict():
            return {}
    return DEFAULT


def _stored(kind: kinds.Kind, field: forms.Field, value: Any) -> Any:
    """The JSON for what the field cleaned."""
    if isinstance(field, forms.JSONField) and value is not None:
        return kind.store(value)
    if isinstance(value, models.QuerySet):
        value = list(value)
    if value in field.empty_values:
        return _blank(kind)
    inner = kinds.without_none(kind)
    if not isinstance(inner, kinds.ListOf):
        return kind.store(_chosen(inner, value))
    if isinstance(value, str):
        value = [line for line in value.splitlines() if line]
        if isinstance(inner.item, kinds.Scalar):
            value = list(map(inputs.field_for(inner.item).clean, value))
    return kind.store([_chosen(inner.item, item) for item in value])


def _chosen(kind: kinds.Kind, value: Any) -> Any:
    """A choice comes back as text."""
    if isinstance(kind, kinds.Choice):
        return next(option for stored, option in kind.options if str(stored) == value)
    return value
