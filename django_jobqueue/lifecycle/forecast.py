"""What an entry's schedule will do, in times and in words."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, formatting
from ..models import JobQueueEntry
from ..models.choices import WAITING, MissedRuns, Origin, Status
from . import edit, planning, validation


def upcoming_runs(instance: JobQueueEntry, count: int, after: datetime) -> list[datetime]:
    entry = edit.as_edited(instance)
    schedule = validation.valid_schedule(entry)
    if entry.start_within and (first := schedule.first(after)) and after - first.at > entry.start_within:
        return []  # only a one-off can be overdue from the start
    return [clock.stored(run) for run in schedule.upcoming(count, after)]


def schedule_in_words(instance: JobQueueEntry, needed: Sequence[JobQueueEntry] | None = None) -> str:
    """`needed` takes the place of its prefetched prerequisites."""
    try:
        entry = edit.as_edited(instance)
        when = validation.valid_schedule(entry).describe(str(entry.calendar or ""))
    except ValidationError as error:
        return _("Invalid schedule: %(problems)s") % {"problems": " ".join(error.messages)}
    if needed is None:
        needed = list(getattr(instance, "_prefetched_objects_cache", {}).get("run_after", ()))
    return "; ".join([when, *_conditions(entry, needed)])


def _conditions(entry: JobQueueEntry, needed: Sequence[JobQueueEntry]) -> Iterator[str]:
    if needed:
        yield _("after %s") % formatting.some_of([f"“{other}”" for other in needed])
    if entry.recurring and entry.missed_runs == MissedRuns.ALL:
        yield _("each missed run is made up")
    if entry.start_within:
        yield _("skipped if more than %s late") % formatting.exact_duration(entry.start_within)
    elif entry.recurring and entry.missed_runs == MissedRuns.SKIP:
        yield _("missed runs are skipped")
    if entry.concurrency_key:
        yield _("one at a time for “%s”") % entry.concurrency_key


def planned_runs(
    entry: JobQueueEntry, count: int, until: datetime | None = None, apart: timedelta = timedelta()
) -> list[datetime]:
    """The next start and those that follow on its grid. Runs less than `apart` after another are left out."""
    schedule = validation.valid_schedule(entry)
    now = clock.now()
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


def next_start(entry: JobQueueEntry) -> datetime | None:
    """The Earliest Start, if the entry will start then without anyone's help."""
    starts_afresh = entry.status == Status.ERROR and entry.recurring
    start = entry.earliest_start if entry.status in WAITING or starts_afresh else None
    expires_first = start and planning.is_past_expiration(entry, max(clock.aware(start), clock.now()))
    return None if expires_first else start


def waiting_since(entry: JobQueueEntry, *holds_ended: datetime | None) -> datetime:
    """From when a Ready entry counts as overdue: never from before it was Ready, or from during a hold."""
    moments = (entry.earliest_start, entry.last_ready_state, *holds_ended)
    return max((clock.aware(moment) for moment in moments if moment), default=clock.now())
