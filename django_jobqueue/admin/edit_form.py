"""A form that writes only what its person changed, measured against what their page showed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from django import forms
from django.contrib.admin import AdminSite
from django.core import signing
from django.core.exceptions import NON_FIELD_ERRORS, BadRequest, ValidationError
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from .. import db
from ..db import transactions
from ..exceptions import REFUSALS, EditConflict
from ..models import JobQueueState
from .base import ConsoleAdmin, reason
from .fields import in_words, keep_browser_from_restoring

SHOWN = "_shown"
_PACKED = "_packed"


def unpack_long_lists(request: HttpRequest) -> None:
    """Django refuses a request with over 1,000 values, so forms.js sends a long selection as one."""
    if _PACKED not in request.POST:
        return
    data = request.POST.copy()
    try:
        for name, values in json.loads(data.pop(_PACKED)[-1]).items():
            data.setlist(name, [str(value) for value in values])
    except (ValueError, TypeError, AttributeError) as error:
        raise BadRequest(f"{_PACKED} must be a JSON object of lists.") from error
    request.POST = data  # type: ignore[assignment]


class EditForm(forms.ModelForm):  # type: ignore[type-arg]
    """`shown` travels with the page, in a hidden input."""

    request: HttpRequest
    admin_site: AdminSite
    #: Why the save of this very data was refused a moment ago.
    refusal: Exception | None = None
    #: Remembered too, though the form has no such field.
    also_remembered: tuple[str, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.adding = self.instance._state.adding
        self.stored = self.current_values()
        self.shown = dict(self.stored)
        self.unreadable = False
        if token := self.data.get(SHOWN):
            try:
                self.shown |= self._decode(signing.loads(token, salt=self._salt()))
            except signing.BadSignature:
                self.unreadable = True
        self.initial.update({name: self.as_initial(name, value) for name, value in self.shown.items()})
        keep_browser_from_restoring(self)

    def _salt(self) -> str:
        return f"django_jobqueue.{self.instance._meta.model_name}.{'' if self.adding else self.instance.pk}"

    def _model_fields(self) -> dict[str, Any]:
        wanted = {*self.fields, *self.also_remembered}
        meta = self.instance._meta
        return {field.name: field for field in (*meta.fields, *meta.many_to_many) if field.name in wanted}

    def current_values(self) -> dict[str, Any]:
        values = {}
        for name, field in self._model_fields().items():
            if field.many_to_many:
                values[name] = [str(getattr(other, "pk", other)) for other in self.initial.get(name) or ()]
            else:
                values[name] = field.value_from_object(self.instance)
                if self.adding and name in self.initial:
                    values[name] = self.initial[name]
        return values

    def as_initial(self, name: str, value: Any) -> Any:
        return value

    def token(self) -> str:
        fields = self._model_fields()
        encoded = {}
        for name, value in self.shown.items():
            plain = value is None or fields[name].many_to_many or isinstance(fields[name], models.JSONField)
            encoded[name] = value if plain else str(value)
        return signing.dumps(encoded, salt=self._salt(), compress=True)

    def _decode(self, encoded: dict[str, Any]) -> dict[str, Any]:
        fields = self._model_fields()
        values = {}
        for name in encoded.keys() & fields.keys():
            value = encoded[name]
            try:
                values[name] = value if value is None else fields[name].to_python(value)
            except ValidationError:
                # The address of an add page can carry any text.
                values[name] = value
        return values

    @cached_property
    def changed_data(self) -> list[str]:
        return [
            name
            for name, field in self.fields.items()
            if self.is_bound
            and not field.widget.value_omitted_from_data(self.data, self.files, self.add_prefix(name))
            and field.has_changed(self[name].initial, self[name].data)
        ]

    def _clean_fields(self) -> None:
        # What the person left alone is neither read nor written, so it cannot be wrong either.
        every = self.fields
        if not self.adding:
            self.fields = {name: every[name] for name in self.changed_data}
        try:
            super()._clean_fields()  # type: ignore[misc]
        finally:
            self.fields = every

    def clean(self) -> dict[str, Any] | None:
        if self.unreadable:
            self.add_error(None, _("This page is no longer valid. Open it again, and repeat your changes."))
        if isinstance(self.refusal, EditConflict):
            self._explain_conflict(self.refusal)
        elif self.refusal:
            self.report(self.refusal)
        return super().clean()

    def report(self, error: Exception) -> None:
        """Show an error beside its field or, if the form has no such field, at the top."""
        by_field = (
            error.error_dict if isinstance(error, ValidationError) and hasattr(error, "error_dict") else {}
        )
        for name, errors in (by_field or {NON_FIELD_ERRORS: [ValidationError(reason(error))]}).items():
            self.add_error(name if name in self.fields else None, ValidationError(errors))

    def _explain_conflict(self, conflict: EditConflict) -> None:
        self.add_error(None, _("%s Nothing was saved. Save again to keep your value.") % conflict)
        for name in conflict.fields:
            self.accept_theirs(name)
            if name in self.fields:
                theirs = in_words(self.instance._meta.get_field(name), self.stored[name])
                self.add_error(name, _("Someone else changed this to: %s") % theirs)

    def accept_theirs(self, name: str) -> None:
        self.shown[name] = self.stored[name]

    def edited_columns(self) -> list[str]:
        fields = self._model_fields()
        return [name for name in self.changed_data if name in fields and not fields[name].many_to_many]


class EditingAdmin(ConsoleAdmin):
    """A refused save comes back as the form, with the reason and with everything that was typed."""

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        form.request = request  # type: ignore[attr-defined]
        form.admin_site = self.admin_site  # type: ignore[attr-defined]
        form.refusal = getattr(request, "jobqueue_refusal", None)  # type: ignore[attr-defined]
        return form

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        unpack_long_lists(request)
        if request.method != "POST" or object_id is not None or not self.has_add_permission(request):
            return self._show_or_save(request, object_id, *args, **kwargs)
        with transactions.write():
            # Of two requests from one double click, the second must see what the first has added.
            JobQueueState.lock()
            return self.added_already(request) or self._show_or_save(request, object_id, *args, **kwargs)

    def added_already(self, request: HttpRequest) -> HttpResponse | None:
        """The answer to an add form that was saved before. Without one, the form's own checks apply."""
        return None

    def _show_or_save(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except _Refused as refused:
            request.jobqueue_refusal = refused.__cause__  # type: ignore[attr-defined]
            return super().changeform_view(request, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        try:
            self.write(request, obj, form)
        except REFUSALS as error:
            raise _Refused from error

    def write(self, request: HttpRequest, obj: Any, form: EditForm) -> None:
        if form.adding:
            obj.save()
        elif edited := form.edited_columns():
            locked = db.locked_rows(type(obj)).get(pk=obj.pk)
            _refuse_conflicts(locked, obj, form.shown, edited)
            for name in edited:
                setattr(locked, name, getattr(obj, name))
            locked.save(update_fields=edited)


class _Refused(Exception):
    """Rolls back the admin's transaction, and tells a refused save from a refused page."""


def _refuse_conflicts(locked: Any, mine: models.Model, shown: dict[str, Any], edited: Iterable[str]) -> None:
    if lost := [name for name in edited if getattr(locked, name) not in (shown[name], getattr(mine, name))]:
        captions = ", ".join(str(locked._meta.get_field(name).verbose_name) for name in lost)
        raise EditConflict(_("Someone else changed this in the meantime (%s).") % captions, tuple(lost))
