"""The log: every run, read-only."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from .. import clock, reports
from ..lifecycle import silent_runs
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueReport, Trigger
from ..models.log_entry import RunQuerySet
from ..templatetags import jobqueue_console as show
from . import charts, log_filters
from .base import ReadOnlyAdmin
from .frame import admin_url, openable
from .log_filters import asked_entry
from .paging import BoundedChangeList

_BY_TIME = ("status", "from", "to", "failure")


class LogChangeList(BoundedChangeList):
    def get_ordering(self, request: HttpRequest, queryset: QuerySet[JobQueueLogEntry]) -> Any:
        """Newest first, along whichever index serves the filter."""
        if "o" in request.GET:
            return super().get_ordering(request, queryset)
        if asked_entry(request):
            return list(queryset.query.order_by)
        return ["-started_at"] if any(map(request.GET.get, _BY_TIME)) else ["-pk"]

    def is_indexed(self, request: HttpRequest) -> bool:
        # No index has both.
        has_both = request.GET.get("entry") and any(map(request.GET.get, _BY_TIME))
        # Interruptions are searched among all errors, so only within a period.
        is_rare = request.GET.get("status") == "interrupted" and not request.GET.get("from")
        return super().is_indexed(request) and not (has_both or is_rare)

    def period(self) -> dict[str, Any]:
        return log_filters.period_form(self)


class JobQueueLogEntryAdmin(ReadOnlyAdmin):
    list_display = ("job", "outcome", "started", "took", "detail")
    list_filter = (
        log_filters.EntryFilter,
        log_filters.OutcomeFilter,
        log_filters.FromFilter,
        log_filters.ToFilter,
        "cause",
        "trigger",
        log_filters.FailureFilter,
    )
    search_fields = ("description", "object_id", "error_message", "parameter_string", "host")
    live_list = True
    indexed_parameters = ("entry", *_BY_TIME)

    def get_queryset(self, request: HttpRequest) -> QuerySet[JobQueueLogEntry]:
        return super().get_queryset(request).defer(*RunQuerySet.BULKY_FIELDS)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[BoundedChangeList]:
        return LogChangeList

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        silent_runs.mark(rows)

    def newest_rows(self, request: HttpRequest, size: int) -> Q | None:
        rows = self.get_queryset(request)
        asked = asked_entry(request)
        return BoundedChangeList.newest(RunQuerySet.of(rows).of_entry(asked) if asked else rows, size)

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        context = response.context_data if isinstance(response, TemplateResponse) else None
        if context and "cl" in context and (asked := asked_entry(request)):
            recent = list(RunQuerySet.of(self.get_queryset(request)).of_entry(asked)[:60])[::-1]
            context["run_chart"] = charts.durations(recent, lambda run: self.url("change", run.pk), 60)
            context["entry_id"] = openable(self.admin_site, request, JobQueueEntry, asked) and asked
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
        entry = openable(site, request, JobQueueEntry, run.entry_id)
        if run.open_for and entry:
            entries: Any = site.get_model_admin(JobQueueEntry)
            may_stop = not run.stop_requested and entries.has_operate_permission(request, entry)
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
            sees_entry=entry is not None,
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
        return show.run_length(run)

    @admin.display(description=_("Message"))
    def detail(self, run: JobQueueLogEntry) -> str | None:
        if show.is_silent(run):
            return show.progress_text(run)
        if run.open_for:
            return show.two_lines(show.progress_bar(run), show.progress_text(run))
        text = run.error_message[:300] or run.progress_message
        return format_html('<span class="jq-clip">{}</span>', text) if text else None
