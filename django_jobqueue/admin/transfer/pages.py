"""The import page, with its preview, and the export page."""

from __future__ import annotations

import io
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from ... import formatting, transfer
from ...lifecycle import permissions
from ...models import JobQueueCategory, Status
from ...transfer.rows import Row
from .forms import ExportForm, ImportForm

if TYPE_CHECKING:
    from ..entries.model_admin import JobQueueEntryAdmin

SHOWN_ROWS = 500


def import_view(model_admin: JobQueueEntryAdmin, request: HttpRequest) -> HttpResponse:
    if not model_admin.has_import_permission(request):
        raise PermissionDenied
    posted = (request.POST, request.FILES) if request.method == "POST" else ()
    form = ImportForm(*posted, user=request.user)
    batch = _run_import(request, form) if form.is_valid() else None
    if batch and batch.stored:
        messages.success(request, _("Imported: %s.") % batch.summary)
        if not (batch.notes or any(row.notes or row.problems for row in batch.rows)):
            return HttpResponseRedirect(model_admin.url("changelist"))
    context: dict[str, Any] = {"form": form, "batch": batch}
    if batch:
        rows = batch.changes_first
        context |= {
            "rows": [(row, _next_start(row)) for row in rows[:SHOWN_ROWS]],
            "more_rows": max(len(rows) - SHOWN_ROWS, 0),
            "can_store": len(batch.invalid) < len(rows)
            and (form.cleaned_data["skip_invalid"] or not batch.invalid),
            "becomes_owner": not permissions.is_superuser(request.user),
        }
    return _transfer_page(model_admin, request, "import", title=_("Import Entries"), **context)


def _next_start(row: Row) -> str:
    return formatting.local_time(row.next_start) if row.next_start and (row.started or row.changes) else ""


def _run_import(request: HttpRequest, form: ImportForm) -> transfer.ImportFile | None:
    chosen = form.cleaned_data
    try:
        options = {name: chosen[name] for name in ("time_zone", "date_order", "encoding")}
        batch = transfer.read(io.BytesIO(form.content), name_of=form.name_of, **options)
    except transfer.TransferError as error:
        form.add_error("file", str(error))
        return None
    confirmed = "_import" in request.POST
    expected = form.previewed_result if confirmed else None
    if confirmed and expected is None:
        messages.warning(
            request,
            _("The file or the options changed, so here is a new preview. Nothing is stored yet."),
        )
    transfer.store(
        batch,
        user=request.user,
        ready=chosen["ready"],
        skip_invalid=chosen["skip_invalid"],
        dry_run=expected is None,
        expect=expected,
    )
    if batch.is_outdated:
        messages.warning(
            request,
            _("Entries have changed since the preview, so here is a new one. Nothing is stored yet."),
        )
    form.result = batch.fingerprint
    return batch


def export_view(model_admin: JobQueueEntryAdmin, request: HttpRequest) -> HttpResponseBase:
    if not model_admin.has_export_permission(request):
        raise PermissionDenied
    form = ExportForm(request.GET if "format" in request.GET else None)
    if form.is_valid():
        try:
            return _download(model_admin, request, **form.cleaned_data)
        except transfer.TransferError as error:
            form.add_error("format", str(error))
    return _transfer_page(model_admin, request, "export", title=_("Export Entries"), form=form)


def _download(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    format: str,
    category: JobQueueCategory | None,
    skip_finished: bool,
) -> FileResponse:
    entries = model_admin.get_queryset(request)
    if category:
        entries = entries.filter(category=category)
    if skip_finished:
        entries = entries.exclude(status=Status.FINISHED)
    file = TemporaryFile()  # noqa: SIM115 (the response closes it)
    try:
        for warning in transfer.export(file, format, entries=entries, user=request.user):
            messages.warning(request, warning)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    content_type = transfer.CONTENT_TYPES[format]
    return FileResponse(file, as_attachment=True, filename=f"job-queue.{format}", content_type=content_type)


def _transfer_page(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, name: str, **context: Any
) -> TemplateResponse:
    context["original"] = context["title"]  # the last breadcrumb
    media = model_admin.media + forms.Media(css={"all": ["django_jobqueue/transfer.css"]})
    return model_admin.page(
        request, f"transfer/{name}", media=media, list_url=model_admin.url("changelist"), **context
    )
