"""Counting and listing at a cost that does not grow with the table."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from django.contrib.admin.options import IS_POPUP_VAR, TO_FIELD_VAR, IncorrectLookupParameters
from django.contrib.admin.templatetags.admin_list import result_list
from django.contrib.admin.views.main import ALL_VAR, ORDER_VAR, PAGE_VAR, ChangeList
from django.core.exceptions import EmptyResultSet
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.http import HttpRequest

from .. import db
from ..templatetags.jobqueue_console import grouped

Key = TypeVar("Key")

#: Where a list stops counting, and how many rows a search or a sort looks at unless asked for all.
MOST_COUNTED = 10_000
EVERYTHING_VAR = "everything"


class Count(NamedTuple):
    number: int
    capped: bool = False

    def __str__(self) -> str:
        return f"{grouped(self.number)}+" if self.capped else grouped(self.number)

    def __bool__(self) -> bool:
        return self.number > 0


def capped_counts(querysets: Mapping[Key, QuerySet[Any]], cap: int = 1000) -> dict[Key, Count]:
    """All in one query. A queryset's order is kept, since it can steer the database to an index."""
    columns: list[str] = []
    parameters: list[Any] = []
    for queryset in querysets.values():
        query = queryset.annotate(one=Value(1)).values("one")[: cap + 1].query
        try:
            sql, values = query.get_compiler(db.alias()).as_sql()
        except EmptyResultSet:
            columns.append("0")
        else:
            columns.append(f"(SELECT COUNT(*) FROM ({sql}) counted)")
            parameters += values
    if not columns:
        return {}
    with db.connection().cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(columns)}", parameters)
        numbers = cursor.fetchone()
    return {key: Count(min(found, cap), found > cap) for key, found in zip(querysets, numbers, strict=True)}


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts only a little beyond the wanted page, so every row can still be reached."""

    def __init__(self, queryset: QuerySet[Any], per_page: int, wanted_page: str) -> None:
        super().__init__(queryset, per_page)
        page = int(wanted_page) if wanted_page.isdecimal() and len(wanted_page) < 9 else 1
        self.queryset = queryset
        self.cap = max(MOST_COUNTED, (page + 10) * per_page)

    @cached_property
    def total(self) -> Count:
        return capped_counts({"all": self.queryset.order_by()}, self.cap)["all"]

    @cached_property
    def count(self) -> int:
        return self.total.number


class BoundedChangeList(ChangeList):
    model_admin: Any
    paginator: Any
    #: Whether older rows were left out of a search, a sort or a filter that no index serves.
    narrowed = False
    window = MOST_COUNTED

    def get_filters_params(self, params: Any = None) -> Any:
        lookups = super().get_filters_params(params)
        lookups.pop(EVERYTHING_VAR, None)
        return lookups

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Any]:
        if any("\x00" in value for value in request.GET.values()):
            raise IncorrectLookupParameters
        queryset = super().get_queryset(request, exclude_parameters)
        if self.model_admin.indexed_parameters is None or EVERYTHING_VAR in request.GET:
            return queryset
        if self.is_indexed(request):
            return queryset
        newest = self.model_admin.newest_rows(request, self.window)
        self.narrowed = newest is not None
        if self.narrowed and self.model_admin.narrowed_ordering and ORDER_VAR not in request.GET:
            queryset = queryset.order_by(*self.model_admin.narrowed_ordering)
        return queryset.filter(newest) if self.narrowed else queryset

    def is_indexed(self, request: HttpRequest) -> bool:
        asked = {name for name, value in request.GET.items() if value}
        free = {PAGE_VAR, ALL_VAR, IS_POPUP_VAR, TO_FIELD_VAR, "e"}
        return asked <= {*self.model_admin.indexed_parameters, *free}

    @staticmethod
    def newest(queryset: QuerySet[Any], size: int) -> Q | None:
        ordered = queryset if queryset.query.order_by else queryset.order_by("-pk")
        beyond = list(ordered.values_list("pk", flat=True)[size : size + 1])
        return Q(pk__gt=beyond[0]) if beyond else None

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        newest_first = set(self.queryset.query.order_by) == {"-id"}
        if newest_first and self.paginator.total.capped and db.backend().sorts_all_matches:
            # SQLite would sort all of the many matches. Walking back from the newest row finds a page sooner.
            matches = Exists(self.queryset.filter(pk=OuterRef("pk")))
            walk = self.queryset.model._base_manager.using(self.queryset.db).filter(matches).order_by("-id")
            end = self.page_num * self.list_per_page
            self.result_list = walk[end - self.list_per_page : end]
        # Only the page: the queryset of a project's action stays whole.
        if deferred := getattr(self.model_admin, "list_deferred", ()):
            self.result_list = self.result_list.defer(*deferred)
        # Reading the queryset fills its cache, so the page shows these very instances.
        self.model_admin.prepare_rows(request, list(self.result_list))

    def table(self) -> Mapping[str, Any]:
        """The headers and cells, for the list that does without a theme's templates."""
        return result_list(self)

    def everything_url(self) -> str:
        return self.get_query_string({EVERYTHING_VAR: "1"})

    def unfiltered_url(self) -> str:
        return self.get_query_string(remove=[name for name in self.params if not name.startswith("_")])

    def menus(self) -> list[dict[str, Any]]:
        """The filters, for drop-down menus above the table."""
        menus = []
        for spec in self.filter_specs:
            choices = list(spec.choices(self))
            if len(choices) > 1 and getattr(spec, "in_menu", True):
                chosen = [choice["display"] for choice in choices[1:] if choice["selected"]]
                menus.append({"title": spec.title, "choices": choices, "chosen": chosen})
        return menus
