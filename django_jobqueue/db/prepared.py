"""Running the statements that find and claim work: on PostgreSQL, prepared and with their plans pinned."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from django.db import OperationalError

#: A queue swings between empty and full faster than its statistics do, so the planner is left only
#: index scans in index order. Its JIT would spend most of a second on a statement that takes a millisecond.
_PINNED = {
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    "enable_seqscan": "off",
    "enable_sort": "off",
}
_PIN = "".join(f"SET LOCAL {name} = {value};" for name, value in _PINNED.items())
_UNPIN = "".join(f"SET LOCAL {name} TO DEFAULT;" for name in _PINNED)
_IDLE = 0


class _Session:
    """What is kept for as long as one connection lasts."""

    def __init__(self, connection: Any) -> None:
        # The driver sets up its converters once per cursor and statement.
        self.cursor, self.raw = connection._cursor().cursor, connection.connection
        # A pooler such as PgBouncer makes up the process ID that it greets a client with,
        # and may give the next transaction another server session.
        with connection.wrap_database_errors:
            self.cursor.execute("SELECT pg_backend_pid()")
            is_direct = self.cursor.fetchone()[0] == self.raw.info.backend_pid
        self.is_pinned = False
        self.is_own = is_direct and not connection.settings_dict["OPTIONS"].get("pool")
        self._calls: dict[str, str] = {}
        self._readers: dict[str, tuple[bytes, Any]] = {}

    def call(self, cursor: Any, sql: str, parameters: int) -> str:
        if sql not in self._calls:
            call, name, numbers = sql, _name(len(self._calls)), count(1)
            if self.is_own:
                cursor.execute(f"PREPARE {name} AS {re.sub('%s', lambda match: f'${next(numbers)}', sql)}")
                call = f"EXECUTE {name}({', '.join(['%s'] * parameters)})"
            self._calls[sql] = call
        return self._calls[sql] if self.is_pinned else _PIN + self._calls[sql]

    def fetch_directly(
        self, connection: Any, sql: str, parameters: Sequence[Any]
    ) -> list[tuple[Any, ...]] | None:
        """Through libpq, which spares the driver its quoting and the server its parsing.

        `None` unless the statement is prepared and pinned, and nobody is watching the connection's queries.
        """
        libpq = getattr(self.raw, "pgconn", None)
        if (
            not (libpq and self.is_pinned and sql in self._calls)
            or connection.queries_logged
            or connection.execute_wrappers
        ):
            return None
        if connection.in_atomic_block and libpq.transaction_status == _IDLE:
            _checked(libpq.exec_(b"BEGIN"))
        is_new = sql not in self._readers
        if is_new:
            from psycopg.adapt import Transformer

            self._readers[sql] = _name(list(self._calls).index(sql)).encode(), Transformer(self.cursor)
        name, reader = self._readers[sql]
        values = [None if value is None else str(value).encode() for value in parameters]
        result = _checked(libpq.exec_prepared(name, values))
        reader.set_pgresult(result, set_loaders=is_new)
        return list(reader.load_rows(0, result.ntuples, tuple))


def _name(number: int) -> str:
    return f"django_jobqueue_{number}"


def _checked(result: Any) -> Any:
    if result.error_message:
        raise OperationalError(result.error_message.decode(errors="replace"))
    return result


def _session(connection: Any) -> _Session:
    connection.close_if_health_check_failed()
    session: _Session | None = getattr(connection, "_jobqueue_session", None)
    if session is None or session.raw is not connection.connection:
        session = connection._jobqueue_session = _Session(connection)
    return session


def pin(connection: Any) -> None:
    """Pin once for all statements to come. `unpin` must follow before any query of the project's."""
    if (
        connection.vendor == "postgresql"
        and (session := _session(connection)).is_own
        and not session.is_pinned
    ):
        with connection.cursor() as cursor:
            cursor.execute(_PIN.replace(" LOCAL", ""))
        session.is_pinned = True


def unpin(connection: Any) -> None:
    session = getattr(connection, "_jobqueue_session", None)
    if session and session.is_pinned and session.raw is connection.connection:
        with connection.cursor() as cursor:
            cursor.execute(_UNPIN.replace(" LOCAL", ""))
        session.is_pinned = False


def fetch(
    connection: Any, sql: str, parameters: Sequence[Any], *, alone: bool = False
) -> list[tuple[Any, ...]]:
    """Each `%s` must get its type from the SQL. `alone`: the transaction holds no query of the project."""
    if connection.vendor != "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())
    session = _session(connection)
    if alone and (rows := session.fetch_directly(connection, sql, parameters)) is not None:
        return rows
    cursor = connection._prepare_cursor(session.cursor)
    call = session.call(cursor, sql, len(parameters))
    if connection.features.uses_server_side_binding:
        cursor.execute(connection.ops.compose_sql(call, parameters))
    else:
        cursor.execute(call, parameters)
    # psycopg 3 returns each statement's result, psycopg2 only the last one's.
    while hasattr(session.raw, "pgconn") and session.cursor.nextset():
        pass
    rows = list(cursor.fetchall())
    if connection.in_atomic_block and not alone:
        with connection.cursor() as other:
            other.execute(_UNPIN)
    return rows
