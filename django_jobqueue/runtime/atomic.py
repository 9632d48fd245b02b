"""`atomic=True`: the job's writes and its success commit together."""

from __future__ import annotations

from collections.abc import Callable

from ..models import Cause, JobQueueEntry, database
from ..models.transitions import finishing, modify_event
from ..models.transitions.finishing import Outcome
from . import connections


class _Fenced(BaseException):
    """The log row was closed by someone else, so the job's writes must not commit."""


def commit_with_success(entry: JobQueueEntry, log_id: int, call: Callable[[], Outcome]) -> Outcome:
    def finish() -> None:
        if finishing.finish(entry.pk, log_id, outcome) is None:
            raise _Fenced

    db = database.connection()
    try:
        with database.write_transaction():
            blocks = len(db.atomic_blocks)
            outcome = call()
            if db.needs_rollback or len(db.atomic_blocks) != blocks:
                del db.atomic_blocks[blocks:], db.savepoint_ids[blocks - 1 :]
                raise RuntimeError("The job left its transaction broken, so its writes were rolled back.")
            connections.limit_idle_transaction()
            modify_event.end_despite_receivers(finish)
    except _Fenced:
        return Outcome(cause=Cause.LOST, message="The run was closed before it could commit.")
    return outcome
