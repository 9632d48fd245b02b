"""What a commit and a separate connection would do, acted out inside a test's transaction."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import Error, connections

logger = logging.getLogger("django_jobqueue")


def _in_a_transaction() -> list[Any]:
    return [connection for connection in connections.all(initialized_only=True) if connection.in_atomic_block]


@contextmanager
def running_commit_callbacks() -> Iterator[None]:
    """Run the block's `on_commit` callbacks after it, and take them away so that nothing runs them again."""
    earlier = [(connection, len(connection.run_on_commit)) for connection in _in_a_transaction()]
    yield
    for connection, count in earlier:
        while len(connection.run_on_commit) > count:
            _savepoints, callback, robust = connection.run_on_commit.pop(count)
            try:
                callback()
            except Exception:
                if not robust:
                    raise
                logger.exception("A robust after-commit callback failed.")


class Savepoints:
    """Not `atomic` blocks: a failed job keeps its writes, and may use `atomic(durable=True)`."""

    def __init__(self) -> None:
        self._marks = [
            (connection, connection.savepoint(), len(connection.run_on_commit))
            for connection in _in_a_transaction()
        ]

    def release(self) -> bool:
        """Roll back each transaction that has been broken since. Says whether all were sound."""
        sound = True
        for connection, savepoint, callbacks in self._marks:
            if _is_broken(connection):
                sound = connection.needs_rollback = False
                connection.savepoint_rollback(savepoint)
                del connection.run_on_commit[callbacks:]
            connection.savepoint_commit(savepoint)
        return sound


def _is_broken(connection: Any) -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return True
    return False
