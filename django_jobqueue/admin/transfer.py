"""The import page, with its preview, and the export page."""

from __future__ import annotations

import io
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext as _

from .. import transfer
from ..models import Status, permissions
from .transfer_forms import ExportForm, ImportForm

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

SHOWN_ROWS = 500


class TransferAdminMixin(ModelAdmin):
    def get_urls(self) -> list[URLPattern]:
        prefix, guard = f"{self.opts.app_label}_{self.opts.model_name}", self.admin_site.admin_view
        return [
            path("import/", guard(self.import_view), name=f"{prefix}_import"),
            path("export/", guard(self.export_view), name=f"{prefix}_export"),
            *super().get_urls(),
        ]

    def has_import_permission(self, request: HttpRequest) -> bool:
        return self.has_add_permission(request) and self.has_change_permission(request)

    def has_export_permission(self, request: HttpRequest) -> bool:
        return self.has_view_or_change_permission(request)

    def import_view(self, request: HttpRequest) -> HttpResponseBase:
        if not self.has_import_permission(request):
            raise PermissionDenied
        posted = (request.POST, request.FILES) if request.method == "POST" else ()
        form = ImportForm(*posted, user=request.user)
        batch = self._run_import(request, form) if form.is_valid() else None
        if batch and batch.stored:
            messages.success(request, _("Imported: %s.") % batch.summary)
            if not (batch.notes or any(row.notes or row.problems for row in batch.rows)):
                return HttpResponseRedirect(self._list_url())
        context: dict[str, Any] = {"form": form, "batch": batch}
        if batch:
            rows = sorted(batch.rows, key=lambda row: (not row.problems, not row.notes))
            context |= {
                "rows": rows[:SHOWN_ROWS],
                "more_rows": max(len(rows) - SHOWN_ROWS, 0),
                "can_store": len(batch.invalid)
                < (len(rows) if form.cleaned_data["skip_invalid"] else bool(rows)),
                "becomes_owner": not permissions.is_superuser(request.user),
            }
        return self._transfer_page(request, "import", _("Import Entries"), context)

    def _run_import(self, request: HttpRequest, form: ImportForm) -> transfer.Batch | None:
        chosen = form.cleaned_data
        try:
            options = {name: chosen[name] for name in ("time_zone", "date_order", "encoding")}
            batch = transfer.read(io.BytesIO(form.content), **options)
        except transfer.TransferError as error:
            form.add_error("file", str(error))
            return None
        confirmed = "_import" in request.POST
        if confirmed and not form.was_previewed:
            messages.warning(
                request,
                _("The file or the options changed, so here is a new preview. Nothing is stored yet."),
            )
        dry_run = not (confirmed and form.was_previewed)
        return transfer.store(
            batch,
            user=request.user,
            ready=chosen["ready"],
            skip_invalid=chosen["skip_invalid"],
            dry_run=dry_run,
        )

    def export_view(self, request: HttpRequest) -> HttpResponseBase:
        if not self.has_export_permission(request):
            raise PermissionDenied
        form = ExportForm(request.GET if "format" in request.GET else None)
        if form.is_valid():
            try:
                return self._download(request, **form.cleaned_data)
            except transfer.TransferError as error:
                form.add_error("format", str(error))
        return self._transfer_page(request, "export", _("Export Entries"), {"form": form})

    def _download(
        self, request: HttpRequest, format: str, category: Any, skip_finished: bool
    ) -> FileResponse:
        entries = self.get_queryset(request)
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
        return FileResponse(
            file, as_attachment=True, filename=f"job-queue.{format}", content_type=content_type
        )

    def _list_url(self) -> str:
        name = f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist"
        return reverse(name, current_app=self.admin_site.name)

    def _transfer_page(
        self, request: HttpRequest, name: str, title: str, context: dict[str, Any]
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        media = self.media + forms.Media(css={"all": ["admin/css/forms.css", "django_jobqueue/transfer.css"]})
        shared = {
            "opts": self.opts,
            "title": title,
            "subtitle": None,
            "media": media,
            "list_url": self._list_url(),
        }
        context = self.admin_site.each_context(request) | shared | context
        return TemplateResponse(request, f"admin/django_jobqueue/transfer/{name}.html", context)
