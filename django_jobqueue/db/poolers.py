"""Whether a connection to PostgreSQL leads to a pooler such as PgBouncer, or to a session of its own."""

from typing import Any
from weakref import WeakKeyDictionary

_pooled: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def is_pooled(raw: Any) -> bool:
    """A pooler makes up the process ID that it greets a client with."""
    if raw not in _pooled:
        with raw.cursor() as cursor:
            cursor.execute("SELECT pg_backend_pid()")
            _pooled[raw] = cursor.fetchone()[0] != raw.info.backend_pid
    return _pooled[raw]


def is_known_pooled(raw: Any) -> bool:
    """For a connection that is busy, and cannot be asked."""
    return _pooled.get(raw, False)
