"""What an entry's schedule will do, as times and in words. The entry need not be saved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock
from ..models.choices import MissedRuns
from . import edit, validation

if TYPE_CHECKING:
    from ..models.entry import JobQueueEntry

_MOST_NAMES = 5


def upcoming_runs(instance: JobQueueEntry, count: int, after: datetime) -> list[datetime]:
    entry = edit.as_edited(instance)
    schedule = validation.valid_schedule(entry)
    if entry.start_within and (first := schedule.first(after)) and after - first.at > entry.start_within:
        return []  # only a one-off can be overdue from the start
    return [clock.stored(run) for run in schedule.upcoming(count, after)]


def schedule_in_words(instance: JobQueueEntry) -> str:
    try:
        entry = edit.as_edited(instance)
        when = validation.valid_schedule(entry).describe(str(entry.calendar or ""))
    except ValidationError as error:
        return _("Invalid schedule: %(problems)s") % {"problems": " ".join(error.messages)}
    needed = list(getattr(instance, "_prefetched_objects_cache", {}).get("run_after", ()))
    return "; ".join([when, *_conditions(entry, needed)])


def _conditions(entry: JobQueueEntry, needed: Sequence[JobQueueEntry]) -> Iterator[str]:
    if needed:
        yield _("after %s") % some_of([f"“{other}”" for other in needed])
    if entry.recurring and entry.missed_runs == MissedRuns.ALL:
        yield _("each missed run is made up")
    if entry.start_within:
        yield _("skipped if more than %s late") % _duration(entry.start_within)
    elif entry.recurring and entry.missed_runs == MissedRuns.SKIP:
        yield _("missed runs are skipped")
    if entry.concurrency_key:
        yield _("one at a time for “%s”") % entry.concurrency_key


def some_of(names: Sequence[str]) -> str:
    more = [_("%d more") % (len(names) - _MOST_NAMES)] if len(names) > _MOST_NAMES else []
    return ", ".join([*names[:_MOST_NAMES], *more])


def _duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    if seconds % 3600 == 0:
        return _("%d h") % (seconds // 3600)
    return _("%d min") % (seconds // 60) if seconds % 60 == 0 else _("%g s") % seconds
