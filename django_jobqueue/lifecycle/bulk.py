"""One action on every entry of a queryset."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import Error as DatabaseFailure
from django.db.models import QuerySet

from .. import db
from ..conf import Actor
from ..db import transactions
from ..exceptions import REFUSALS
from ..models import JobQueueEntry, JobQueueLogEntry, Status
from . import actions, permissions, validation

logger = logging.getLogger("django_jobqueue")

#: Entries per transaction. Workers pass over them while they are locked.
CHUNK = 25


def _stop(entry: JobQueueEntry, actor: Actor) -> bool:
    actions.stop(entry, actor)
    return True


#: Each says whether it changed the entry.
ACTIONS: dict[str, Callable[[JobQueueEntry, Actor], bool]] = {
    "restart": actions.restart,
    "cancel": actions.cancel,
    "set_on_hold": actions.set_on_hold,
    "set_status_to_ready": actions.set_status_to_ready,
    "run_now": actions.run_now,
    "wake": actions.wake,
    "stop": _stop,
}
#: On SQLite a running job may hold the only write lock, so these must reach it before they need that.
ENDING_A_RUN = ("cancel", "stop")
#: These would give a Finished entry another run.
REVIVING = ("set_status_to_ready", "run_now")


@dataclass
class BulkResult:
    done: int = 0
    #: Also those that were deleted, or no longer matched, when their turn came.
    unchanged: int = 0
    #: Counts by reason.
    refused: dict[str, int] = field(default_factory=dict)

    @property
    def matching(self) -> int:
        return self.done + self.unchanged + sum(self.refused.values())


def act(
    entries: QuerySet[JobQueueEntry],
    action: str,
    actor: Actor = None,
    *,
    check: Callable[[JobQueueEntry], None] = lambda entry: None,
    skip: Callable[[JobQueueEntry], bool] = lambda entry: False,
    may_revive: Callable[[JobQueueEntry], bool] = lambda entry: False,
    on_done: Callable[[JobQueueEntry], None] = lambda entry: None,
    on_refusal: Callable[[JobQueueEntry, str], None] = lambda entry, reason: None,
    on_progress: Callable[[int, int], None] = lambda handled, total: None,
) -> BulkResult:
    """Oldest first. `check` may refuse an entry by raising, and `skip` leaves it unchanged.

    A Finished entry stays so, unless `may_revive` agrees.
    """
    permissions.require(actor, permissions.OPERATE)
    entries = entries.using(db.alias())
    # Listed first, so that an entry which fails again meanwhile is not restarted twice.
    keys = [key for _created, key in sorted(set(entries.values_list("created_at", "pk")))]
    entries.query.clear_limits()
    total = len(keys)
    result = BulkResult()

    def is_left_alone(entry: JobQueueEntry) -> bool:
        would_revive = action in REVIVING and entry.status == Status.FINISHED
        return (would_revive and not may_revive(entry)) or skip(entry)

    def handle(chunk: Sequence[UUID], rows: QuerySet[JobQueueEntry]) -> None:
        # Locked first, so that an entry still matches when the action reaches it.
        named = rows.filter(pk__in=chunk).only(
            "status", "recurring", "description", "object_type", "object_id"
        )
        locked = list(named.order_by("pk"))
        matching = set(entries.filter(pk__in=chunk).order_by().values_list("pk", flat=True))
        found = {entry.pk: entry for entry in locked if entry.pk in matching}
        for key in chunk:
            # An action loads the whole row into its instance, so none is kept afterwards.
            entry = found.pop(key, None)
            if entry is None or is_left_alone(entry):
                result.unchanged += 1
                continue
            try:
                check(entry)
                has_changed = ACTIONS[action](entry, actor)
            except DatabaseFailure:
                raise
            except Exception as error:
                if not isinstance(error, REFUSALS):
                    # Most likely a receiver's. Raised, it would end each further try at the same entry.
                    logger.exception("The action %s failed for the entry %s.", action, key)
                reason = validation.as_text(error) if isinstance(error, ValidationError) else str(error)
                result.refused[reason] = result.refused.get(reason, 0) + 1
                on_refusal(entry, reason)
            else:
                result.done += has_changed
                result.unchanged += not has_changed
                if has_changed:
                    on_done(entry)

    on_progress(0, total)
    if action in ENDING_A_RUN and db.backend().has_one_writer:
        running = set(JobQueueLogEntry.objects.open().values_list("open_for", flat=True))
        for key in filter(running.__contains__, keys):
            handle([key], db.rows(JobQueueEntry))
        keys = [key for key in keys if key not in running]
    for start in range(0, len(keys), CHUNK):
        chunk = keys[start : start + CHUNK]
        if not transactions.is_open():
            db.backend().give_way_to_writers()
        with transactions.write():
            handle(chunk, db.locked_rows(JobQueueEntry))
        on_progress(total - len(keys) + start + len(chunk), total)
    if not keys:
        on_progress(total, total)
    return result
