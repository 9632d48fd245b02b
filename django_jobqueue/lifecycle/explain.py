"""Why an entry is not starting, in words."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError
from django.utils import formats, timezone
from django.utils.translation import gettext as _

from .. import clock, db, registry
from ..models.choices import Status
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..models.runner import JobQueueRunner
from . import lanes, missed_runs, outlook, planning, prerequisites, validation

if TYPE_CHECKING:
    from ..models.entry import JobQueueEntry


def why_not_starting(entry: JobQueueEntry) -> str:
    if entry.status == Status.IN_PROCESS:
        return ""
    reasons = _while_ready(entry) if entry.status == Status.READY else _by_status(entry)
    return " ".join(reasons)


def _when(moment: datetime) -> str:
    local = timezone.localtime(clock.aware(moment))
    return f"{formats.date_format(local, 'SHORT_DATE_FORMAT')} {local:%H:%M:%S %Z}"


def _by_status(entry: JobQueueEntry) -> Iterator[str]:
    if entry.status == Status.FINISHED:
        yield _("It has expired.") if entry.expired else _("It has finished.")
        return
    if entry.status == Status.ON_HOLD:
        yield _("It is on hold. Set Status to Ready starts it.")
    elif entry.status == Status.ON_HOLD_INACTIVE and entry.earliest_start:
        yield _("It had nothing to do, and sleeps until %s.") % _when(entry.earliest_start)
    elif entry.recurring and entry.earliest_start:
        yield _("It gave up, and starts afresh at its next occurrence, %s.") % _when(entry.earliest_start)
    else:
        yield _("It gave up, and waits for someone to restart it.")
    if not registry.find(entry.object_type, entry.object_id):
        yield registry.not_registered(entry.object_type, entry.object_id)
    if entry.owner_is_gone:
        yield _("The owner “%s” no longer exists.") % entry.owner_name


def _while_ready(entry: JobQueueEntry) -> Iterator[str]:
    state = JobQueueState.current()
    if mismatch := state.environment_mismatch():
        yield mismatch
    if state.paused:
        yield _("The whole queue is paused.")
    yield from _runners(entry)
    if entry.category and entry.category.on_hold:
        yield _("Its category %s is on hold.") % entry.category
    yield from _time(entry)
    if needed := prerequisites.unmet(entry):
        names = [f"“{other}” ({other.get_status_display()})" for other in needed]
        yield _("It waits for these to succeed: %s.") % outlook.some_of(names)
    if entry.earliest_start and clock.aware(entry.earliest_start) <= clock.now():
        yield from _places(entry)


def _runners(entry: JobQueueEntry) -> Iterator[str]:
    live = JobQueueRunner.live()
    serving = [runner for runner in live if runner.serves(entry.category_id)]
    if not live:
        yield _("No dispatcher is running. Start one with: manage.py run_jobqueue")
    elif not serving:
        yield _("No running dispatcher takes entries of its category.")
    elif not any(runner.knows(entry.object_type, entry.object_id) for runner in serving):
        values = {"type": entry.object_type, "id": entry.object_id}
        yield _("No running dispatcher knows the %(type)s “%(id)s”.") % values


def _time(entry: JobQueueEntry) -> Iterator[str]:
    now, start = clock.now(), clock.aware(entry.earliest_start)
    try:
        schedule = validation.valid_schedule(entry)
    except ValidationError as error:
        yield _("Its schedule is invalid: %s") % " ".join(error.messages)
        return
    if start is None:
        return
    opening = None if planning.is_forced(entry) else schedule.next_start(max(start, now))
    if schedule.expiration and max(start, now) > schedule.expiration:
        yield _("It expires before its next start.")
    elif start <= now and missed_runs.is_too_late(entry, schedule, now):
        yield _("Its run of %s is too late to start, and will be skipped.") % _when(
            entry.scheduled_for or start
        )
    elif opening and opening > start and not schedule.may_start(start, now):
        closed = entry.calendar and entry.calendar.is_closed(schedule.occurrence_at(now).anchor.date())
        if closed and not schedule.is_dated:
            values = {"calendar": entry.calendar, "time": _when(opening)}
            yield _("Today is closed in the calendar %(calendar)s. It starts at %(time)s.") % values
        else:
            yield _("It is outside its days and times, and starts at %s.") % _when(opening)
    elif start > now:
        yield (_("It is retried at %s.") if entry.attempts else _("It is not due until %s.")) % _when(start)


def _places(entry: JobQueueEntry) -> Iterator[str]:
    running = db.rows(JobQueueLogEntry).filter(open_for__isnull=False)
    if entry.is_running:
        yield _("It is running in the foreground.")
    limit = entry.category.max_concurrency if entry.category else None
    if limit and running.filter(category_code=entry.category_id).count() >= limit:
        values = {"category": entry.category, "limit": limit}
        yield _("Its category %(category)s is full: it runs at most %(limit)d at once.") % values
    if entry.concurrency_key and not _is_first_in_line(entry):
        yield _("Another entry with the concurrency key “%s” goes first.") % entry.concurrency_key


def _is_first_in_line(entry: JobQueueEntry) -> bool:
    connection = db.connection()
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT 1 FROM {lanes.ENTRIES} e WHERE e.id = %s AND {lanes.first_in_line_sql()}",
            [entry._meta.pk.get_db_prep_value(entry.pk, connection), db.time_parameter(clock.now())],
        )
        return cursor.fetchone() is not None
