"""Taking over a database that was restored from another environment."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from .. import clock, db
from ..models.choices import Cause, Status
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..models.log_entry import JobQueueLogEntry
from ..models.notification import JobQueueNotification
from ..models.queue_state import JobQueueState, own_environment
from . import finish, receivers, status

_PORTION = 500
_AT_REST = (Status.ON_HOLD, Status.FINISHED)


class Adoption(NamedTuple):
    previous_environment: str
    held: int
    dropped_notifications: int


def adopt() -> Adoption | None:
    """`None` if the database is already this environment's.

    The name changes last, so that nothing runs after an adoption that was interrupted.
    """
    state = JobQueueState.current()
    if not state.environment_mismatch():
        JobQueueState.remember_environment()
        return None
    reason = f"The database was adopted from the environment “{state.environment}”."
    entries = db.rows(JobQueueEntry)
    declared = {pk for portion in _portions(entries.filter(key__isnull=False)) for pk in portion}
    for entry_id in declared:
        receivers.commit(partial(_keep_held, entry_id))
    held = 0
    # The second pass takes what receivers enqueued or restarted during the first, and does not call them.
    for with_project in (True, False):
        for portion in _portions(entries.exclude(status__in=_AT_REST)):
            held += receivers.commit(partial(_hold_all, portion, reason), with_project=with_project)
    # What is left are runs of Run Once, which leave their entry's status alone.
    for entry_id in filter(None, JobQueueLogEntry.objects.open().values_list("open_for", flat=True)):
        receivers.commit(partial(_close_run, entry_id, reason))
    dropped = 0
    notifications = db.rows(JobQueueNotification)
    for portion in _portions(notifications.filter(deliver_at__isnull=False)):
        dropped += notifications.filter(pk__in=portion).delete()[1].get(JobQueueNotification._meta.label, 0)
    JobQueueState.change(environment=own_environment())
    return Adoption(state.environment, held, dropped)


def _portions(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    keys = rows.order_by("pk").values_list("pk", flat=True)
    last = keys.last()
    keys = keys.none() if last is None else keys.filter(pk__lte=last)
    portion = list(keys[:_PORTION])
    while portion:
        yield portion
        portion = list(keys.filter(pk__gt=portion[-1])[:_PORTION])


def _close_run(entry_id: UUID, reason: str) -> None:
    """The run is the other environment's. As a lost one it would count as a failure, and alert."""
    if log := JobQueueLogEntry.objects.open_for(entry_id).first():
        finish.record(entry_id, log.pk, finish.Outcome(cause=Cause.STOPPED, message=reason))


def _hold_all(entry_ids: list[UUID], reason: str) -> int:
    held = 0
    for entry_id in entry_ids:
        entry = status.lock_if_present(entry_id)
        # A hold would reopen a failed member's batch, and such a member never starts by itself.
        if (
            entry is None
            or entry.status in _AT_REST
            or (entry.is_batch_member and entry.status == Status.ERROR)
        ):
            continue
        held += 1
        record_event(entry_id, JobQueueEvent.Action.SET_ON_HOLD, detail=reason)
        if entry.status == Status.IN_PROCESS:
            _close_run(entry_id, reason)
            entry = status.lock(entry_id)
        if entry.status not in _AT_REST:
            status.move(entry, Status.ON_HOLD, clock.now())
            status.store(entry)
    return held


def _keep_held(entry_id: UUID) -> None:
    """`sync` would lift a hold of its own when the declaration returns."""
    entry = status.lock_if_present(entry_id)
    if entry and isinstance(entry.declaration, dict):
        entry.declaration.pop("held_after_event", None)
        status.store(entry)
