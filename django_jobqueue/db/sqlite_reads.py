"""`QuerySet.iterator()` on SQLite, without holding a read lock while the rows are worked through.

Under that lock nobody else can commit, and the reader's own writes fail at once if another is waiting to.
"""

import pickle
from collections.abc import Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any

from django.db.backends.sqlite3.base import DatabaseWrapper

_ROWS_AT_ONCE = 500
_BYTES_IN_MEMORY = 1 << 20


def spool_iterators(connection: Any) -> None:
    connection.chunked_cursor = lambda: _SpoolingCursor(connection.cursor())


def _connect_before_choosing(connection: Any) -> Any:
    """`spool_iterators` is called on connecting, and an iterator may be a connection's first query."""
    connection.ensure_connection()
    return vars(connection).get("chunked_cursor", connection.cursor)()


DatabaseWrapper.chunked_cursor = _connect_before_choosing  # type: ignore[assignment]


class _SpoolingCursor:
    """Reads the whole result at once, into a temporary file if it is large."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 - closed with the cursor
        self._rows: Iterator[Any] = iter(())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, parameters: Any = None) -> None:
        self._cursor.execute(sql, parameters)
        self._file.seek(0)
        batches = 0
        while rows := self._cursor.fetchmany(_ROWS_AT_ONCE):
            pickle.dump(rows, self._file)
            batches += 1
        self._file.seek(0)
        self._rows = (row for _ in range(batches) for row in pickle.load(self._file))

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(islice(self._rows, size))

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        self._file.close()
        self._cursor.close()
