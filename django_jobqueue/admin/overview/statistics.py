"""The overview's figures. Each reads a bounded number of rows, and says when that made it inexact."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from django.utils import timezone

from ... import clock, db
from ...models import JobQueueLogEntry
from ...monitoring.failures import INTERRUPTIONS

#: Per bar of the chart; beyond it, runs are estimated from their IDs.
MOST_PER_BUCKET = 1000
#: How many of the newest runs give the delay.
SAMPLE = 1000


class Bucket(NamedTuple):
    start: datetime
    runs: int
    failures: int
    interruptions: int
    exact: bool
    #: There are more failures or interruptions than were counted.
    has_more_errors: bool


class Delay(NamedTuple):
    typical: timedelta
    #: 95 runs of 100 waited no longer.
    slow: timedelta
    runs: int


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
    errors = f"(SELECT cause {within} AND status = 'error' ORDER BY started_at LIMIT {cap}) counted"
    interruptions = ", ".join(f"'{cause}'" for cause in INTERRUPTIONS)
    parts = [
        f"(SELECT COUNT(*) FROM (SELECT 1 AS one {within} ORDER BY started_at LIMIT {cap}) counted)",
        f"(SELECT COUNT(*) FROM {errors})",
        f"(SELECT COUNT(*) FROM {errors} WHERE cause IN ({interruptions}))",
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
        runs, failed, interrupted, first_id, last_id = row[index * len(parts) : (index + 1) * len(parts)]
        exact = runs < cap
        runs = runs if exact else max(runs, abs(last_id - first_id) + 1)
        found.append(Bucket(start, runs, failed - interrupted, interrupted, exact, failed == cap))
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
