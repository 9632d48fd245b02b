"""The card's schedule in words and its next runs: as stored, or as Save would leave them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import prefetch_related_objects

from ... import clock
from ...lifecycle import edit, forecast, prerequisites, replanning, validation
from ...models import JobQueueEntry, Status, tracking
from ...scheduling import DateFormulaError, calc_date
from ...scheduling.kinds import Kind, kind_of
from .form import EntryForm

_RUNS = 5
_FIELDS = {name.removesuffix("_id") for name in validation.SCHEDULE} | {"expiration", "rerun_delay"}


class Preview(NamedTuple):
    words: str = ""
    runs: tuple[datetime, ...] = ()
    problems: tuple[str, ...] = ()
    #: The runs are planned, not just what Set Status to Ready would plan.
    planned: bool = False
    #: The first run has the date of the Earliest Start, which the formula would not give.
    from_earliest_start: bool = False
    #: Saving the unsaved changes leaves the entry due.
    starts_on_save: bool = False


def preview_of(entry: JobQueueEntry, needed: Sequence[JobQueueEntry] | None = None) -> Preview:
    """`needed` are its prerequisites after the save, if that changes them."""
    now = clock.now()
    changed = tracking.changes(entry).keys()
    planned = entry.status == Status.READY
    if not entry._state.adding:
        prerequisites.prefetch([entry])
        # Once, and not for each of the copies below.
        prefetch_related_objects([entry], "calendar")
    try:
        words = forecast.schedule_in_words(entry, needed)
        saved = edit.as_edited(entry)
        if not entry._state.adding:
            replanning.after_edit(saved, changed, now, dry_run=True)
        # Stored and Ready, it goes on from its own next start, which need not be now.
        found = forecast.planned_runs(saved, _RUNS) if planned else entry.upcoming_runs(_RUNS)
        runs = tuple(map(clock.aware, found))
        from_earliest_start = bool(runs) and _comes_from_earliest_start(saved, runs[0])
    except ValidationError as error:
        return Preview(problems=tuple(error.messages))
    start = clock.aware(forecast.next_start(saved))
    is_due = bool(runs and start and start <= clock.now())
    starts_on_save = is_due and (bool(changed) or _stops_waiting(entry, needed))
    return Preview(words, runs, (), planned, from_earliest_start, starts_on_save)


def _stops_waiting(entry: JobQueueEntry, needed: Sequence[JobQueueEntry] | None) -> bool:
    if needed is None or entry._state.adding:
        return False
    unmet = set(prerequisites.unmet(entry))
    return bool(unmet) and unmet.isdisjoint(needed)


def _comes_from_earliest_start(entry: JobQueueEntry, run: datetime) -> bool:
    schedule = validation.valid_schedule(entry)
    if kind_of(schedule) is not Kind.FORMULA or schedule.earliest_start is None:
        return False
    first = schedule.first(schedule.earliest_start)
    typed = schedule.occurrence_at(schedule.earliest_start)
    day = typed.anchor.date()
    if first is None or first.at != run or first.anchor.date() != day:
        return False
    try:
        return calc_date(schedule.next_run_date_formula, day - timedelta(days=1)) != day
    except DateFormulaError:  # past the year 9999
        return True


def preview_of_form(form: EntryForm) -> Preview:
    """Only the schedule's own fields can stand in its way."""
    wrong = [name for name in form.errors if name in _FIELDS]
    if wrong:
        return Preview(problems=tuple(f"{form[name].label}: {form.errors[name][0]}" for name in wrong))
    return preview_of(form.instance, form.prerequisites_after_save())
