"""The log's filters, and links that use them."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import dateparse, timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import clock, db
from ..models import JobQueueEntry, JobQueueLogEntry, LogStatus
from ..models.log_entry import RunQuerySet
from ..monitoring import failures
from .frame import admin_url

Runs = QuerySet[JobQueueLogEntry]


def log_url(site: admin.AdminSite, start: datetime, end: datetime | None = None, **filters: str) -> str:
    period = {"from": start.isoformat(), **({"to": end.isoformat()} if end else {})}
    return f"{admin_url(site, JobQueueLogEntry, 'changelist')}?{urlencode(period | filters)}"


def asked_entry(request: HttpRequest) -> UUID | None:
    try:
        return UUID(request.GET["entry"]) if request.GET.get("entry") else None
    except ValueError as error:
        raise IncorrectLookupParameters(error) from None


class EntryFilter(admin.SimpleListFilter):
    """Offers only the entry that a link asked for; all of them could be a million."""

    title = _("Job Queue Entry")
    parameter_name = "entry"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        if not (asked := asked_entry(request)):
            return []
        return [(self.value(), str(db.rows(JobQueueEntry).filter(pk=asked).first() or asked))]

    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        return RunQuerySet.of(queryset).of_entry(asked) if (asked := asked_entry(request)) else queryset


class OutcomeFilter(admin.SimpleListFilter):
    title = _("Status")
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return [
            (LogStatus.IN_PROCESS.value, LogStatus.IN_PROCESS.label),
            (LogStatus.SUCCESS.value, LogStatus.SUCCESS.label),
            ("snoozed", _("Snoozed")),
            ("failed", _("Failed")),
            ("interrupted", _("Interrupted")),
            (LogStatus.ERROR.value, _("Failed or interrupted")),
        ]

    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        match self.value():
            case None | "":
                return queryset
            case LogStatus.IN_PROCESS:
                running = JobQueueLogEntry.objects.open().values_list("pk", flat=True)
                return queryset.filter(pk__in=list(running))
            case LogStatus.SUCCESS | "snoozed":
                return queryset.filter(status=LogStatus.SUCCESS, snoozed=self.value() == "snoozed")
            case "failed":
                return failures.failed(queryset)
            case "interrupted":
                return failures.interrupted(queryset)
            case status:
                return queryset.filter(status=status)


class _EdgeFilter(admin.SimpleListFilter):
    """One end of the period in which runs started: a day, or a time. Both are in the viewer's zone."""

    in_menu = False
    lookup: str
    #: From the beginning of a day to this end of it.
    edge_of_day: timedelta

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return []

    def has_output(self) -> bool:
        return True

    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        if not self.value():
            return queryset
        try:
            return queryset.filter(**{self.lookup: clock.stored(self._moment())})
        except (ValueError, OverflowError) as error:
            raise IncorrectLookupParameters(error) from None

    def _moment(self) -> datetime:
        text = self.value() or ""
        day = dateparse.parse_date(text)
        moment = datetime.combine(day, time()) + self.edge_of_day if day else datetime.fromisoformat(text)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=timezone.get_current_timezone())
        return timezone.localtime(clock.aware(moment))

    def input_type(self) -> str:
        text = self.value()
        return "datetime-local" if text and not dateparse.parse_date(text) else "date"

    def input_value(self) -> str:
        if self.input_type() == "date":
            return self.value() or ""
        return self._moment().replace(tzinfo=None).isoformat(timespec="minutes")


class FromFilter(_EdgeFilter):
    title = _("Started from")
    parameter_name = "from"
    lookup = "started_at__gte"
    edge_of_day = timedelta()


class ToFilter(_EdgeFilter):
    title = _("Started up to")
    parameter_name = "to"
    lookup = "started_at__lt"
    edge_of_day = timedelta(days=1)


def period_form(changelist: ChangeList) -> dict[str, Any]:
    today = timezone.localtime(clock.now()).date()
    presets = []
    for label, first, last in (
        (gettext("Today"), 0, 0),
        (gettext("Yesterday"), 1, 1),
        (gettext("Last 7 days"), 6, 0),
    ):
        days = {"from": str(today - timedelta(first)), "to": str(today - timedelta(last))}
        is_chosen = days.items() <= changelist.params.items()
        url = changelist.get_query_string(dict.fromkeys(days) if is_chosen else days)
        presets.append((label, url, is_chosen))
    return {
        "edges": [spec for spec in changelist.filter_specs if isinstance(spec, _EdgeFilter)],
        "others": [(name, value) for name, value in changelist.params.items() if name not in ("from", "to")],
        "presets": presets,
    }


class FailureFilter(admin.SimpleListFilter):
    """A group of the overview's "Failures by error". It comes last, to group what the others leave."""

    title = _("Error")
    parameter_name = "failure"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return [(self.value(), gettext("no longer in this state"))] if self.value() else []

    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        if not self.value():
            return queryset
        for group in failures.of_runs(queryset).groups:
            if group.key == self.value():
                self.lookup_choices = [(group.key, f"{group.fate.label} · {group.message}")]
                return queryset.filter(pk__in=group.ids)
        return queryset.none()
