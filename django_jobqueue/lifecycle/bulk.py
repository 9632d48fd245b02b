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

ACTIONS: dict[str, Callable[[JobQueueEntry, Actor], bool]] = {
    "restart": actions.restart,
    "cancel": actions.cancel,
    "set_on_hold": actions.set_on_hold,
    "set_status_to_ready": actions.set_status_to_ready,
}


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
    on_refusal: Callable[[JobQueueEntry, str], None] = lambda entry, reason: None,
    on_progress: Callable[[int, int], None] = lambda handled, total: None,
) -> BulkResult:
    """`check` may refuse an entry by raising `PermissionDenied`."""
    permissions.require(actor, permissions.OPERATE)
    entries = entries.using(db.alias())
    # Listed first, so that an entry which fails again meanwhile is not restarted twice.
    keys = [key for _created, key in sorted(set(entries.values_list("created_at", "pk")))]
    entries.query.clear_limits()
    total = len(keys)
    result = BulkResult()

    def handle(chunk: Sequence[UUID], rows: QuerySet[JobQueueEntry]) -> None:
        # Locked first, so that an entry still matches when the action reaches it.
        named = rows.filter(pk__in=chunk).only("status", "description", "object_type", "object_id")
        locked = list(named.order_by("pk"))
        matching = set(entries.filter(pk__in=chunk).order_by().values_list("pk", flat=True))
        found = {entry.pk: entry for entry in locked if entry.pk in matching}
        for key in chunk:
            # An action loads the whole row into its instance, so none is kept afterwards.
            entry = found.pop(key, None)
            if entry is None or (action == "set_status_to_ready" and entry.status == Status.FINISHED):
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

    on_progress(0, total)
    if action == "cancel" and db.backend().has_one_writer:
        # A running job may hold the only write lock, so it must hear of its cancel before that is needed.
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
