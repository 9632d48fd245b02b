"""The entries that start within the next 24 hours: the overview's timeline, and the list's filter for all."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import F, Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ... import clock, limits
from ...lifecycle.forecast import planned_runs
from ...models import Status
from ...models.choices import WAITING
from ...models.entry import EntryQuerySet
from .. import charts
from ..base import ConsoleAdmin
from ..paging import Count, capped_counts

_AHEAD = timedelta(hours=24)
_TICKS = 48
_MOST_LISTED = 12


def _planned_soon(now: datetime) -> Q:
    """With a status that starts by itself, this is `forecast.next_start` in SQL."""
    in_time = Q(expiration__gte=F("earliest_start")) & Q(expiration__gte=clock.stored(now))
    return Q(earliest_start__lte=clock.stored(now + _AHEAD)) & (Q(expiration=None) | in_time)


class UpcomingFilter(admin.SimpleListFilter):
    title = _("Next Run")
    parameter_name = "next_run"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return [("day", _("Next 24 hours"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.value():
            return queryset
        starts_by_itself = Q(status__in=WAITING) | Q(status=Status.ERROR, recurring=True)
        return queryset.filter(starts_by_itself, _planned_soon(clock.now()))


def panel(
    model_admin: ConsoleAdmin, request: HttpRequest, entries: EntryQuerySet, *, only_recurring: bool
) -> dict[str, Any]:
    """No index sorts all Ready entries by time, so among very many only the recurring ones are listed."""
    now = clock.now()
    soon = entries.filter(_planned_soon(now)).defer(*limits.BULKY_ENTRY_FIELDS)
    parts = [soon.recurring_in([*WAITING, Status.ERROR])]
    if not only_recurring:
        parts += [soon.filter(status=status, recurring__in=[False]) for status in WAITING]
    found = [entry for part in parts for entry in part.order_by("earliest_start", "pk")[: _MOST_LISTED + 1]]
    found.sort(key=lambda entry: entry.earliest_start or now)
    has_more = len(found) > _MOST_LISTED
    found = found[:_MOST_LISTED]
    prefetch_related_objects(found, "calendar", "category")
    rows = []
    for entry in found:
        runs = []
        with suppress(ValidationError):
            runs = planned_runs(entry, _TICKS + 1, now + _AHEAD, _AHEAD / _TICKS - timedelta(seconds=1))
        ticks = [charts.percent(max((run - now) / _AHEAD, 0) * 0.99) for run in runs]
        rows.append({"entry": entry, "ticks": ticks})
    hour = timezone.localtime(now).replace(minute=0, second=0, microsecond=0)
    hours = [clock.aware(hour) + timedelta(hours=ahead) for ahead in range(3, 24, 6)]
    return {
        "rows": rows,
        "url": _list_url(model_admin, request) if has_more or only_recurring else "",
        "total": _total(parts) if has_more and not only_recurring else None,
        "only_recurring": only_recurring,
        "axis": charts.axis([((moment - now) / _AHEAD, moment) for moment in hours], "H:i"),
    }


def _total(parts: list[EntryQuerySet]) -> Count:
    counts = capped_counts({number: part.order_by() for number, part in enumerate(parts)}).values()
    return Count(sum(count.number for count in counts), any(count.capped for count in counts))


def _list_url(model_admin: ConsoleAdmin, request: HttpRequest) -> str:
    """Blank if a project's admin has left the filter out."""
    if UpcomingFilter not in model_admin.get_list_filter(request):
        return ""
    url = f"{model_admin.url('changelist')}?{UpcomingFilter.parameter_name}=day"
    columns = list(model_admin.get_list_display(request))
    if "next_run" not in columns:
        return url
    # The list sorts by a column's place, and only those who may act have a column of checkboxes.
    return f"{url}&o={columns.index('next_run') + bool(model_admin.get_actions(request))}"
