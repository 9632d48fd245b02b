"""The card's form, and within it the object's own form: its request page."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.contrib.admin import AdminSite
from django.core.exceptions import ValidationError
from django.forms.models import construct_instance
from django.http import HttpRequest, QueryDict
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ... import registry
from ...arguments.signature import arguments_of
from ...conf import Actor
from ...lifecycle import edit, permissions, prerequisites
from ...lifecycle.request_page import stored_for
from ...models import JobQueueEntry, tracking
from ...registry import RegisteredObject
from .. import fields
from ..edit_form import EditForm
from .argument_form import DEFAULT, ArgumentForm

_HELP = {
    "description": _("Empty means the object's caption."),
    "minutes_between_runs": _("1440 is daily. 0 means none."),
    "next_run_date_formula": _("1D is daily, CM the month's last day."),
    "cron": _("Five fields, such as 30 6 * * 1-5. Replaces minutes, days and times."),
    "inactivity_timeout_minutes": _("Minutes to sleep after a run that had nothing to do."),
    "job_timeout": _("Such as 30 min or 12 h. A longer run is killed."),
    "expected_duration": _("Such as 10 min. A longer run raises an alert, and goes on."),
    "stop_on_final_failure": _("A recurring job then waits for a person, not for its next occurrence."),
    "missed_runs": _("What happens to the occurrences that passed during an outage."),
    "start_within": _("Such as 2 h. An occurrence that is later than this is skipped."),
    "run_after": _("These entries must succeed first."),
    "concurrency_key": _("Entries that share it run one at a time, in order."),
    "unique_key": _("While this entry holds it, no other entry can."),
    "unique_until": _("When the key is let go."),
    "unique_for": _("How long the key is kept after a success."),
    "record_type": _("As app.model, such as billing.invoice."),
    "record_id": _("Its primary key."),
    "parameters": _("A JSON object. The options of a request page are kept here."),
}
_ONE_LINERS = ("description", "concurrency_key", "unique_key", "record_id", "cron")


class EntryForm(EditForm):
    also_remembered = ("not_before", "parameters")
    parameters_expected: dict[str, Any] | None = None

    as_system = forms.BooleanField(label=_("Run as the system from now on"), required=False)

    class Meta:
        model = JobQueueEntry
        help_texts = _HELP
        field_classes = {
            "next_run_date_formula": fields.DateFormulaField,
            **dict.fromkeys(("parameter_string", "email_to", *_ONE_LINERS), fields.TextField),
            **dict.fromkeys(
                ("job_timeout", "expected_duration", "start_within", "unique_for"), fields.DurationField
            ),
        }
        widgets = {
            "starting_time": fields.TimeInput,
            "ending_time": fields.TimeInput,
            "parameter_string": forms.Textarea({"rows": 1}),
            "email_to": forms.Textarea({"rows": 1}),
            "parameters": forms.Textarea({"rows": 3}),
            "time_zone": forms.TextInput({"list": "jq-zones", "autocomplete": "off"}),
        }
        # The admin's fieldsets name them.
        fields: tuple[str, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (entry := kwargs.get("instance")) and not entry._state.adding:
            # Django would load each prerequisite whole, for its ID.
            prerequisites.prefetch([entry])
        super().__init__(*args, **kwargs)
        if not (self.instance.owner_is_gone and permissions.is_superuser(self.request.user)):
            self.fields.pop("as_system", None)
        for name, field in self.fields.items():
            field.show_hidden_initial = False
            if name in ("earliest_start", "expiration"):
                field.help_text = gettext("In the time zone %s.") % timezone.get_current_timezone_name()
            elif name == "run_after":
                field.help_text = _HELP[name]
        asked = self.data if self.is_bound else self.request.GET
        picked = [str(asked.get(name, getattr(self.instance, name))) for name in ("object_type", "object_id")]
        if "object_id" in self.fields:
            shown = (
                picked
                if self.is_bound or self.adding
                else (self.instance.object_type, self.instance.object_id)
            )
            self.fields["object_id"].widget = fields.ObjectSelect(*shown)
        obj = registry.find(*picked)
        parameters = self.shown["parameters"] if isinstance(self.shown["parameters"], dict) else {}
        self.options = None
        if obj and obj.has_request_page:
            self.options = Options(obj, parameters, self.data, self.admin_site, self.request)

    @property
    def media(self) -> forms.Media:
        return super().media + self.options.form.media if self.options else super().media

    def as_initial(self, name: str, value: Any) -> Any:
        return fields.DateFormulaField.shown(value) if name == "next_run_date_formula" else value

    def accept_theirs(self, name: str) -> None:
        if name == "parameters" and name in self.fields and name not in self.changed_data:
            # The conflict is about an option. The old JSON, sent again, would count as an edit.
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data[name] = json.dumps(self.stored[name])
        super().accept_theirs("not_before" if name == "earliest_start" else name)

    def _post_clean(self) -> None:
        """In place of `full_clean()`: the entry checks what changed by itself."""
        entry = self._apply_fields()
        if self.options and self.options.form.is_bound:
            self._apply_options(self.options, entry)
        if not self.errors:
            try:
                entry.clean()
            except ValidationError as error:
                self.report(error)

    def _apply_options(self, options: Options, entry: JobQueueEntry) -> None:
        if not (self.adding or options.form.has_changed() or "object_id" in self.changed_data):
            # Options that have gone bad must not block an edit of something else.
            options.form.errors.clear()
        elif options.form.errors:
            self.add_error(None, gettext("Correct the options below."))
        elif not options.has_changed() or not isinstance(entry.parameters, dict):
            return
        elif self.adding or "parameters" in self.changed_data:
            entry.parameters = options.applied_to(entry.parameters)
        else:
            entry.parameters, self.parameters_expected = options.merged(
                self.shown["parameters"], entry.parameters
            )
            self.changed_data.append("parameters")

    def _apply_fields(self) -> JobQueueEntry:
        entry: JobQueueEntry = construct_instance(self, self.instance, self._meta.fields)
        if self.adding:
            # The object's defaults fill in what was left alone. An empty owner, as sent, is the system.
            owner = ["user"] if "user" in self.fields and "user" in self.data else []
            tracking.mark_given(entry, [*self.changed_data, *owner])
        if self.cleaned_data.get("as_system"):
            entry.user = None
            entry.owner_name = ""
        return entry

    def expectations(self) -> dict[str, Any]:
        """The queue moves Earliest Start itself; only what a person typed there can conflict."""
        names = ("not_before" if name == "earliest_start" else name for name in self.edited_columns())
        expected = {name: self.shown[name] for name in names}
        if self.parameters_expected is not None:
            expected["parameters"] = self.parameters_expected
        return expected

    def save_prerequisites(self, actor: Actor) -> None:
        if "run_after" not in self.cleaned_data:
            return
        wanted = {other.pk for other in self.cleaned_data["run_after"]}
        if self.adding and "run_after" in self.changed_data:
            # In place of the object's defaults.
            edit.set_prerequisites(self.instance, wanted, actor, is_new=True)
            return
        before = set() if self.adding else set(map(UUID, self.shown["run_after"]))
        edit.change_prerequisites(
            self.instance, actor, add=wanted - before, remove=before - wanted, is_new=self.adding
        )

    def _save_m2m(self) -> None:
        """`save_prerequisites` has done it, keeping what someone else added meanwhile."""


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
    ) -> None:
        self.obj = obj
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


def _as_initial(field: forms.Field, value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValidationError):
            if isinstance(field, forms.SplitDateTimeField):
                return forms.DateTimeField().to_python(value)
            if isinstance(field, forms.DateField | forms.DateTimeField | forms.TimeField):
                return field.to_python(value)
    return value
