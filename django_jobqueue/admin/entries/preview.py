"""The schedule in words and its next runs, for an entry as it is being typed."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import prefetch_related_objects

from ... import clock
from ...lifecycle import validation
from ...lifecycle.explain import planned_runs
from ...models import JobQueueEntry, Status, tracking

_RUNS = 5
_FIELDS = {name.removesuffix("_id") for name in validation.SCHEDULE} | {"expiration", "rerun_delay"}


class Preview(NamedTuple):
    words: str = ""
    runs: tuple[datetime, ...] = ()
    problems: tuple[str, ...] = ()
    #: The runs are planned, not just what Set Status to Ready would plan.
    planned: bool = False


def preview_of(entry: JobQueueEntry) -> Preview:
    # Stored and Ready, it goes on from its own next start, which need not be now.
    moved = not validation.SCHEDULE.isdisjoint(tracking.changes(entry))
    planned = entry.status == Status.READY
    if not entry._state.adding:
        prefetch_related_objects([entry], "run_after")
    try:
        words = entry.schedule_in_words()
        runs = planned_runs(entry, _RUNS) if planned and not moved else entry.upcoming_runs(_RUNS)
    except ValidationError as error:
        return Preview(problems=tuple(error.messages))
    return Preview(words, tuple(map(clock.aware, runs)), planned=planned)


def preview_of_form(form: Any) -> Preview:
    """Only the schedule's own fields can stand in its way."""
    wrong = [name for name in form.errors if name in _FIELDS]
    if wrong:
        return Preview(problems=tuple(f"{form[name].label}: {form.errors[name][0]}" for name in wrong))
    return preview_of(form.instance)
