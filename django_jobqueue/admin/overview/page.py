"""One page that tells whether all is well."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ... import clock, db, formatting, limits
from ...lifecycle import permissions, silent_runs
from ...models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry, JobQueueRunner, JobQueueState, Status
from ...models.entry import EntryQuerySet
from ...monitoring import counts, failures
from ...templatetags import jobqueue_console as show
from .. import charts
from ..base import ConsoleAdmin
from ..frame import may_view
from ..log_filters import log_url
from ..paging import Count, capped_counts
from . import statistics, upcoming

_PERIODS = {
    "hour": (_("Last hour"), timedelta(minutes=2), 30),
    "day": (_("Last 24 hours"), timedelta(hours=1), 24),
    "week": (_("Last 7 days"), timedelta(hours=6), 28),
}
_MOST_GROUPS = 8
_MOST_NAMED = 5
_MOST_OWNED = 1000
_MOST_RUNNING = 200
_OVERDUE_SECONDS = 60

LogUrl = Callable[..., str]


def overview_view(model_admin: ConsoleAdmin, request: HttpRequest) -> HttpResponse:
    if not model_admin.has_view_or_change_permission(request):
        raise PermissionDenied
    period = request.GET.get("period", "")
    period = period if period in _PERIODS else "day"
    _label, step, count = _PERIODS[period]
    starts = statistics.bucket_starts(step, count)
    site = model_admin.admin_site
    sees_log = may_view(site, request, JobQueueLogEntry)
    link: LogUrl = partial(log_url, site) if sees_log else lambda *period, **filters: ""
    entries = EntryQuerySet.of(model_admin.get_queryset(request))
    statuses = (Status.ERROR, Status.IN_PROCESS, Status.READY)
    totals = capped_counts({str(status): entries.order_by().with_status(status) for status in statuses})
    running = sorted(JobQueueLogEntry.objects.open().summaries()[:_MOST_RUNNING], key=lambda run: run.pk)
    silent_runs.mark(running)
    found = failures.of_runs(JobQueueLogEntry.objects.filter(started_at__gte=clock.stored(starts[0])))
    shown = found.groups if "errors" in request.GET else found.groups[:_MOST_GROUPS]
    return model_admin.page(
        request,
        "jobqueueentry/overview",
        title=gettext("Overview"),
        original=gettext("Overview"),
        period=period,
        periods=[(name, label) for name, (label, *_rest) in _PERIODS.items()],
        counts=totals,
        attention=_attention(entries, totals, running),
        chart=_chart(statistics.buckets(starts, step), step, link),
        delay=statistics.delay(starts[0]),
        failures=found,
        failure_rows=[(group, link(starts[0], failure=group.key)) for group in shown],
        upcoming=upcoming.panel(model_admin, request, entries, only_recurring=totals[Status.READY].capped),
        **_activity(running),
    )


def _attention(
    entries: EntryQuerySet, totals: dict[str, Count], running: list[JobQueueLogEntry]
) -> dict[str, Any]:
    """What needs a person. Empty if all is well."""
    entries = entries.defer(*limits.BULKY_ENTRY_FIELDS)
    in_error = totals[Status.ERROR]
    ownerless = _without_owner(entries, totals[Status.READY])
    # Sorting very many would read them all.
    failed = entries.with_status(Status.ERROR).order_by(*() if in_error.capped else ("recurring", "-id"))
    late = counts.oldest_overdue(JobQueueState.current())
    is_late = late and late.seconds > _OVERDUE_SECONDS and entries.filter(pk=late.id).exists()
    parts = {
        "failed": list(failed[:_MOST_NAMED]) if in_error else [],
        "more_failed": in_error.number > _MOST_NAMED,
        "ownerless": ownerless[:_MOST_NAMED],
        "more_ownerless": len(ownerless[_MOST_NAMED:]),
        "silent": [run for run in running if silent_runs.is_silent(run)],
        "overdue": late if is_late else None,
        "held": list(db.rows(JobQueueCategory).filter(on_hold=True)),
    }
    return parts if any(parts.values()) else {}


def _without_owner(entries: EntryQuerySet, ready: Count) -> list[tuple[JobQueueEntry, str]]:
    """Ready entries whose owner is inactive or deleted, and why. Among very many, only recurring ones."""
    waiting = entries.recurring_in([Status.READY]) if ready.capped else entries.with_status(Status.READY)
    owned = waiting.exclude(owner_name="").order_by().select_related(None)
    named = owned.only("description", "object_type", "object_id", "user", "owner_name")
    found = sorted(named.prefetch_related("user")[:_MOST_OWNED], key=lambda entry: entry.pk)
    reasons = (permissions.why_user_may_not_run(entry.user, entry.owner_name, None) for entry in found)
    return [(entry, why) for entry, why in zip(found, reasons, strict=True) if why]


def _chart(buckets: list[statistics.Bucket], step: timedelta, link: LogUrl) -> dict[str, Any]:
    tallest = max(bucket.runs for bucket in buckets)
    bars = []
    for slot, bucket in enumerate(buckets):
        values = {
            "time": formatting.local_time(bucket.start),
            "runs": show.grouped(bucket.runs) if bucket.exact else f"≈{show.grouped(bucket.runs)}",
            "failures": Count(bucket.failures, capped=bucket.has_more_errors),
            "interruptions": Count(bucket.interruptions, capped=bucket.has_more_errors),
        }
        period = bucket.start, bucket.start + step
        if bucket.runs:
            title = gettext("From %(time)s. Runs: %(runs)s") % values
            bars.append(charts.bar(slot, len(buckets), bucket.runs / tallest, "good", title, link(*period)))
        if bucket.interruptions:
            # The failures are drawn over its lower part.
            share = (bucket.failures + bucket.interruptions) / tallest
            title = gettext("From %(time)s. Interrupted: %(interruptions)s") % values
            bars.append(
                charts.bar(slot, len(buckets), share, "idle", title, link(*period, status="interrupted"))
            )
        if bucket.failures:
            title = gettext("From %(time)s. Failed: %(failures)s") % values
            url = link(*period, status="failed")
            bars.append(charts.bar(slot, len(buckets), bucket.failures / tallest, "bad", title, url))
    marks = [((slot + 0.5) / len(buckets), bucket.start) for slot, bucket in enumerate(buckets)]
    since = buckets[0].start
    runs = sum(bucket.runs for bucket in buckets)
    estimated = not all(bucket.exact for bucket in buckets)
    capped = any(bucket.has_more_errors for bucket in buckets)
    failed = Count(sum(bucket.failures for bucket in buckets), capped)
    interrupted = Count(sum(bucket.interruptions for bucket in buckets), capped)
    totals = [
        (gettext("Runs"), f"≈{show.grouped(runs)}" if estimated else show.grouped(runs), "good", link(since)),
        (gettext("Failed"), failed, "bad", link(since, status="failed")),
    ]
    if interrupted:
        totals.append((gettext("Interrupted"), interrupted, "idle", link(since, status="interrupted")))
    return {
        "bars": bars,
        "tallest": tallest,
        "axis": charts.axis(marks[2::4], "D" if step > timedelta(hours=1) else "H:i"),
        "totals": totals,
        "runs": runs,
        "failures": failed.number,
        "estimated": estimated,
    }


def _activity(running: list[JobQueueLogEntry]) -> dict[str, Any]:
    """Silent runs keep no worker busy, and are listed among what needs attention."""
    running = [run for run in running if not silent_runs.is_silent(run)]
    dispatchers = JobQueueRunner.live()
    live = {each.pk for each in dispatchers}
    return {
        "dispatchers": [(each, [run for run in running if run.runner_id == each.pk]) for each in dispatchers],
        "other_runs": [run for run in running if run.runner_id not in live],
    }
