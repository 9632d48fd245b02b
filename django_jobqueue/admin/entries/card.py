"""The card: how its fields are grouped, filled and saved."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django.contrib import admin
from django.contrib.admin import widgets
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ... import registry
from ...lifecycle import permissions, prerequisites
from ...models import JobQueueEntry
from ...models.entry import WEEKDAY_FIELDS
from .. import fields
from ..edit_form import EditingAdmin
from ..values import in_words
from .form import EntryForm

_FOLDED = {"classes": ["collapse"]}
_FIELDSETS: list[tuple[Any, dict[str, Any]]] = [
    (
        _("General"),
        {
            "classes": ["jq-general"],
            "fields": [
                ("object_type", "object_id", "object_caption"),
                ("description", "parameter_string"),
                ("category", "user", "as_system"),
                ("earliest_start", "expiration"),
                ("report_output_type", "email_to"),
            ],
        },
    ),
    (
        _("Recurrence"),
        {
            "fields": [
                ("recurring",),
                WEEKDAY_FIELDS,
                ("starting_time", "ending_time", "time_zone"),
                ("minutes_between_runs", "next_run_date_formula", "inactivity_timeout_minutes"),
            ]
        },
    ),
    (
        _("Failure handling"),
        {
            "fields": [
                ("max_attempts", "rerun_delay", "job_timeout"),
                ("stop_on_final_failure", "notify_on_success"),
            ]
        },
    ),
    (_("Backoff and late runs"), {**_FOLDED, "fields": [("retry_backoff", "expected_duration")]}),
    (
        _("Cron, calendar and missed runs"),
        {**_FOLDED, "fields": [("cron",), ("calendar", "on_closed_day"), ("missed_runs", "start_within")]},
    ),
    (
        _("Order and keys"),
        {
            **_FOLDED,
            "fields": [("run_after",), ("priority", "concurrency_key"), ("unique_key", "unique_for")],
        },
    ),
    (_("Record and parameters"), {**_FOLDED, "fields": [("record_type", "record_id"), ("parameters",)]}),
]


@cache
def _zone_options() -> str:
    names = sorted(name for name in available_timezones() if "/" in name or name == "UTC")
    return format_html_join("", '<option value="{}">', zip(names))


class EntryCard(EditingAdmin):
    form = EntryForm

    class Media:
        js = ["django_jobqueue/card.js"]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        superuser = permissions.is_superuser(request.user)
        names = {"as_system": "as_system" if superuser and obj and obj.owner_is_gone else None}
        if not superuser:
            names["user"] = "owner"
        fieldsets = []
        for title, options in _FIELDSETS:
            lines = [
                tuple(filter(None, (names.get(name, name) for name in line))) for line in options["fields"]
            ]
            fieldsets.append((title, {**options, "fields": lines}))
        return fieldsets

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*super().get_readonly_fields(request, obj), "object_caption", "owner"]

    @admin.display(description=_("User ID"))
    def owner(self, entry: JobQueueEntry) -> str:
        if entry._state.adding:
            return gettext("You")
        if entry.owner_is_gone:
            return gettext("%s (deleted)") % entry.owner_name
        return entry.owner_label or gettext("The system")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if isinstance(db_field, models.DateTimeField):
            return db_field.formfield(form_class=fields.DateTimeField)
        if db_field.name == "run_after":
            widget = widgets.AutocompleteSelectMultiple(db_field, self.admin_site)
            field = db_field.formfield(widget=widget, queryset=self.get_queryset(request), **kwargs)
            # Drops Select2's "clear all" cross, which is not valid markup. Each entry has its own.
            field.widget.is_required = True
            return field
        if db_field.name == "user":
            site, users = self.admin_site, db_field.related_model
            if site.is_registered(users) and site.get_model_admin(users).get_search_fields(request):
                return db_field.formfield(widget=widgets.AutocompleteSelect(db_field, site))
            return db_field.formfield(widget=widgets.ForeignKeyRawIdWidget(db_field.remote_field, site))
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and isinstance(field.widget, widgets.RelatedFieldWidgetWrapper):
            field.widget.can_change_related = field.widget.can_delete_related = False
            field.widget.can_view_related = False
        return field

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """The picked object's `defaults`, so that the page shows what will be stored."""
        asked = super().get_changeform_initial_data(request)
        obj = registry.find(str(asked.get("object_type", "codeunit")), str(asked.get("object_id", "")))
        defaults = dict(obj.defaults) if obj else {}
        initial: dict[str, Any] = {"user": request.user.pk}
        # Saving names an entry that is missing.
        with suppress(ValidationError):
            initial["run_after"] = prerequisites.resolve(defaults.pop("run_after", None))
        template = JobQueueEntry(**defaults)
        for field in JobQueueEntry._meta.fields:
            if field.editable and (value := field.value_from_object(template)) != field.get_default():
                initial[field.name] = value
        return initial | asked

    def write(self, request: HttpRequest, obj: Any, form: Any) -> None:
        owner = obj.user_id
        if form.adding:
            obj.save(user=request.user)
        elif set(form.changed_data) - {"run_after"}:
            obj.save(user=request.user, expect=form.expectations())
        form.save_prerequisites(request.user)
        if not form.adding and obj.user_id != owner:
            self.message_user(request, gettext("You changed what this entry runs, so it now runs as you."))

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        entry, form = context["original"], context["adminform"].form
        editable = entry is None or self.has_change_permission(request, entry)
        context |= {"editable": editable, "zone_options": _zone_options() if editable else ""}
        context["groups"] = [self._group(fieldset, form) for fieldset in context["adminform"]]
        if entry:
            context |= {"title": form.stored.get("description") or str(entry), "subtitle": None}
        return super().render_change_form(request, context, *args, **kwargs)

    def _group(self, fieldset: Any, form: EntryForm) -> dict[str, Any]:
        """A folded group opens when it holds an error, and says how many of its fields are in use."""
        columns: dict[str, Any] = {
            field.name: field for field in JobQueueEntry._meta.get_fields() if field.concrete
        }
        lines, in_use, has_errors = [], 0, False
        for line in fieldset:
            cells = []
            for item in line:
                name = item.field["name"] if item.is_readonly else item.field.name
                column = columns.get(name)
                if column is None:
                    value = None
                elif column.many_to_many:
                    value = form.shown[name] if name in form.shown else list(form.instance.run_after.all())
                    in_use += bool(value)
                else:
                    value = form.shown.get(name, column.value_from_object(form.instance))
                    in_use += value != column.get_default()
                has_errors = has_errors or name in form.errors
                cell = {"name": name, "item": item}
                if item.is_readonly and column and not column.is_relation:
                    cell["words"] = "-" if value in (None, "") else in_words(column, value, shorten=False)
                cells.append(cell)
            lines.append(cells)
        folded = "collapse" in fieldset.classes
        return {"fieldset": fieldset, "lines": lines, "folded": folded, "in_use": in_use, "open": has_errors}
