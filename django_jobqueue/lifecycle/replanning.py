"""Moving an entry's next start after its schedule, or its calendar, was edited."""

from collections.abc import Set
from datetime import datetime, time, timedelta

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db
from ..models import tracking
from ..models.choices import OnClosedDay, Origin, Status
from ..models.entry import WEEKDAY_FIELDS, JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..scheduling import Occurrence, Schedule
from ..scheduling.kinds import MINUTES_PER_DAY, Kind, kind_of
from . import planning, status, validation

_CALENDAR = frozenset({"calendar_id", "on_closed_day"})
#: These say when on its day a run starts, and not which days the series has.
_TIME_OF_DAY = frozenset({"starting_time", "ending_time", "time_zone"})
#: These say when a run may start, and not how often.
_WINDOW = _TIME_OF_DAY | _CALENDAR | frozenset(WEEKDAY_FIELDS)


def after_edit(entry: JobQueueEntry, changed: Set[str], now: datetime, *, dry_run: bool = False) -> None:
    """It changes the instance. A `dry_run` records no event."""
    schedule = planning.usable_schedule(entry)
    if schedule is None:
        return
    moved = set(validation.SCHEDULE & changed)
    if "rerun_delay" in changed and schedule.is_continuous:
        moved.add("rerun_delay")
    if moved - _CALENDAR:
        _follow_schedule(entry, schedule, now, moved)
    elif moved:
        _follow_calendar(entry, schedule, now, dry_run=dry_run)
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
    first = _new_first(entry, schedule, now, moved)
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


def _new_first(entry: JobQueueEntry, schedule: Schedule, now: datetime, moved: Set[str]) -> Occurrence | None:
    planned = planning.current_occurrence(entry, schedule) if moved <= _WINDOW and entry.recurring else None
    if planned and planned.at <= now and not _awaits_its_occurrence(entry):
        planned = schedule.following(planned, now)
    if planned is None:
        return schedule.first(now)
    kind = kind_of(schedule)
    if kind in (Kind.INTERVAL, Kind.CONTINUOUS) and planned.at > now:
        return _within_new_window(entry, schedule, planned, now)
    if kind is Kind.WHOLE_DAYS and not moved.isdisjoint(WEEKDAY_FIELDS):
        return _on_new_weekdays(schedule, planned, now)
    return schedule.first_in_rhythm(planned, now)


def _within_new_window(
    entry: JobQueueEntry, schedule: Schedule, planned: Occurrence, now: datetime
) -> Occurrence | None:
    """The planned start while the window allows it, or else the next opening."""
    opened_at = tracking.stored(entry)["starting_time"]
    if entry.starting_time != opened_at and planned.anchor.time() == (opened_at or time.min):
        # It waits for the window to open, so it moves with the opening, but not to the present.
        opening = schedule.first(max(now, planned.at - _since_midnight(planned.anchor)))
        if opening and opening.at > now:
            return opening
    first = schedule.first(planned.at)
    return planned if first and first.at == planned.at else first


def _since_midnight(local: datetime) -> timedelta:
    return local - datetime.combine(local, time.min)


def _on_new_weekdays(schedule: Schedule, planned: Occurrence, now: datetime) -> Occurrence | None:
    """For a whole-day entry."""
    has_own_time = schedule.starting_time is not None
    is_daily = schedule.minutes_between_runs == MINUTES_PER_DAY
    if schedule.is_ticked(planned.anchor.date()) and not (has_own_time and is_daily):
        return schedule.first_in_rhythm(planned, now)
    if has_own_time:
        return schedule.first(now)
    # A step back and forth leads to the first ticked day from the planned one, at the same time of day.
    step = timedelta(minutes=schedule.minutes_between_runs)
    return schedule.following(Occurrence(planned.at - step, planned.anchor - step), now)


def _awaits_its_occurrence(entry: JobQueueEntry) -> bool:
    by_schedule = entry.origin == Origin.SCHEDULE or not (entry.recurring or planning.is_forced(entry))
    return entry.status == Status.READY and not entry.attempts and by_schedule


def _follow_calendar(
    entry: JobQueueEntry, schedule: Schedule, now: datetime, *, dry_run: bool = False
) -> None:
    """A run that is already due stays due."""
    planned = planning.current_occurrence(entry, schedule)
    if planned and planned.at > now and (moved := schedule.carry_over(planned, now)):
        if _awaits_its_occurrence(entry):
            if (
                not dry_run
                and schedule.is_dated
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
