"""When entries that are already waiting will start."""

from __future__ import annotations

from datetime import datetime, timedelta

from .. import clock
from ..lifecycle import planning, validation
from ..models import JobQueueEntry
from ..models.choices import Origin


def planned_runs(
    entry: JobQueueEntry, count: int, until: datetime | None = None, apart: timedelta = timedelta()
) -> list[datetime]:
    """The next start and those that follow on its grid. Runs less than `apart` after another are left out."""
    schedule, now = validation.valid_schedule(entry), clock.now()
    if entry.earliest_start is None:
        return []
    at: datetime | None = max(clock.aware(entry.earliest_start), now)
    last = planning.current_occurrence(entry, schedule)
    limits = [limit for limit in (until, schedule.expiration) if limit]
    runs: list[datetime] = []
    while at and len(runs) < count and all(at <= limit for limit in limits):
        runs.append(at)
        if not entry.recurring or entry.origin == Origin.RUN_NOW_FROM_HOLD:
            break
        # After a restart or Run Now, the stored occurrence is still to come.
        if not (last and last.at > at + apart):
            last = schedule.following(last or schedule.occurrence_at(at), at + apart)
        at = last.at if last else None
    return runs
