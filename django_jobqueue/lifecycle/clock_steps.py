"""Undoing what was planned by a clock that was ahead, and has since been set right."""

from datetime import datetime, timedelta

from django.db.models import OuterRef, Q, QuerySet, Subquery

from .. import clock, db
from ..models.choices import Origin, Status, Trigger
from ..models.entry import JobQueueEntry
from ..models.log_entry import JobQueueLogEntry
from ..scheduling import Occurrence, Schedule
from . import planning, status

#: Clocks that differ by less are left alone.
TOLERANCE = timedelta(minutes=5)

#: They note when something happened, so they never lie ahead.
_PAST_TIMES = ("last_ready_state", "succeeded_at", "last_cycle_at")
_RUNS_SEARCHED = 1000


def planned_ahead(now: datetime, *, only_recurring: bool) -> QuerySet[JobQueueEntry]:
    """The waiting entries that were last changed after `now`. None if this clock is the wrong one."""
    entries = JobQueueEntry.objects.recurring_in(set(Status) - {Status.IN_PROCESS, Status.FINISHED})
    if abs(now.timestamp() - db.backend().time()) > TOLERANCE.total_seconds():
        return entries.none()
    future = clock.stored(now + TOLERANCE)
    if not only_recurring:
        return JobQueueEntry.objects.with_status(Status.READY).filter(last_ready_state__gt=future)
    last_end = Subquery(JobQueueLogEntry.objects.of_entry(OuterRef("pk")).values("ended_at")[:1])
    failed_ahead = Q(status=Status.ERROR, earliest_start__gt=last_end) & Q(last_end__gt=future)
    changed_ahead = Q(*((f"{name}__gt", future) for name in _PAST_TIMES), _connector=Q.OR)
    return entries.alias(last_end=last_end).filter(changed_ahead | failed_ahead)


def plan_again(now: datetime, entry: JobQueueEntry) -> None:
    """A start only ever moves to an earlier time."""
    if schedule := planning.usable_schedule(entry):
        with planning.logging_schedule_errors(entry):
            _plan_again(entry, schedule, now)
    for name in _PAST_TIMES:
        if (moment := getattr(entry, name)) and clock.aware(moment) > now:
            setattr(entry, name, clock.stored(now))
    status.store(entry)
    db.wake_dispatchers()


def _plan_again(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> None:
    planned = clock.aware(entry.earliest_start)
    if planned is None:
        return
    upcoming = _first_not_run(entry, schedule, now) if entry.recurring else None
    is_for_occurrence = entry.recurring and not entry.attempts and entry.origin == Origin.SCHEDULE
    if entry.status != Status.READY or is_for_occurrence:
        if upcoming and upcoming.at < planned:
            planning.plan(entry, upcoming)
        return
    # A one-off, a retry or a restart keeps the length of its wait.
    wait = max(planned - (clock.aware(entry.last_ready_state) or now), timedelta())
    start = min(planned, max(now + wait, schedule.earliest_start or now))
    entry.earliest_start = clock.stored_start(start)
    entry.scheduled_for = clock.stored_start(min(clock.aware(entry.scheduled_for) or start, start))
    if upcoming:
        entry.occurrence = upcoming.dump()
        if entry.origin == Origin.SCHEDULE:
            entry.origin = Origin.EXTRA.value


def _first_not_run(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> Occurrence | None:
    """In the rhythm of the last run that was due. An occurrence that ran too early is not repeated."""
    runs = JobQueueLogEntry.objects.of_entry(entry.pk).filter(trigger=Trigger.SCHEDULE)
    times = {clock.aware(at) for at in runs.values_list("scheduled_for", flat=True)[:_RUNS_SEARCHED] if at}
    if last := max((at for at in times if at <= now), default=None):
        upcoming = schedule.following(schedule.occurrence_at(last), now)
    else:
        upcoming = schedule.first(now)
    if upcoming and schedule.earliest_start and upcoming.at < schedule.earliest_start:
        upcoming = schedule.first(now)
    while upcoming and upcoming.at in times:
        upcoming = schedule.following(upcoming, upcoming.at)
    return upcoming
