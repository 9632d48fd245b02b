"""The pages behind the card's buttons, and the parts of it that reload."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.signing import BadSignature, dumps, loads
from django.db import models
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _

from ... import db, registry
from ...exceptions import REFUSALS, EditConflict
from ...lifecycle import past_runs, permissions
from ...models import JobQueueEntry, JobQueueEvent
from ..base import reason
from ..edit_form import SHOWN, unpack_long_lists
from ..frame import admin_url, may_view
from ..paging import CappedPaginator
from . import card
from .actions import back_to_card
from .options import Options
from .preview import preview_of, preview_of_form

if TYPE_CHECKING:
    from .model_admin import JobQueueEntryAdmin


def status_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id))
    return model_admin.page(
        request,
        "jobqueueentry/status",
        preview=preview_of(entry),
        **card.status_panel(model_admin, request, entry),
    )


def preview_view(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID | None = None
) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id)) if entry_id else None
    if not (
        model_admin.has_change_permission(request, entry)
        if entry
        else model_admin.has_add_permission(request)
    ):
        raise PermissionDenied
    unpack_long_lists(request)
    form = model_admin.get_form(request, entry, change=entry is not None)(request.POST, instance=entry)
    return model_admin.page(request, "parts/preview", preview=preview_of_form(form))


def _subpage(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    entry: JobQueueEntry,
    name: str,
    title: str,
    **more: Any,
) -> HttpResponse:
    return model_admin.page(
        request, f"jobqueueentry/{name}", title=title, entry=entry, original=entry, **more
    )


def error_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id))
    return _subpage(model_admin, request, entry, "error", _("Show Error"), run=past_runs.last_failure(entry))


def record_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id))
    record = entry.record
    note = ""
    if record is not None and _may_open(model_admin, request, record):
        return HttpResponseRedirect(admin_url(model_admin.admin_site, type(record), "change", record.pk))
    if entry.record_type:
        values = {"type": entry.record_type, "id": entry.record_id}
        note = _("The record %(type)s “%(id)s” no longer exists, or has no page that you may open.") % values
    obj = registry.find(entry.object_type, entry.object_id)
    return _subpage(
        model_admin, request, entry, "object", _("Show Record"), note=note, obj=obj, **_source(obj)
    )


def _may_open(model_admin: JobQueueEntryAdmin, request: HttpRequest, record: models.Model) -> bool:
    site = model_admin.admin_site
    model = type(record)
    return (
        may_view(site, request, model, record)
        and site.get_model_admin(model)
        .get_queryset(request)
        .using(record._state.db)
        .filter(pk=record.pk)
        .exists()
    )


def request_page_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id))
    obj = registry.find(entry.object_type, entry.object_id)
    if obj is None or not obj.has_request_page:
        raise Http404
    editable = model_admin.has_change_permission(request, entry)
    stored = entry.parameters
    salt = str(entry.pk)
    if request.method == "POST" and not editable:
        raise PermissionDenied
    unpack_long_lists(request)
    shown = stored
    with suppress(BadSignature):
        shown = loads(request.POST.get(SHOWN, ""), salt=salt)
    options = Options(obj, shown, request.POST, model_admin.admin_site, request, may_change=editable)
    if options.form.is_valid():
        try:
            _save_options(model_admin, request, entry, options, shown)
        except REFUSALS as error:
            options.form.add_error(None, reason(error))
            if isinstance(error, EditConflict):
                options.form.add_error(None, _("Nothing was saved. Save again to keep your value."))
                shown = stored
        else:
            return back_to_card(model_admin, request, entry)
    context = {"options": options, "editable": editable, "token": dumps(shown, salt=salt, compress=True)}
    context["media"] = model_admin.media + options.form.media
    return _subpage(model_admin, request, entry, "request_page", _("Report Request Page"), **context)


def _save_options(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry, options: Options, shown: Any
) -> None:
    owner = entry.user_id
    entry.parameters, expected = options.merged(shown, entry.parameters)
    if options.has_changed():
        entry.save(user=request.user, expect={"parameters": expected})
    model_admin.message_user(request, _("The options were saved."), messages.SUCCESS)
    if entry.user_id != owner and not permissions.is_superuser(request.user):
        model_admin.message_user(request, _("You changed what this entry runs, so it now runs as you."))


def events_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    """The entry's events, which also know what the API and the command line did."""
    entry = model_admin.viewable(request, object_id)
    events = db.rows(JobQueueEvent).filter(entry=entry.pk).order_by("-pk")
    wanted = request.GET.get("p", "")
    page = CappedPaginator(events, model_admin.list_per_page, wanted).get_page(wanted)
    rows = [(event, _captions(event)) for event in page]
    return _subpage(model_admin, request, entry, "events", _("Events"), events=rows, page=page)


def _captions(event: JobQueueEvent) -> str:
    if event.action != JobQueueEvent.Action.EDIT:
        return event.detail
    known = {
        field.name: field.verbose_name
        for field in (*JobQueueEntry._meta.fields, *JobQueueEntry._meta.many_to_many)
    }
    return ", ".join(str(known.get(name, name)) for name in event.detail.split(", "))


def _source(obj: registry.RegisteredObject | None) -> dict[str, str]:
    if obj is None or obj.function is None:
        return {}
    function = inspect.unwrap(obj.function)
    found = {"docstring": inspect.getdoc(function) or "", "dotted_name": registry.dotted_name(function)}
    if code := getattr(function, "__code__", None):
        found["location"] = f"{code.co_filename}:{code.co_firstlineno}"
    return found
