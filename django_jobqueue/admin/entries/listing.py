"""The list of entries: its columns, counts, search and filters."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from ... import db
from ...lifecycle import explain
from ...models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry, Status
from ...models.entry import EntryQuerySet
from ...templatetags import jobqueue_console as show
from ..base import ConsoleAdmin
from ..frame import admin_url, may_view
from ..paging import MOST_COUNTED, BoundedChangeList, capped_counts
from .state import TONES, state_of

_MOST_CATEGORY_COUNTS = 20
_MOST_STANDING_ENTRIES = 2000


class StatusFilter(admin.SimpleListFilter):
    title = _("Status")
    parameter_name = "status"
    in_menu = False

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Status.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        status = self.value()
        return EntryQuerySet.of(queryset).with_status(status) if status else queryset


class CategoryFilter(admin.SimpleListFilter):
    title = _("Category")
    parameter_name = "category"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(code, code) for code in db.rows(JobQueueCategory).values_list("code", flat=True)]

    def has_output(self) -> bool:
        return True

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(category=self.value()) if self.value() else queryset


def two_lines(first: Any, second: Any) -> str:
    return format_html('{}<span class="jq-sub">{}</span>', first, second) if second else first


def status_counts(entries: QuerySet[JobQueueEntry]) -> dict[str, QuerySet[JobQueueEntry]]:
    return {status: EntryQuerySet.of(entries.order_by()).with_status(status) for status in TONES}


class EntryList(ConsoleAdmin):
    list_display = ("job", "state", "schedule", "next_run", "latest_run", "category_code")
    list_filter = (StatusFilter, CategoryFilter, "recurring", "object_type")
    list_select_related = ()
    search_fields = ("description", "object_caption", "object_id", "parameter_string", "error_message", "key")
    ordering = ("-id",)
    # No index has this order, so the database cannot be tempted to walk one past the window.
    narrowed_ordering = ("-created_at", "-id")
    live_list = True
    indexed_parameters = ("status", "category")

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        with suppress(ValueError):
            return queryset.filter(pk=UUID(search_term.strip())), False
        if request.resolver_match and request.resolver_match.url_name == "autocomplete":
            newest = self.newest_rows(request, MOST_COUNTED) if search_term else None
            queryset = (
                queryset if newest is None else queryset.filter(newest).order_by(*self.narrowed_ordering)
            )
        return super().get_search_results(request, queryset, search_term)

    def newest_rows(self, request: HttpRequest, size: int) -> Any:
        """Recurring and failed entries are old, and still what people look for."""
        with suppress(ValueError):
            UUID(request.GET.get("q", "").strip())
            return None
        newest = super().newest_rows(request, size)
        if newest is None:
            return None
        entries = JobQueueEntry.objects.primary()
        standing = (entries.recurring_in(Status.values), entries.filter(status="error"))
        return newest | Q(
            pk__in=[
                pk for some in standing for pk in some.values_list("pk", flat=True)[:_MOST_STANDING_ENTRIES]
            ]
        )

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        prefetch_related_objects(rows, "category", "calendar", "run_after")
        listed = JobQueueEntry.objects.filter(pk__in=[entry.pk for entry in rows])
        last_runs = {run.entry_id: run for run in listed.last_runs().summaries()}
        sees_log = may_view(self.admin_site, request, JobQueueLogEntry)
        for entry in rows:
            entry.listed_run = run = last_runs.get(entry.pk)
            entry.listed_run_url = (
                admin_url(self.admin_site, JobQueueLogEntry, "change", run.pk) if run and sees_log else ""
            )

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        context = response.context_data if isinstance(response, TemplateResponse) else None
        if context and "cl" in context:
            context.update(self._counts(request, context["cl"]))
        return response

    def _counts(self, request: HttpRequest, changelist: BoundedChangeList) -> dict[str, Any]:
        entries = self.get_queryset(request).order_by()
        categories = list(db.rows(JobQueueCategory)[:_MOST_CATEGORY_COUNTS])
        querysets: dict[Any, Any] = {category: entries.filter(category=category) for category in categories}
        counts = capped_counts(querysets | status_counts(entries))

        def link(name: str, value: str, key: Any) -> dict[str, Any]:
            # The counts are of all entries, so a link drops the other filters to show just as many.
            chosen = request.GET.get(name) == value
            others = [other for other in changelist.params if not other.startswith("_")]
            url = changelist.get_query_string({} if chosen else {name: value}, others)
            return {"count": counts[key], "url": url, "chosen": chosen}

        return {
            "status_counts": [
                {"label": Status(status).label, "tone": tone, **link("status", status, status)}
                for status, tone in TONES.items()
            ],
            "category_counts": [
                {"category": category, **link("category", category.code, category)} for category in categories
            ],
        }

    @admin.display(description=_("Description"), ordering="description")
    def job(self, entry: JobQueueEntry) -> str:
        runs = f"{entry.get_object_type_display()} {entry.object_id}"
        argument = Truncator(entry.parameter_string).chars(40)
        return two_lines(str(entry), " · ".join(filter(None, [runs, argument])))

    @admin.display(description=_("Status"), ordering="status")
    def state(self, entry: Any) -> str:
        state = state_of(entry, entry.listed_run)
        failing = entry.status == Status.ERROR or (entry.status == Status.READY and entry.attempts)
        lines = [("", state.detail), (" jq-clip", entry.error_message[:200] if failing else "")]
        details = format_html_join("", '<span class="jq-sub{}">{}</span>', (x for x in lines if x[1]))
        return format_html("{}{}", show.badge(state.label, state.tone), details)

    @admin.display(description=_("Schedule"))
    def schedule(self, entry: JobQueueEntry) -> str:
        return entry.schedule_in_words()

    @admin.display(description=_("Next Run"), ordering="earliest_start")
    def next_run(self, entry: JobQueueEntry) -> str | None:
        start = explain.next_start(entry)
        return two_lines(show.relative(start), show.when(start)) if start else None

    @admin.display(description=_("Last Run"))
    def latest_run(self, entry: Any) -> str | None:
        run = entry.listed_run
        if run is None:
            return None
        if run.open_for:
            first, second = show.progress_bar(run), show.progress_text(run) or show.span(run.duration)
        else:
            first = format_html(
                '<span class="jq-dot jq-{}">{}</span>', show.run_tone(run), show.run_label(run)
            )
            second = f"{show.relative(run.started_at)} · {show.span(run.duration)}"
        lines = two_lines(first, second)
        return (
            format_html('<a href="{}">{}</a>', entry.listed_run_url, lines) if entry.listed_run_url else lines
        )

    @admin.display(description=_("Category"), ordering="category_id")
    def category_code(self, entry: JobQueueEntry) -> str | None:
        return entry.category_id
