"""`wake()`: one more run, soon. These functions change the locked row's instance, and write nothing."""

from __future__ import annotations

from datetime import datetime

from .. import clock
from ..models.choices import Origin, Status
from ..models.entry import JobQueueEntry
from ..scheduling import Schedule
from . import planning, status


def wake(entry: JobQueueEntry, now: datetime) -> bool:
    """Says whether there was anything to do."""
    # A Run Once that succeeds would finish a Ready one-off.
    may_finish = entry.status == Status.READY and not entry.recurring and entry.is_running
    if entry.status == Status.IN_PROCESS or may_finish:
        entry.wake_requested = True
    if entry.status not in (Status.READY, Status.ON_HOLD_INACTIVE):
        return entry.wake_requested
    schedule = planning.usable_schedule(entry)
    start = _soonest(entry, schedule, now) if schedule else None
    if schedule is None or start is None:
        return may_finish
    if entry.status == Status.READY and start >= (clock.aware(entry.earliest_start) or now):
        return may_finish
    if entry.attempts:
        entry.earliest_start = clock.stored_start(start)
    else:
        planning.plan_own_cycle(entry, schedule, start, Origin.EXTRA)
    if entry.status != Status.READY:
        status.move(entry, Status.READY, now)
    return True


def after_final_failure(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> None:
    """The run that was woken failed for good. An entry that starts afresh by itself does so at once."""
    fresh_start = clock.aware(entry.earliest_start) if entry.recurring else None
    start = _soonest(entry, schedule, max(now, schedule.earliest_start or now))
    if fresh_start and start and start < fresh_start:
        planning.plan_own_cycle(entry, schedule, start, Origin.EXTRA)
        entry.attempts = 0
        status.move(entry, Status.READY, now)


def _soonest(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> datetime | None:
    start = schedule.next_start(now)
    return None if start is None or planning.is_past_expiration(entry, start) else start
