"""One page that tells whether all is well."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.utils import formats, timezone
from django.utils.html import strip_tags
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ... import clock, limits
from ...lifecycle.explain import planned_runs
from ...models import JobQueueLogEntry, JobQueueRunner, Status
from ...models.entry import EntryQuerySet
from ...templatetags import jobqueue_console as show
from .. import charts
from ..base import ConsoleAdmin
from ..paging import Count, capped_counts
from . import statistics

_PERIODS = {
    "hour": (_("Last hour"), timedelta(minutes=2), 30),
    "day": (_("Last 24 hours"), timedelta(hours=1), 24),
    "week": (_("Last 7 days"), timedelta(hours=6), 28),
}
_AHEAD = timedelta(hours=24)
_TICKS = 48
_MOST_LISTED = 12
_MOST_RUNNING = 200


def overview_view(model_admin: ConsoleAdmin, request: HttpRequest) -> HttpResponse:
    if not model_admin.has_view_or_change_permission(request):
        raise PermissionDenied
    period = request.GET.get("period", "")
    period = period if period in _PERIODS else "day"
    _label, step, count = _PERIODS[period]
    starts = statistics.bucket_starts(step, count)
    entries = EntryQuerySet.of(model_admin.get_queryset(request))
    counts = capped_counts({status: entries.order_by().with_status(status) for status in Status})
    failures, more_failures = statistics.failure_groups(starts[0], 8)
    upcoming = _upcoming(entries, only_recurring=counts[Status.READY].capped)
    return model_admin.page(
        request,
        "jobqueueentry/overview",
        title=gettext("Overview"),
        original=gettext("Overview"),
        period=period,
        periods=[(name, label) for name, (label, *_rest) in _PERIODS.items()],
        counts={str(status): count for status, count in counts.items()},
        chart=_chart(statistics.buckets(starts, step), step),
        delay=statistics.delay(starts[0]),
        failures=failures,
        more_failures=more_failures,
        sample=statistics.SAMPLE,
        upcoming=upcoming,
        next_run_column=_next_run_column(model_admin, request),
        **_activity(),
    )


def _next_run_column(model_admin: ConsoleAdmin, request: HttpRequest) -> str:
    """The list sorts by a column's place, and only those who may act have a column of checkboxes."""
    columns = list(model_admin.get_list_display(request))
    if "next_run" not in columns:
        return ""
    return str(columns.index("next_run") + bool(model_admin.get_actions(request)))


def _axis(moments: list[tuple[float, datetime]], pattern: str) -> list[tuple[str, str]]:
    return [
        (charts.percent(place), formats.date_format(timezone.localtime(moment), pattern))
        for place, moment in moments
    ]


def _chart(buckets: list[statistics.Bucket], step: timedelta) -> dict[str, Any]:
    tallest = max(bucket.runs for bucket in buckets)
    bars = []
    for slot, bucket in enumerate(buckets):
        title = gettext("From %(time)s. Runs: %(runs)s, failed: %(failures)s") % {
            "time": strip_tags(show.when(bucket.start)),
            "runs": show.grouped(bucket.runs) if bucket.exact else f"≈{show.grouped(bucket.runs)}",
            "failures": Count(bucket.failures, capped=bucket.failures > statistics.MOST_PER_BUCKET),
        }
        for amount, tone in ((bucket.runs, "good"), (bucket.failures, "bad")):
            if amount:
                bars.append(charts.bar(slot, len(buckets), amount / tallest, tone, title))
    marks = [((slot + 0.5) / len(buckets), bucket.start) for slot, bucket in enumerate(buckets)]
    return {
        "bars": bars,
        "tallest": tallest,
        "axis": _axis(marks[2::4], "D" if step > timedelta(hours=1) else "H:i"),
        "runs": sum(bucket.runs for bucket in buckets),
        "failures": sum(bucket.failures for bucket in buckets),
        "estimated": not all(bucket.exact for bucket in buckets),
        "more_failures": any(bucket.failures > statistics.MOST_PER_BUCKET for bucket in buckets),
    }


def _upcoming(entries: EntryQuerySet, *, only_recurring: bool) -> dict[str, Any]:
    """No index sorts all Ready entries by time, so among very many only the recurring ones are listed."""
    now = clock.now()
    soon = entries.filter(earliest_start__lte=clock.stored(now + _AHEAD)).order_by("earliest_start", "pk")
    soon = soon.defer(*limits.BULKY_ENTRY_FIELDS)
    waiting = [Status.READY, Status.ON_HOLD_INACTIVE, Status.ERROR]
    found = list(soon.recurring_in(waiting)[: _MOST_LISTED + 1])
    if not only_recurring:
        found += soon.filter(status=Status.READY, recurring=False)[: _MOST_LISTED + 1]
    found.sort(key=lambda entry: entry.earliest_start or now)
    prefetch_related_objects(found, "calendar", "category")
    rows = []
    for entry in found[:_MOST_LISTED]:
        with suppress(ValidationError):
            if runs := planned_runs(entry, _TICKS + 1, now + _AHEAD, _AHEAD / _TICKS - timedelta(seconds=1)):
                ticks = [charts.percent(max((run - now) / _AHEAD, 0) * 0.99) for run in runs]
                rows.append({"entry": entry, "ticks": ticks})
    hour = timezone.localtime(now).replace(minute=0, second=0, microsecond=0)
    hours = [clock.aware(hour) + timedelta(hours=ahead) for ahead in range(3, 24, 6)]
    return {
        "rows": rows,
        "more": len(found) > _MOST_LISTED,
        "only_recurring": only_recurring,
        "axis": _axis([((moment - now) / _AHEAD, moment) for moment in hours], "H:i"),
    }


def _activity() -> dict[str, Any]:
    running = sorted(JobQueueLogEntry.objects.open().summaries()[:_MOST_RUNNING], key=lambda run: run.pk)
    runners = JobQueueRunner.live()
    live = {runner.pk for runner in runners}
    return {
        "runners": [(runner, [run for run in running if run.runner_id == runner.pk]) for runner in runners],
        "other_runs": [run for run in running if run.runner_id not in live],
    }
