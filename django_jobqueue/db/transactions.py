"""Repeating a transaction that failed, and all use of Django's private state of transactions.

`write` begins one. `commit` repeats one that could not commit. `retry_while_unavailable` repeats any work,
usually a `commit`, for as long as the database is away.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from django.db import DatabaseError, Error, InterfaceError, InternalError, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from .. import db, trouble
from ..conf import setting
from . import mysql, pipelines, postgresql, sqlite
from .base import Backend
from .sqlite import is_busy as is_busy

Result = TypeVar("Result")

#: What a later try may cure: an outage, a deadlock, a lock, a failover to a read-only server.
TRANSIENT = (OperationalError, InterfaceError, InternalError)

#: On SQLite a commit that waits for a reader keeps all new readers out, so it soon gives way.
_COMMIT_MILLISECONDS = 500


class BrokenTransaction(DatabaseError):
    """The project's code left the transaction unable to commit."""


def is_transient(error: BaseException) -> bool:
    return (
        isinstance(error, TRANSIENT)
        and mysql.error_code(error) not in mysql.LASTING
        and not postgresql.error_code(error).startswith(postgresql.LIMIT_EXCEEDED)
    )


def is_full(error: BaseException) -> bool:
    """Whether the database has no room for the write. A smaller one may fit."""
    return isinstance(error, Error) and (
        postgresql.error_code(error) == postgresql.DISK_FULL
        or mysql.error_code(error) in mysql.FULL
        or sqlite.error_code(error) == sqlite.FULL
    )


def is_timeout(error: Error) -> bool:
    """Whether the server ended a statement for taking too long. The connection still works."""
    return (
        postgresql.error_code(error) in postgresql.TIMEOUT
        or mysql.error_code(error) in mysql.TIMEOUT
        or sqlite.error_code(error) == sqlite.INTERRUPTED
    )


def unless_slow(read: Callable[..., Result], seconds: float) -> Result | None:
    """Calls `read(timeout=seconds)`. `None` if that ran out."""
    try:
        return read(timeout=seconds)
    except Error as error:
        if not is_timeout(error):
            raise
    return None


def is_changed_since_snapshot(error: Error) -> bool:
    """On PostgreSQL above READ COMMITTED. Going back to a savepoint keeps the transaction."""
    return postgresql.error_code(error) == postgresql.SERIALIZATION_FAILURE


def is_open(*, with_test_case: bool = False) -> bool:
    """Whether the caller is in a transaction. That of a `TestCase` counts only `with_test_case`."""
    connection = db.connection()
    if connection.in_atomic_block:
        return with_test_case or not all(
            vars(block).get("_from_testcase") for block in connection.atomic_blocks
        )
    return not connection.get_autocommit()


def write() -> AbstractContextManager[None]:
    """A transaction, or a savepoint in the caller's. On SQLite it waits for the write lock without limit."""
    return db.backend().write_transaction()


def commit(
    step: Callable[[], Result], *, try_again: Callable[[Exception], bool] = lambda error: False
) -> Result:
    """Run `step` in a transaction of the queue's own, and again after a failure if `try_again` agrees."""
    backend = db.backend()
    is_outermost = not backend.connection.in_atomic_block
    if is_outermost:
        backend.give_way_to_writers()
    while True:
        try:
            with backend.lock_timeout(_COMMIT_MILLISECONDS), backend.write_transaction():
                return _in_pipeline(backend, step)
        except Exception as error:
            if is_busy(error):
                if not is_outermost:
                    raise
                time.sleep(_COMMIT_MILLISECONDS / 1000)
            elif not try_again(error):
                raise
            elif is_outermost:
                backend.connection.close()


def commit_at_once(step: Callable[[], Result]) -> Result:
    """Like `commit`, outside any transaction, but it neither waits for SQLite's lock nor tries again."""
    backend = db.backend()
    with backend.lock_timeout(), backend.write_transaction_or_busy():
        return _in_pipeline(backend, step)


