"""The list's filters, and the counts above it."""

from __future__ import annotations

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from ... import db
from ...models import JobQueueCategory, Status
from ...models.entry import EntryQuerySet
from ..base import ConsoleAdmin
from ..paging import BoundedChangeList, capped_counts
from .state import TONES

_MOST_CATEGORY_COUNTS = 20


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


def counts(model_admin: ConsoleAdmin, request: HttpRequest, changelist: BoundedChangeList) -> dict[str, Any]:
    entries = EntryQuerySet.of(model_admin.get_queryset(request)).order_by()
    categories = list(db.rows(JobQueueCategory)[:_MOST_CATEGORY_COUNTS])
    querysets: dict[JobQueueCategory | str, EntryQuerySet] = {
        category: entries.filter(category=category) for category in categories
    }
    querysets |= {status: entries.with_status(status) for status in TONES}
    found = capped_counts(querysets)

    def link(name: str, value: str, key: JobQueueCategory | str) -> dict[str, Any]:
        # The counts are of all entries, so a link drops the other filters to show just as many.
        chosen = request.GET.get(name) == value
        others = [other for other in changelist.params if not other.startswith("_")]
        url = changelist.get_query_string({} if chosen else {name: value}, others)
        return {"count": found[key], "url": url, "chosen": chosen}

    return {
        "status_counts": [
            {"label": Status(status).label, "tone": tone, **link("status", status, status)}
            for status, tone in TONES.items()
        ],
        "category_counts": [
            {"category": category, **link("category", category.code, category)} for category in categories
        ],
    }
