"""Putting an entry on its schedule. Nothing here reads or writes the database."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import Error as DatabaseFailure

from .. import clock
from ..models.choices import MissedRuns, Origin, Status
from ..models.entry import JobQueueEntry
from ..scheduling import Occurrence, Schedule
from . import validation

logger = logging.getLogger("django_jobqueue")

#: The longest wait under `retry_backoff`, unless the Rerun Delay itself is longer.
BACKOFF_CAP = timedelta(hours=1)
BACKOFF_JITTER = 0.2
#: The longest wait that a job can ask for with `Retry` or `Snooze`.
LONGEST_WAIT = timedelta(days=3650)


def usable_schedule(entry: JobQueueEntry) -> Schedule | None:
    """`None` for a row that was damaged behind the queue's back."""
    try:
        return validation.valid_schedule(entry)
    except (ValidationError, TypeError, ValueError, AttributeError, OverflowError):
        return None


@contextmanager
def logging_schedule_errors(entry: JobQueueEntry) -> Iterator[None]:
    """Schedule arithmetic that raises must not keep an outcome from being recorded."""
    try:
        yield
    except DatabaseFailure:
        raise
    except Exception:
        logger.exception("The schedule of %r cannot be worked out.", entry.description)


def is_forced(entry: JobQueueEntry) -> bool:
    return entry.origin in (Origin.RUN_NOW, Origin.RUN_NOW_FROM_HOLD)


def is_past_expiration(entry: JobQueueEntry, moment: datetime) -> bool:
    return entry.expiration is not None and moment > clock.aware(entry.expiration)


def plan(entry: JobQueueEntry, occurrence: Occurrence) -> None:
    """Make the occurrence the entry's next cycle."""
    entry.earliest_start = entry.scheduled_for = clock.stored_start(occurrence.at)
    entry.occurrence = occurrence.dump() if entry.recurring else ""
    entry.origin = Origin.SCHEDULE.value


def plan_extra(entry: JobQueueEntry, schedule: Schedule, start: datetime, origin: Origin) -> None:
    """Make the next start one that is not on the schedule, which stays where it is."""
    if entry.recurring:
        anchor = current_occurrence(entry, schedule) or schedule.first(start)
        entry.occurrence = anchor.dump() if anchor else ""
    entry.earliest_start = clock.stored_start(start)
    entry.origin = origin.value


def plan_own_cycle(entry: JobQueueEntry, schedule: Schedule, start: datetime, origin: Origin) -> None:
    """Like `plan_extra`, for a cycle that is for no occurrence. Call it before the status changes."""
    if entry.status == Status.ON_HOLD_INACTIVE:
        pass_over_sleep(entry, schedule, start)
    elif entry.status == Status.ERROR and entry.recurring:
        # The occurrence that failed for good is done with.
        upcoming = next_occurrence(entry, schedule, start)
        entry.occurrence = upcoming.dump() if upcoming else ""
        entry.origin = origin.value
    plan_extra(entry, schedule, start, origin)
    entry.scheduled_for = entry.earliest_start


def pass_over_sleep(entry: JobQueueEntry, schedule: Schedule, until: datetime) -> None:
    """Occurrences that an inactive entry slept through are not missed."""
    last = current_occurrence(entry, schedule) if entry.recurring else None
    if last and last.at <= until and (upcoming := schedule.following(last, until)):
        entry.occurrence = upcoming.dump()


def current_occurrence(entry: JobQueueEntry, schedule: Schedule) -> Occurrence | None:
    try:
        noted = Occurrence.load(entry.occurrence) if entry.occurrence else None
    except ValueError:
        noted = None
    if entry.origin != Origin.SCHEDULE or entry.scheduled_for is None:
        return noted
    if noted and clock.stored_start(noted.at) == entry.scheduled_for:
        return noted
    return schedule.occurrence_at(clock.aware(entry.scheduled_for))


def next_occurrence(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> Occurrence | None:
    """The occurrence that follows the cycle which ends at `now`."""
    last = current_occurrence(entry, schedule)
    if last is None or schedule.is_continuous:
        return schedule.following(schedule.occurrence_at(now), now)
    makes_up = entry.missed_runs == MissedRuns.ALL
    was_for_another_time = entry.origin != Origin.SCHEDULE and entry.scheduled_for != clock.stored_start(
        last.at
    )
    if (entry.origin != Origin.SCHEDULE and last.at > now) or (makes_up and was_for_another_time):
        return last
    return schedule.following(last, last.at if makes_up else now)


def plan_fresh_start(entry: JobQueueEntry, schedule: Schedule | None, now: datetime) -> None:
    """For a recurring entry in Error: note when it starts afresh, if it does so by itself."""
    upcoming = schedule and not entry.stop_on_final_failure and next_occurrence(entry, schedule, now)
    if upcoming and not is_past_expiration(entry, upcoming.at):
        entry.earliest_start = clock.stored_start(upcoming.at)
    else:
        entry.earliest_start = None


def retry_start(
    entry: JobQueueEntry, schedule: Schedule, now: datetime, asked: timedelta | None
) -> datetime | None:
    """When the next attempt starts; `None` if it could not start before the expiration."""
    delay = _retry_delay(entry) if asked is None else min(asked, LONGEST_WAIT)
    # The Earliest Start lies ahead only if a person typed one during the run.
    start: datetime | None = max(now + delay, clock.aware(entry.earliest_start) or now)
    if start and not is_forced(entry):
        start = schedule.next_start(start)
    return None if start is None or is_past_expiration(entry, start) else start


def _retry_delay(entry: JobQueueEntry) -> timedelta:
    """The wait after the entry's latest failure, which `attempts` already counts."""
    if not entry.retry_backoff:
        return timedelta(seconds=entry.rerun_delay)
    base = max(entry.rerun_delay, 1)
    doubled = base * 2 ** min(entry.attempts - 1, 30)
    cap = max(BACKOFF_CAP.total_seconds(), base)
    # The jitter goes up from the doubled delay, and down from the cap.
    least = max(min(doubled, cap * (1 - BACKOFF_JITTER)), base)
    return timedelta(seconds=random.uniform(least, min(doubled * (1 + BACKOFF_JITTER), cap)))


def restart_start(schedule: Schedule, now: datetime) -> datetime | None:
    """As soon as the schedule allows, but not before an Earliest Start that a person typed."""
    return schedule.next_start(max(now, schedule.earliest_start or now))


def soonest_start(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> datetime | None:
    start = schedule.next_start(now)
    return None if start is None or is_past_expiration(entry, start) else start
