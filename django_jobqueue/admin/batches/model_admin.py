"""The batches' `ModelAdmin`: who sees which, and the list."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...lifecycle import permissions
from ...models import JobQueueBatch
from ...models.batch import counts_of
from ...models.choices import BatchStatus
from ...monitoring import batches
from ...templatetags import jobqueue_console as show
from ..base import ReadOnlyAdmin
from . import buttons, page


class StatusFilter(admin.SimpleListFilter):
    title = _("Status")
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return BatchStatus.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        status = self.value()
        return batches.with_status(queryset, [status]) if status else queryset


class JobQueueBatchAdmin(ReadOnlyAdmin):
    list_display = ("name", "state", "progress", "created", "owner")
    list_filter = (StatusFilter,)
    search_fields = ("description",)
    ordering = ("-id",)
    # Each row counts its members.
    list_per_page = 20
    live_list = True
    indexed_parameters = ("status",)
    actions = None

    class Media:
        css = {"all": ["django_jobqueue/console.css", "django_jobqueue/batches.css"]}

    restart_failed_view = buttons.restart_failed_view
    cancel_view = buttons.cancel_view

    def get_urls(self) -> list[URLPattern]:
        post = ("POST",)
        return [
            self.route("<uuid:batch_id>/restart-failed/", self.restart_failed_view, "restart_failed", post),
            self.route("<uuid:batch_id>/cancel/", self.cancel_view, "cancel", post),
            *super().get_urls(),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[JobQueueBatch]:
        return batches.readable_by(request.user)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        if permissions.has(request.user, batches.VIEW):
            return True
        if not request.user.is_active:
            return False
        return self._owns_one(request) if obj is None else obj.user_id == request.user.pk

    def _owns_one(self, request: HttpRequest) -> bool:
        """Every page of the admin asks, several times."""
        if "jobqueue_owns_batch" not in vars(request):
            vars(request)["jobqueue_owns_batch"] = batches.readable_by(request.user).exists()
        return bool(vars(request)["jobqueue_owns_batch"])

    def has_module_permission(self, request: HttpRequest) -> bool:
        return super().has_module_permission(request) or self.has_view_permission(request)

    def has_operate_permission(self, request: HttpRequest, obj: JobQueueBatch | None = None) -> bool:
        return permissions.has(request.user, permissions.OPERATE)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        batch = self.get_object(request, unquote(object_id))
        if request.method == "POST" or not self.has_view_permission(request, batch):
            raise PermissionDenied
        if batch is None:
            return self._get_obj_does_not_exist_redirect(request, self.opts, object_id)  # type: ignore[attr-defined, no-any-return]
        return self.page(request, "jobqueuebatch/batch", **page.context(self, request, batch))

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        prefetch_related_objects(rows, "user")
        counts = counts_of(rows)
        for batch in rows:
            batch.listed_counts = counts[batch.pk]

    @admin.display(description=_("Description"), ordering="description")
    def name(self, batch: JobQueueBatch) -> str:
        return str(batch)

    @admin.display(description=_("Status"))
    def state(self, batch: Any) -> str:
        failed = batch.listed_counts["failed"]
        note = gettext("%s failed") % show.grouped(failed) if failed else ""
        return show.two_lines(show.badge(batches.status_in_words(batch), page.tone(batch)), note)

    @admin.display(description=_("Progress"))
    def progress(self, batch: Any) -> str:
        counts = batch.listed_counts
        return show.two_lines(page.progress_bar(counts), page.progress_text(counts))

    @admin.display(description=_("Created"), ordering="created_at")
    def created(self, batch: JobQueueBatch) -> str:
        return show.two_lines(show.relative(batch.created_at), show.when(batch.created_at))

    @admin.display(description=_("User ID"))
    def owner(self, batch: JobQueueBatch) -> str:
        return show.owner(batch)
