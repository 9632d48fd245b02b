"""The overview's figures. Each reads a bounded number of rows, and says when that made it inexact."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from django.utils import timezone

from ... import clock, db
from ...models import Cause, JobQueueLogEntry, LogStatus

#: Per bar of the chart; beyond it, runs are estimated from their IDs.
MOST_PER_BUCKET = 1000
#: How many of the newest runs give the delay, and how many of the newest failures are grouped.
SAMPLE = 1000

_VARYING = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]+|\d{4,}|\d+[.:-][\d.:-]*\d", re.I
)


class Bucket(NamedTuple):
    start: datetime
    runs: int
    failures: int
    exact: bool


class Delay(NamedTuple):
    typical: timedelta
    #: 95 runs of 100 waited no longer.
    slow: timedelta
    runs: int


class FailureGroup(NamedTuple):
    latest: JobQueueLogEntry
    times: int
    entries: int


def bucket_starts(step: timedelta, count: int) -> list[datetime]:
    """Aligned to the viewer's clock. The last one holds now."""
    local = timezone.localtime(clock.now())
    since_midnight = local.replace(tzinfo=None) - datetime(local.year, local.month, local.day)
    last = clock.now() - since_midnight % step
    last = last.replace(second=0, microsecond=0)
    return [last - step * back for back in reversed(range(count))]


def buckets(starts: list[datetime], step: timedelta) -> list[Bucket]:
    """One statement, by hand: the ORM would take longer to write its many parts than they take to run."""
    table = JobQueueLogEntry._meta.db_table
    cap = MOST_PER_BUCKET + 1
    within = f"FROM {table} WHERE started_at >= %s AND started_at < %s"
    parts = [
        f"(SELECT COUNT(*) FROM (SELECT 1 AS one {within} ORDER BY started_at LIMIT {cap}) counted)",
        f"""(SELECT COUNT(*) FROM (SELECT 1 AS one {within} AND status = 'error' AND cause <> 'stopped'
            ORDER BY started_at LIMIT {cap}) counted)""",
        f"(SELECT id {within} ORDER BY started_at LIMIT 1)",
        f"(SELECT id {within} ORDER BY started_at DESC LIMIT 1)",
    ]
    edges = [db.time_parameter(edge) for edge in (*starts, starts[-1] + step)]
    with db.connection().cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(parts * len(starts))}",
            [edge for pair in pairwise(edges) for edge in pair * len(parts)],
        )
        row = cursor.fetchone()
    found = []
    for index, start in enumerate(starts):
        runs, failures, first_id, last_id = row[index * len(parts) : (index + 1) * len(parts)]
        exact = runs < cap
        found.append(
            Bucket(start, runs if exact else max(runs, abs(last_id - first_id) + 1), failures, exact)
        )
    return found


def delay(since: datetime) -> Delay | None:
    """From falling due to starting."""
    newest = (
        JobQueueLogEntry.objects.summaries()
        .filter(started_at__gte=clock.stored(since))
        .order_by("-started_at")
    )
    waits = sorted(
        max(clock.aware(started) - clock.aware(due), timedelta())
        for started, due in newest.values_list("started_at", "due_at")[:SAMPLE]
        if due
    )
    return Delay(waits[len(waits) // 2], waits[len(waits) * 95 // 100], len(waits)) if waits else None


def failure_groups(since: datetime, most: int) -> tuple[list[FailureGroup], bool]:
    """The commonest errors, alike but for IDs and times, and whether older failures were left out."""
    failed = JobQueueLogEntry.objects.summaries().filter(
        status=LogStatus.ERROR, started_at__gte=clock.stored(since)
    )
    newest = failed.exclude(cause=Cause.STOPPED).order_by("-started_at")
    rows = list(newest.values_list("pk", "entry", "cause", "error_message")[: SAMPLE + 1])
    groups: dict[Any, list[Any]] = defaultdict(list)
    for pk, entry, cause, message in rows[:SAMPLE]:
        groups[cause, _VARYING.sub("#", message[:300].partition("\n")[0])].append((pk, entry))
    commonest = sorted(groups.values(), key=len, reverse=True)[:most]
    latest = JobQueueLogEntry.objects.summaries().in_bulk([group[0][0] for group in commonest])
    found = [
        FailureGroup(latest[group[0][0]], len(group), len({entry for _pk, entry in group}))
        for group in commonest
        if group[0][0] in latest
    ]
    return found, len(rows) > SAMPLE
