"""What a commit and a separate connection would do, acted out inside a test's transaction."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import Error, connections

logger = logging.getLogger("django_jobqueue")


def _in_a_transaction() -> list[Any]:
    return [db for db in connections.all(initialized_only=True) if db.in_atomic_block]


@contextmanager
def running_commit_callbacks() -> Iterator[None]:
    """Run the block's `on_commit` callbacks after it, and take them away so that nothing runs them again."""
    earlier = [(db, len(db.run_on_commit)) for db in _in_a_transaction()]
    yield
    for db, count in earlier:
        while len(db.run_on_commit) > count:
            _savepoints, callback, robust = db.run_on_commit.pop(count)
            try:
                callback()
            except Exception:
                if not robust:
                    raise
                logger.exception("A robust after-commit callback failed.")


class Savepoints:
    """Not `atomic` blocks: a failed job keeps its writes, and may use `atomic(durable=True)`."""

    def __init__(self) -> None:
        self._marks = [(db, db.savepoint(), len(db.run_on_commit)) for db in _in_a_transaction()]

    def release(self) -> bool:
        """Roll back each transaction that has been broken since. Says whether all were sound."""
        sound = True
        for db, savepoint, callbacks in self._marks:
            if _is_broken(db):
                sound = db.needs_rollback = False
                db.savepoint_rollback(savepoint)
                del db.run_on_commit[callbacks:]
            db.savepoint_commit(savepoint)
        return sound


def _is_broken(db: Any) -> bool:
    try:
        with db.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return True
    return False