def _in_pipeline(backend: Backend, step: Callable[[], Result]) -> Result:
    is_own = len(backend.connection.atomic_blocks) == 1
    with pipelines.Pipeline(backend, idle_limit=idle_limit_seconds() if is_own else None).collecting():
        return step()


def retry_while_unavailable(work: Callable[[], Result], what: str) -> Result:
    pause = 0.01
    while True:
        began = time.monotonic()
        try:
            return work()
        except TRANSIENT as error:
            if not is_busy(error):
                disconnect()
                if not is_transient(error):
                    raise
                # One quick failure is only a connection that broke while it was idle.
                if (took := time.monotonic() - began) > 1 or pause > 0.1:
                    message = f"Waiting for the database to {what}: {error}"
                    trouble.report(trouble.DATABASE, message, next_try_in=took)
            time.sleep(pause)
            pause = min(pause * 2, 0.5)


def disconnect(connection: BaseDatabaseWrapper | None = None) -> None:
    """Close the queue's connection, or the given one, in whatever state it is."""
    with suppress(Error):
        (connection or db.connection()).close()


def idle_limit_seconds() -> int:
    """A machine that dies or freezes inside a transaction keeps its row locks no longer than this."""
    # PostgreSQL takes no more than 24 days.
    return int(min(max(setting("LEASE_SECONDS"), (setting("RECEIVER_TIMEOUT_SECONDS") or 30) + 5), 86400))


def limit_idle_time() -> None:
    if not is_nested():
        db.backend().limit_idle_transaction(idle_limit_seconds())


def is_nested() -> bool:
    """Whether the present block is only a savepoint in someone else's transaction."""
    return len(db.connection().atomic_blocks) > 1


def commit_callbacks(connection: BaseDatabaseWrapper) -> list[Callable[[], object]]:
    return [item[1] for item in connection.run_on_commit]


class Savepoint:
    """A point in a transaction to go back to, with its `atomic` blocks and `on_commit` callbacks.

    It costs no query until `take`.
    """

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection = connection
        self.is_taken = False
        self._id: str | None = None
        self._callbacks = len(connection.run_on_commit)
        self._blocks = len(connection.atomic_blocks)
        self._savepoints = len(connection.savepoint_ids)

    @property
    def _on_commit(self) -> list[Any]:
        """Each item holds savepoint IDs, a callback, and whether that is robust."""
        return self.connection.run_on_commit

    def take(self) -> None:
        # Set first, because an execute wrapper that calls this also sees the SAVEPOINT statement.
        self.is_taken = True
        self._id = self.connection.savepoint()

    def is_broken(self) -> bool:
        """Whether an error was swallowed, or an `atomic` block left open, since this point."""
        return self.connection.needs_rollback or len(self.connection.atomic_blocks) != self._blocks

    def forget_open_blocks(self) -> None:
        del self.connection.atomic_blocks[self._blocks :]
        del self.connection.savepoint_ids[self._savepoints :]

    def release(self) -> None:
        if self._id:
            self.connection.savepoint_commit(self._id)

    def roll_back(self) -> None:
        self.forget_open_blocks()
        if self.connection.closed_in_transaction:
            raise BrokenTransaction("The connection was closed inside the transaction.")
        self.connection.needs_rollback = False
        if self._id:
            self.connection.savepoint_rollback(self._id)
        del self._on_commit[self._callbacks :]

    def wrap_callbacks(self, wrap: Callable[[Callable[[], object]], Callable[[], object]]) -> None:
        """Replace each callback that was registered since this point."""
        added = self._on_commit[self._callbacks :]
        wrapped = [(savepoints, wrap(callback), False) for savepoints, callback, _robust in added]
        self._on_commit[self._callbacks :] = wrapped

    def pop_callbacks(self) -> Iterator[tuple[Callable[[], object], bool]]:
        """Each callback since this point and whether it is robust, including those registered meanwhile."""
        while len(self._on_commit) > self._callbacks:
            _savepoints, callback, robust = self._on_commit.pop(self._callbacks)
            yield callback, robust
