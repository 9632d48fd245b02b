"""The card's form."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.core import signing
from django.core.exceptions import ValidationError
from django.forms.models import construct_instance
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ... import registry
from ...conf import Actor
from ...lifecycle import edit, permissions, prerequisites, validation
from ...models import JobQueueEntry, tracking
from ...models.columns import time_ordered_id
from ...registry import RegisteredObject
from .. import fields
from ..edit_form import EditForm
from ..resubmission import done_since_page
from .options import Options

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
_ONE_LINERS = ("description", "partition", "concurrency_key", "unique_key", "record_id", "cron")
_NEW_ID = "_new_id"
_NEW_ID_SALT = "django_jobqueue.new_id"


def new_id(request: HttpRequest) -> UUID | None:
    """The ID that an add card gives its entry. So the card makes one entry, however often it is sent."""
    with suppress(signing.BadSignature):
        return UUID(signing.Signer(salt=_NEW_ID_SALT).unsign(request.POST.get(_NEW_ID, "")))
    return None


def initial_for(obj: RegisteredObject | None, request: HttpRequest) -> dict[str, Any]:
    """What an add card shows for the object's `defaults`."""
    defaults = dict(obj.defaults) if obj else {}
    initial: dict[str, Any] = {"user": request.user.pk}
    # Saving names an entry that is missing.
    with suppress(ValidationError):
        initial["run_after"] = [str(key) for key in prerequisites.resolve(defaults.pop("run_after", None))]
    template = JobQueueEntry(**defaults)
    for field in JobQueueEntry._meta.fields:
        if field.editable and (value := field.value_from_object(template)) != field.get_default():
            initial[field.name] = value
    return initial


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
            "time_zone": forms.TextInput({"list": "jq-zones"}),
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
            self.fields["object_id"].widget = fields.ObjectSelect(shown[0], shown[1], self.request.user)
        obj = registry.find(*picked)
        if self.adding:
            self.instance.pk = new_id(self.request) or time_ordered_id()
            if self.is_bound and "object_id" in self.fields:
                self._follow_object(obj, *picked)
        parameters = self.shown["parameters"] if isinstance(self.shown["parameters"], dict) else {}
        self.options = None
        if obj and obj.has_request_page:
            # The admin leaves no field in the form of someone who may only view.
            self.options = Options(
                obj, parameters, self.data, self.admin_site, self.request, may_change=bool(self.fields)
            )

    def _follow_object(self, obj: RegisteredObject | None, object_type: str, object_id: str) -> None:
        """If the page held another object's defaults, put this one's into the fields that were left alone."""
        before = registry.find(self.shown.get("object_type", object_type), self.shown["object_id"])
        if before is obj:
            return
        typed = self.changed_data
        old, new = initial_for(before, self.request), initial_for(obj, self.request)
        self.data = self.data.copy()  # type: ignore[attr-defined]
        for name in (old.keys() | new.keys()) & self.fields.keys() - self.request.GET.keys():
            column: Any = JobQueueEntry._meta.get_field(name)
            value = new.get(name, [] if column.many_to_many else column.get_default())
            if old.get(name) != new.get(name):
                self._show(name, value)
                if name not in typed:
                    self._send(name)
        self._show("object_type", object_type)
        self._show("object_id", object_id)
        del self.changed_data

    def _show(self, name: str, value: Any) -> None:
        self.shown[name] = value
        self.initial[name] = self.as_initial(name, value)
        if name in self.fields:
            vars(self[name]).pop("initial", None)  # cached

    def _send(self, name: str) -> None:
        """Put the field's initial value into the data, as a browser would have."""
        field = self.fields[name]
        data: Any = self.data
        if isinstance(field, forms.BooleanField):
            data[name] = "on" if self.initial[name] else ""
        elif isinstance(field, forms.ModelMultipleChoiceField):
            data.setlist(name, self.initial[name])
        else:
            value = field.prepare_value(self.initial[name])
            data[name] = "" if value is None else str(value)

    def signed_id(self) -> str:
        return signing.Signer(salt=_NEW_ID_SALT).sign(self.instance.pk.hex)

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
        self._refuse_ignored_recurrence(entry)
        if not self.errors:
            try:
                entry.clean()
            except ValidationError as error:
                self.report(error)

    def _refuse_ignored_recurrence(self, entry: JobQueueEntry) -> None:
        """Whoever only unticks Recurring Job may leave the rest as it is."""
        for name in () if entry.recurring else validation.RECURRING_ONLY:
            if name in self.changed_data and name not in self.errors and getattr(entry, name):
                self.add_error(name, gettext("This has no effect unless Recurring Job is ticked."))

    def _apply_options(self, options: Options, entry: JobQueueEntry) -> None:
        if not (self.adding or options.is_touched() or "object_id" in self.changed_data):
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
        if self._repeats_earliest_start():
            del self.cleaned_data["earliest_start"]
            self.changed_data.remove("earliest_start")
        entry: JobQueueEntry = construct_instance(self, self.instance, self._meta.fields)
        if self.adding:
            # The object's defaults fill in what was left alone. An empty owner, as sent, is the system.
            owner = ["user"] if "user" in self.fields and "user" in self.data else []
            tracking.mark_given(entry, [*self.changed_data, *owner])
        if self.cleaned_data.get("as_system"):
            entry.user = None
            entry.owner_name = ""
        return entry

    def _repeats_earliest_start(self) -> bool:
        """Whether this form has set it before. Set again after the run, it would start another."""
        if self.adding or self.cleaned_data.get("earliest_start", False) != self.stored["not_before"]:
            return False
        edits = done_since_page(self.request, "edit")
        return edits.filter(entry=self.instance.pk, detail__contains="earliest_start").exists()

    def expectations(self) -> dict[str, Any]:
        """The queue moves Earliest Start itself; only what a person typed there can conflict."""
        names = ("not_before" if name == "earliest_start" else name for name in self.edited_columns())
        expected = {name: self.shown[name] for name in names}
        if self.parameters_expected is not None:
            expected["parameters"] = self.parameters_expected
        return expected

    def prerequisites_after_save(self) -> list[JobQueueEntry] | None:
        """`None` if the form leaves them as they are."""
        if "run_after" not in self.cleaned_data:
            return None
        wanted = list(self.cleaned_data["run_after"])
        if self.adding:
            return wanted
        before = set(map(UUID, self.shown["run_after"]))
        removed = before - {other.pk for other in wanted}
        kept = [other for other in self.instance.run_after.all() if other.pk not in removed]
        return list(dict.fromkeys([*kept, *(other for other in wanted if other.pk not in before)]))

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
