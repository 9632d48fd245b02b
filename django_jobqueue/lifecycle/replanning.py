"""Moving an entry's next start after its schedule, or its calendar, was edited."""

from collections.abc import Set
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db
from ..models import tracking
from ..models.choices import OnClosedDay, Origin, Status
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..scheduling import Occurrence, Schedule
from . import planning, status, validation

_CALENDAR = frozenset({"calendar_id", "on_closed_day"})
#: These say when on its day a run starts, and not which days the series has.
_TIME_OF_DAY = frozenset({"starting_time", "ending_time", "time_zone"})


def after_edit(entry: JobQueueEntry, changed: Set[str], now: datetime) -> None:
    schedule = planning.usable_schedule(entry)
    if schedule is None:
        return
    moved = set(validation.SCHEDULE & changed)
    if "rerun_delay" in changed and schedule.is_continuous:
        moved.add("rerun_delay")
    if moved - _CALENDAR:
        _follow_schedule(entry, schedule, now, moved)
    elif moved:
        _follow_calendar(entry, schedule, now)
    elif changed & {"stop_on_final_failure", "expiration"}:
        _replan_fresh_start(entry, schedule, now)


def after_calendar_edit(code: str) -> None:
    planned = db.rows(JobQueueEntry).filter(calendar=code).exclude(status=Status.FINISHED)
    for entry_id in list(planned.order_by("pk").values_list("pk", flat=True)):
        entry = status.lock_if_present(entry_id)
        if entry and (schedule := planning.usable_schedule(entry)):
            _follow_calendar(entry, schedule, clock.now())
            status.store(entry)
    db.wake_dispatchers()


def _follow_schedule(entry: JobQueueEntry, schedule: Schedule, now: datetime, moved: Set[str]) -> None:
    waits = entry.status in (Status.READY, Status.ON_HOLD_INACTIVE)
    first = _new_first(entry, schedule, now, same_dates=moved <= _TIME_OF_DAY | _CALENDAR)
    if first is None:
        if waits:
            raise ValidationError({"recurring": _("The schedule has no further start.")})
        return
    if _awaits_its_occurrence(entry):
        planning.plan(entry, first)
        return
    # A cycle is under way, or none is planned. It keeps its own time; the new schedule follows it.
    entry.occurrence = first.dump() if entry.recurring else ""
    if entry.origin == Origin.SCHEDULE:
        entry.origin = Origin.EXTRA.value
    if waits and "earliest_start" in moved:
        wanted = max(now, schedule.earliest_start or clock.aware(tracking.stored(entry)["earliest_start"]))
        entry.earliest_start = clock.stored_start(schedule.next_start(wanted) or wanted)
    if entry.status == Status.ERROR and entry.recurring:
        planning.plan_fresh_start(entry, schedule, now)


def _new_first(
    entry: JobQueueEntry, schedule: Schedule, now: datetime, same_dates: bool
) -> Occurrence | None:
    planned = planning.current_occurrence(entry, schedule) if same_dates and entry.recurring else None
    if planned and planned.at <= now and not _awaits_its_occurrence(entry):
        planned = schedule.following(planned, now)
    return schedule.first_in_rhythm(planned, now) if planned else schedule.first(now)


def _awaits_its_occurrence(entry: JobQueueEntry) -> bool:
    by_schedule = entry.origin == Origin.SCHEDULE or not (entry.recurring or planning.is_forced(entry))
    return entry.status == Status.READY and not entry.attempts and by_schedule


def _follow_calendar(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> None:
    """A run that is already due stays due."""
    planned = planning.current_occurrence(entry, schedule)
    if planned and planned.at > now and (moved := schedule.carry_over(planned, now)):
        if _awaits_its_occurrence(entry):
            if (
                schedule.is_dated
                and entry.on_closed_day == OnClosedDay.PREVIOUS
                and moved.anchor > planned.anchor
            ):
                _note_dropped_run(entry, planned)
            planning.plan(entry, moved)
        elif entry.recurring and entry.origin != Origin.SCHEDULE:
            entry.occurrence = moved.dump()
    _replan_fresh_start(entry, schedule, now)


def _note_dropped_run(entry: JobQueueEntry, planned: Occurrence) -> None:
    detail = _("The run of %s is dropped: that day is closed, and it is too late for an earlier one.")
    record_event(entry.pk, JobQueueEvent.Action.SKIP, detail=detail % planned.anchor.date())


def _replan_fresh_start(entry: JobQueueEntry, schedule: Schedule, now: datetime) -> None:
    if entry.status == Status.ERROR and entry.recurring:
        # One that is overdue is not lost.
        before = (clock.aware(entry.earliest_start) or now) - timedelta(microseconds=1)
        if schedule.is_continuous and entry.earliest_start:
            before -= timedelta(seconds=schedule.rerun_delay, microseconds=-1)
        planning.plan_fresh_start(entry, schedule, min(now, before))
