"""What becomes of occurrences that passed while nothing could run them."""

import logging
from datetime import datetime, timedelta

from django.utils.translation import ngettext

from .. import clock
from ..models.choices import MissedRuns, Origin
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..scheduling import Occurrence, Schedule
from . import planning, status

logger = logging.getLogger("django_jobqueue")

#: How late `skip` lets an occurrence start, unless `start_within` says.
SKIP_TOLERANCE = timedelta(minutes=5)
#: How many missed occurrences `all` makes up for: the newest ones.
CATCH_UP_LIMIT = 100

_TICK = timedelta(microseconds=1)


def _due_occurrence(entry: JobQueueEntry, schedule: Schedule) -> Occurrence | None:
    """The occurrence that is about to start. Retries, restarts and wake-ups are never missed."""
    if entry.attempts or entry.origin != Origin.SCHEDULE:
        return None
    return planning.current_occurrence(entry, schedule)


def count_missed(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> int:
    """How many later occurrences the run that starts now stands in for."""
    due = _due_occurrence(entry, schedule) if entry.recurring else None
    return 0 if due is None or entry.missed_runs == MissedRuns.ALL else schedule.count_between(due, now)


def is_too_late(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> bool:
    return _late_stretch(entry, schedule, now) is not None


def _late_stretch(
    entry: JobQueueEntry, schedule: Schedule, now: datetime
) -> tuple[Occurrence, datetime] | None:
    """The first occurrence that must not run any more, and the moment up to which none may."""
    if entry.missed_runs == MissedRuns.ONCE and entry.start_within is None:
        return None
    due = _due_occurrence(entry, schedule)
    return (due, cutoff) if due and (cutoff := _cutoff(entry, schedule, due, now)) >= due.at else None


def skip_late(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> bool:
    """Move past the occurrences that must not run any more, and say whether there were any."""
    late = _late_stretch(entry, schedule, now)
    if late is None:
        return False
    due, cutoff = late
    kept = schedule.following(due, cutoff) if entry.recurring else None
    count = 1 + schedule.count_between(due, cutoff)
    detail = ngettext(
        "%(count)d run was too late to start. It was due at %(time)s.",
        "%(count)d runs were too late to start. The first was due at %(time)s.",
        count,
    ) % {
        "count": count,
        "time": f"{schedule.occurrence_at(due.at).anchor:%Y-%m-%d %H:%M:%S} {schedule.time_zone}",
    }
    record_event(entry.pk, JobQueueEvent.Action.SKIP, detail=detail)
    logger.warning("Skipped %r: %s", entry.description, detail)
    if kept:
        planning.plan(entry, kept)
    else:
        status.move_to_expired(entry, now)
    return True


def _cutoff(entry: JobQueueEntry, schedule: Schedule, due: Occurrence, now: datetime) -> datetime:
    """Occurrences up to this moment are skipped."""
    skips = entry.missed_runs == MissedRuns.SKIP and entry.recurring
    tolerance = entry.start_within or (SKIP_TOLERANCE if skips else None)
    cutoff = (now - tolerance if tolerance else due.at) - _TICK
    keep = 1 if skips else CATCH_UP_LIMIT if entry.missed_runs == MissedRuns.ALL else None
    if keep and schedule.count_between(due, now) >= keep:
        cutoff = max(cutoff, _before_the_last(keep, schedule, due, now))
    return cutoff


def _before_the_last(keep: int, schedule: Schedule, due: Occurrence, now: datetime) -> datetime:
    """The earliest moment after which at most `keep` occurrences fell due."""
    total = schedule.count_between(due, now)
    low = due.at
    high = clock.aware(now)
    while high - low > timedelta(seconds=1):
        middle = low + (high - low) / 2
        low, high = (low, middle) if total - schedule.count_between(due, middle) <= keep else (middle, high)
    return high
