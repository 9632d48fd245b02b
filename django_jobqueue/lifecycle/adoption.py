"""Taking over a database that was restored from another environment."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from django.db.models import QuerySet

from .. import clock, db
from ..conf import setting
from ..models.choices import Cause, Status
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..models.log_entry import JobQueueLogEntry
from ..models.notification import JobQueueNotification
from ..models.queue_state import JobQueueState
from . import finish, receivers, status

_BATCH = 500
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
    declared = {pk for batch in _batches(entries.filter(key__isnull=False)) for pk in batch}
    for entry_id in declared:
        receivers.commit_despite_receivers(partial(_keep_held, entry_id))
    held = 0
    # The second pass takes what receivers enqueued or restarted during the first, and gives them no say.
    for with_project in (True, False):
        for batch in _batches(entries.exclude(status__in=_AT_REST)):
            step = partial(_hold_all, batch, reason)
            if with_project:
                held += receivers.commit_despite_receivers(step)
            else:
                with receivers.applying(receivers.ReceiverPolicy(False)), db.write_transaction():
                    held += step()
    # What is left are runs of Run Once, which leave their entry's status alone.
    for entry_id in _open_runs().values_list("open_for", flat=True):
        receivers.commit_despite_receivers(partial(_close_run, entry_id, reason))
    dropped, notifications = 0, db.rows(JobQueueNotification)
    for batch in _batches(notifications.filter(deliver_at__isnull=False)):
        dropped += notifications.filter(pk__in=batch).delete()[1].get(JobQueueNotification._meta.label, 0)
    JobQueueState.change(environment=setting("ENVIRONMENT") or "")
    return Adoption(state.environment, held, dropped)


def _batches(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    keys = rows.order_by("pk").values_list("pk", flat=True)
    last = keys.last()
    keys = keys.none() if last is None else keys.filter(pk__lte=last)
    batch = list(keys[:_BATCH])
    while batch:
        yield batch
        batch = list(keys.filter(pk__gt=batch[-1])[:_BATCH])


def _open_runs() -> QuerySet[JobQueueLogEntry]:
    return db.rows(JobQueueLogEntry).filter(open_for__isnull=False)


def _close_run(entry_id: Any, reason: str) -> None:
    """The run is the other environment's. As a lost one it would count as a failure, and alert."""
    if log := _open_runs().filter(open_for=entry_id).first():
        finish.record(entry_id, log.pk, finish.Outcome(cause=Cause.STOPPED, message=reason))


def _hold_all(entry_ids: list[Any], reason: str) -> int:
    held = 0
    for entry_id in entry_ids:
        entry = status.lock_if_present(entry_id)
        if entry is None or entry.status in _AT_REST:
            continue
        held += 1
        record_event(entry_id, JobQueueEvent.Action.SET_ON_HOLD, detail=reason)
        if entry.status == Status.IN_PROCESS:
            _close_run(entry_id, reason)
            entry = status.lock(entry_id)
        if entry.status != Status.ON_HOLD:
            status.move(entry, Status.ON_HOLD, clock.now())
            status.store(entry)
    return held


def _keep_held(entry_id: Any) -> None:
    """`sync` would lift a hold of its own when the declaration returns."""
    entry = status.lock_if_present(entry_id)
    if entry and isinstance(entry.declaration, dict):
        entry.declaration.pop("held_after_event", None)
        status.store(entry)
