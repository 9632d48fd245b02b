"""The `active` flag of a file. An import's hold keeps it, so that the next export says the same."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Max

from .. import db
from ..conf import Actor
from ..models import JobQueueEntry, JobQueueEvent, Status
from ..models.choices import Origin
from ..models.event import record_event

Action = JobQueueEvent.Action

#: Stored and compared, so never translated or reworded.
_WAS_ACTIVE = "Imported. It was active at its source."
_NO_LONGER_ACTIVE = "Imported. It is no longer active at its source."
_LEAVE_THE_STATUS = (Action.CREATE, Action.EDIT, Action.RUN_ONCE, Action.WAKE)


def active_ids(entries: Sequence[JobQueueEntry]) -> set[UUID]:
    return {entry.pk for entry in entries if _runs_by_itself(entry)} | _held_by_import(entries)


def remember(entry: JobQueueEntry, actor: Actor, *, active: bool, is_new: bool) -> None:
    """Any other hold than an import's is a person's decision, and counts as inactive."""
    if is_new and active and entry.status == Status.ON_HOLD:
        record_event(entry.pk, Action.SET_ON_HOLD, actor, _WAS_ACTIVE)
    elif not is_new and not active and _held_by_import([entry]):
        record_event(entry.pk, Action.SET_ON_HOLD, actor, _NO_LONGER_ACTIVE)


def _runs_by_itself(entry: JobQueueEntry) -> bool:
    returns_to_hold = entry.origin == Origin.RUN_NOW_FROM_HOLD
    if entry.status == Status.ERROR:
        return entry.recurring and not (entry.stop_on_final_failure or returns_to_hold)
    held = entry.hold_requested or entry.cancel_requested or (returns_to_hold and entry.recurring)
    return entry.status not in (Status.ON_HOLD, Status.FINISHED) and not held


def _held_by_import(entries: Sequence[JobQueueEntry]) -> set[UUID]:
    events = db.rows(JobQueueEvent).order_by()
    actions = events.filter(entry__in=[entry.pk for entry in entries if entry.status == Status.ON_HOLD])
    latest = actions.exclude(action__in=_LEAVE_THE_STATUS).values("entry").annotate(last=Max("pk"))
    holds = events.filter(pk__in=[row["last"] for row in latest], detail=_WAS_ACTIVE)
    return set(holds.values_list("entry", flat=True))
