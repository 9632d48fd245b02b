"""What surrounds the card's form: its status panel, its preview and the pages behind its buttons."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.signing import BadSignature, dumps, loads
from django.db import models
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext as _

from ... import db, declarations, registry
from ...exceptions import EditConflict
from ...lifecycle import actions, explain, permissions
from ...models import JobQueueEntry, JobQueueEvent, JobQueueLogEntry, LogStatus, Status
from .. import charts
from ..base import READ
from ..edit_form import SHOWN
from ..frame import admin_url, may_view
from ..paging import CappedPaginator
from ..values import in_words
from .actions import BUTTONS, REFUSALS, EntryActions, caption, reason
from .options_form import Options
from .preview import preview_of, preview_of_form
from .state import state_of

_RECENT_RUNS = 30


class EntryPages(EntryActions):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("preview/", self.preview_view, "preview", ("POST",)),
            self.route("<uuid:entry_id>/preview/", self.preview_view, "preview", ("POST",)),
            self.route("<uuid:entry_id>/status/", self.status_view, "status"),
            self.route("<uuid:entry_id>/error/", self.error_view, "error"),
            self.route("<uuid:entry_id>/record/", self.record_view, "record"),
            self.route(
                "<uuid:entry_id>/request-page/", self.request_page_view, "request_page", (*READ, "POST")
            ),
            *super().get_urls(),
        ]

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        form, original = context["adminform"].form, context["original"]
        if original is None:
            context["preview_url"] = self.url("preview")
        else:
            # A refused form has left its values on `original`.
            entry = self.viewable(request, str(original.pk)) if form.is_bound else original
            context |= self._status(request, entry)
            context |= {"preview_url": self.url("preview", entry.pk), "differences": _differences(entry)}
        context["preview"] = preview_of_form(form) if form.is_bound else preview_of(form.instance)
        return super().render_change_form(request, context, *args, **kwargs)

    def _status(self, request: HttpRequest, entry: JobQueueEntry) -> dict[str, Any]:
        recent = list(JobQueueLogEntry.objects.summaries().of_entry(entry.pk)[:_RECENT_RUNS])
        last_run = recent[0] if recent else None
        running = bool(last_run and last_run.open_for)
        fitting = (
            actions.available(entry, running=running) if self.has_operate_permission(request, entry) else ()
        )
        if fitting and entry.status == Status.ON_HOLD_INACTIVE:
            fitting = [*fitting, "wake"]
        obj = registry.find(entry.object_type, entry.object_id)
        sees_log = may_view(self.admin_site, request, JobQueueLogEntry)
        natural = "restart" if entry.status == Status.ERROR else "set_status_to_ready"
        return {
            "entry": entry,
            "state": state_of(entry, last_run),
            "why": entry.why_not_starting(),
            "next_run": explain.next_start(entry),
            "last_run": last_run,
            "running": running,
            "buttons": [
                {"name": name, "label": caption(name), "natural": name == natural}
                for name in BUTTONS
                if name in fitting
            ],
            "has_error": bool(entry.error_message) or any(run.status == LogStatus.ERROR for run in recent),
            "has_request_page": bool(obj and obj.form),
            "sees_log": sees_log,
            "run_chart": charts.durations(recent[::-1], self._run_url if sees_log else None),
            "preserved_filters": self.get_preserved_filters(request),
        }

    def _run_url(self, run: JobQueueLogEntry) -> str:
        return admin_url(self.admin_site, JobQueueLogEntry, "change", run.pk)

    def status_view(self, request: HttpRequest, entry_id: Any) -> HttpResponse:
        entry = self.viewable(request, str(entry_id))
        return self.page(
            request, "jobqueueentry/status", preview=preview_of(entry), **self._status(request, entry)
        )

    def preview_view(self, request: HttpRequest, entry_id: Any = None) -> HttpResponse:
        entry = self.viewable(request, str(entry_id)) if entry_id else None
        if not (self.has_change_permission(request, entry) if entry else self.has_add_permission(request)):
            raise PermissionDenied
        form = self.get_form(request, entry, change=entry is not None)(request.POST, instance=entry)
        return self.page(request, "parts/preview", preview=preview_of_form(form))

    def _subpage(
        self, request: HttpRequest, entry: JobQueueEntry, name: str, title: str, **more: Any
    ) -> HttpResponse:
        return self.page(request, f"jobqueueentry/{name}", title=title, entry=entry, original=entry, **more)

    def error_view(self, request: HttpRequest, entry_id: Any) -> HttpResponse:
        entry = self.viewable(request, str(entry_id))
        return self._subpage(request, entry, "error", _("Show Error"), run=explain.last_failure(entry))

    def record_view(self, request: HttpRequest, entry_id: Any) -> HttpResponse:
        entry = self.viewable(request, str(entry_id))
        record, note = entry.record, ""
        if record is not None and self._may_open(request, record):
            return HttpResponseRedirect(admin_url(self.admin_site, type(record), "change", record.pk))
        if entry.record_type:
            values = {"type": entry.record_type, "id": entry.record_id}
            note = (
                _("The record %(type)s “%(id)s” no longer exists, or has no page that you may open.") % values
            )
        obj = registry.find(entry.object_type, entry.object_id)
        return self._subpage(request, entry, "object", _("Show Record"), note=note, obj=obj, **_source(obj))

    def _may_open(self, request: HttpRequest, record: models.Model) -> bool:
        site, model = self.admin_site, type(record)
        return (
            may_view(site, request, model, record)
            and site.get_model_admin(model).get_queryset(request).filter(pk=record.pk).exists()
        )

    def request_page_view(self, request: HttpRequest, entry_id: Any) -> HttpResponse:
        entry = self.viewable(request, str(entry_id))
        obj = registry.find(entry.object_type, entry.object_id)
        if obj is None or obj.form is None:
            raise Http404
        editable, stored, salt = self.has_change_permission(request, entry), entry.parameters, str(entry.pk)
        if request.method == "POST" and not editable:
            raise PermissionDenied
        shown = stored
        with suppress(BadSignature):
            shown = loads(request.POST.get(SHOWN, ""), salt=salt)
        options = Options(obj, shown, request.POST)
        if options.form.is_valid():
            try:
                self._save_options(request, entry, options, shown)
            except REFUSALS as error:
                options.form.add_error(None, reason(error))
                if isinstance(error, EditConflict):
                    options.form.add_error(None, _("Nothing was saved. Save again to keep your value."))
                    shown = stored
            else:
                return self.back_to_card(request, entry)
        context = {"options": options, "editable": editable, "token": dumps(shown, salt=salt, compress=True)}
        context["media"] = self.media + options.form.media
        return self._subpage(request, entry, "request_page", _("Report Request Page"), **context)

    def _save_options(self, request: HttpRequest, entry: JobQueueEntry, options: Options, shown: Any) -> None:
        owner = entry.user_id
        entry.parameters, expected = options.merged(shown, entry.parameters)
        if options.form.has_changed():
            entry.save(user=request.user, expect={"parameters": expected})
        self.message_user(request, _("The options were saved."), messages.SUCCESS)
        if entry.user_id != owner and not permissions.is_superuser(request.user):
            self.message_user(request, _("You changed what this entry runs, so it now runs as you."))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        """The entry's events, which also know what the API and the command line did."""
        entry = self.viewable(request, object_id)
        events = db.rows(JobQueueEvent).filter(entry=entry.pk).order_by("-pk")
        wanted = request.GET.get("p", "")
        page = CappedPaginator(events, self.list_per_page, wanted).get_page(wanted)
        rows = [(event, _captions(event)) for event in page]
        return self._subpage(request, entry, "events", _("Events"), events=rows, page=page)


def _captions(event: JobQueueEvent) -> str:
    if event.action != JobQueueEvent.Action.EDIT:
        return event.detail
    known = {
        field.name: field.verbose_name
        for field in (*JobQueueEntry._meta.fields, *JobQueueEntry._meta.many_to_many)
    }
    return ", ".join(str(known.get(name, name)) for name in event.detail.split(", "))


def _differences(entry: JobQueueEntry) -> list[tuple[Any, str, str]]:
    rows = []
    with suppress(ValidationError):
        for name, (declared, actual) in declarations.differences(entry).items():
            field: Any = JobQueueEntry._meta.get_field(name)
            rows.append((field.verbose_name, in_words(field, declared), in_words(field, actual)))
    return rows


def _source(obj: registry.RegisteredObject | None) -> dict[str, str]:
    if obj is None or obj.function is None:
        return {}
    function = inspect.unwrap(obj.function)
    found = {"docstring": inspect.getdoc(function) or "", "dotted_name": registry.dotted_name(function)}
    if code := getattr(function, "__code__", None):
        found["location"] = f"{code.co_filename}:{code.co_firstlineno}"
    return found
