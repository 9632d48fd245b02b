"""`atomic=True`: the job's writes and its success commit together."""

from __future__ import annotations

from collections.abc import Callable

from ... import db
from ...lifecycle import finish, receivers
from ...lifecycle.finish import Outcome
from ...models import Cause, JobQueueEntry
from .. import connections


class _Fenced(BaseException):
    """The log row was closed by someone else, so the job's writes must not commit."""


def commit_with_success(entry: JobQueueEntry, log_id: int, call: Callable[[], Outcome]) -> Outcome:
    def record_success() -> None:
        if finish.record(entry.pk, log_id, outcome) is None:
            raise _Fenced

    connection = db.connection()
    try:
        with db.write_transaction():
            blocks = len(connection.atomic_blocks)
            outcome = call()
            if connection.needs_rollback or len(connection.atomic_blocks) != blocks:
                del connection.atomic_blocks[blocks:], connection.savepoint_ids[blocks - 1 :]
                raise RuntimeError("The job left its transaction broken, so its writes were rolled back.")
            connections.limit_idle_transaction()
            receivers.end_despite_receivers(record_success)
    except _Fenced:
        return Outcome(cause=Cause.LOST, message="The run was closed before it could commit.")
    return outcome
