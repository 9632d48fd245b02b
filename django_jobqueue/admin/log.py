"""The log: every run, read-only."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from .. import clock, db, reports
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueReport, LogStatus, Trigger
from ..models.log_entry import RunQuerySet
from ..templatetags import jobqueue_console as show
from . import charts
from .base import ReadOnlyAdmin
from .frame import admin_url, may_view
from .paging import BoundedChangeList


def _asked_entry(request: HttpRequest) -> UUID | None:
    try:
        return UUID(request.GET["entry"]) if request.GET.get("entry") else None
    except ValueError as error:
        raise IncorrectLookupParameters(error) from None


class EntryFilter(admin.SimpleListFilter):
    """Offers only the entry that a link asked for; all of them could be a million."""

    title = _("Job Queue Entry")
    parameter_name = "entry"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        if not (asked := _asked_entry(request)):
            return []
        return [(self.value(), str(db.rows(JobQueueEntry).filter(pk=asked).first() or asked))]

    def queryset(
        self, request: HttpRequest, queryset: QuerySet[JobQueueLogEntry]
    ) -> QuerySet[JobQueueLogEntry]:
        return RunQuerySet.of(queryset).of_entry(asked) if (asked := _asked_entry(request)) else queryset


class OutcomeFilter(admin.SimpleListFilter):
    title = _("Status")
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return [*LogStatus.choices, ("snoozed", _("Snoozed"))]

    def queryset(
        self, request: HttpRequest, queryset: QuerySet[JobQueueLogEntry]
    ) -> QuerySet[JobQueueLogEntry]:
        if self.value() == LogStatus.IN_PROCESS:
            return queryset.filter(pk__in=list(JobQueueLogEntry.objects.open().values_list("pk", flat=True)))
        if self.value() in (LogStatus.SUCCESS, "snoozed"):
            return queryset.filter(status=LogStatus.SUCCESS, snoozed=self.value() == "snoozed")
        return queryset.filter(status=self.value()) if self.value() else queryset


class LogChangeList(BoundedChangeList):
    def get_ordering(self, request: HttpRequest, queryset: QuerySet[JobQueueLogEntry]) -> Any:
        """Newest first, along whichever index serves the filter."""
        if "o" in request.GET:
            return super().get_ordering(request, queryset)
        if _asked_entry(request):
            return list(queryset.query.order_by)
        return ["-started_at"] if request.GET.get("status") else ["-pk"]

    def is_indexed(self, request: HttpRequest) -> bool:
        # No index has both.
        return super().is_indexed(request) and not (request.GET.get("entry") and request.GET.get("status"))


class JobQueueLogEntryAdmin(ReadOnlyAdmin):
    list_display = ("job", "outcome", "started", "took", "detail")
    list_filter = (EntryFilter, OutcomeFilter, "cause", "trigger")
    search_fields = ("description", "object_id", "error_message", "parameter_string", "host")
    live_list = True
    indexed_parameters = ("entry", "status")

    def get_queryset(self, request: HttpRequest) -> QuerySet[JobQueueLogEntry]:
        return super().get_queryset(request).defer(*RunQuerySet.BULKY_FIELDS)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[BoundedChangeList]:
        return LogChangeList

    def newest_rows(self, request: HttpRequest, size: int) -> Q | None:
        rows = self.get_queryset(request)
        asked = _asked_entry(request)
        return BoundedChangeList.newest(RunQuerySet.of(rows).of_entry(asked) if asked else rows, size)

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        context = response.context_data if isinstance(response, TemplateResponse) else None
        if context and "cl" in context and (asked := _asked_entry(request)):
            recent = list(RunQuerySet.of(self.get_queryset(request)).of_entry(asked)[:60])[::-1]
            context["run_chart"] = charts.durations(recent, lambda run: self.url("change", run.pk), 60)
            context["entry_id"] = asked
        return response

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        run = self.get_object(request, unquote(object_id))
        sees_log = self.has_view_permission(request, run)
        # Whoever may press Run Once may watch it.
        own = run is not None and run.trigger == Trigger.RUN_ONCE and run.user_id == request.user.pk
        if request.method == "POST" or not (sees_log or own):
            raise PermissionDenied
        if run is None:
            return self._get_obj_does_not_exist_redirect(request, self.opts, object_id)  # type: ignore[attr-defined, no-any-return]
        run.refresh_from_db(fields=RunQuerySet.BULKY_FIELDS)
        site = self.admin_site
        report_url = ""
        may_stop = False
        report = reports.readable_by(request.user).filter(log_entry=run.pk).first()
        if report and site.is_registered(JobQueueReport):
            report_url = admin_url(site, JobQueueReport, "download", report.pk)
        if run.open_for and may_view(site, request, JobQueueEntry):
            entries: Any = site.get_model_admin(JobQueueEntry)
            may_stop = not run.stop_requested and entries.has_operate_permission(request, run.entry)
        waited = clock.aware(run.started_at) - clock.aware(run.due_at) if run.due_at else None
        return self.page(
            request,
            "jobqueuelogentry/run",
            title=run.description or run.object_id,
            original=run,
            run=run,
            waited=waited and max(waited, timedelta()),
            report=report,
            report_url=report_url,
            may_stop=may_stop,
            has_view_permission=sees_log,
        )

    @admin.display(description=_("Description"), ordering="description")
    def job(self, run: JobQueueLogEntry) -> str:
        return show.two_lines(
            run.description or run.object_id, f"{run.get_object_type_display()} {run.object_id}"
        )

    @admin.display(description=_("Status"))
    def outcome(self, run: JobQueueLogEntry) -> str:
        notes = [_("attempt %d") % run.attempt] if run.attempt > 1 else []
        if run.trigger != Trigger.SCHEDULE:
            notes.append(str(run.get_trigger_display()))
        return show.two_lines(show.run_badge(run), " · ".join(notes))

    @admin.display(description=_("Start Date/Time"), ordering="started_at")
    def started(self, run: JobQueueLogEntry) -> str:
        return show.two_lines(show.when(run.started_at, "seconds"), show.relative(run.started_at))

    @admin.display(description=_("Duration"))
    def took(self, run: JobQueueLogEntry) -> str:
        return show.span(run.duration)

    @admin.display(description=_("Message"))
    def detail(self, run: JobQueueLogEntry) -> str | None:
        if run.open_for:
            return show.two_lines(show.progress_bar(run), show.progress_text(run))
        text = run.error_message[:300] or run.progress_message
        return format_html('<span class="jq-clip">{}</span>', text) if text else None
