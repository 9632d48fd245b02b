"""PostgreSQL's LISTEN, which only shortens the wait: polling finds the same work."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from ... import db
from .. import connections, forks

_RETRY_SECONDS = 5


class Listener:
    def __init__(self) -> None:
        self.descriptors: list[int] = []
        self._connection: Any = None
        self._possible = db.connection().vendor == "postgresql"
        self._next_try = 0.0

    def connect(self) -> None:
        if self._connection or not self._possible or time.monotonic() < self._next_try:
            return
        self._next_try = time.monotonic() + _RETRY_SECONDS
        connection = db.connection()
        with suppress(connection.Database.Error):
            raw = connection.Database.connect(
                **connections.detect_dead_server() | connection.get_connection_params()
            )
            self._connection, raw.autocommit = raw, True
            self.descriptors = [forks.private(raw.fileno())]
            self._possible = is_direct(raw)
            if self._possible:
                raw.cursor().execute(f"LISTEN {db.WAKE_CHANNEL}")
                return
        self.close()

    def heard(self) -> bool:
        if (raw := self._connection) is None:
            return False
        try:
            if not hasattr(raw, "pgconn"):
                raw.poll()
                heard, raw.notifies = bool(raw.notifies), []
                return heard
            raw.pgconn.consume_input()
            return bool(list(iter(raw.pgconn.notifies, None)))
        except db.connection().Database.Error:
            self.close()
            return True

    def close(self) -> None:
        for descriptor in self.descriptors:
            forks.forget(descriptor)
        if self._connection:
            self._connection.close()
        self._connection, self.descriptors = None, []


def is_direct(raw: Any) -> bool:
    """A pooler such as PgBouncer makes up the process ID that it greets a client with."""
    with raw.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] == raw.info.backend_pid)
