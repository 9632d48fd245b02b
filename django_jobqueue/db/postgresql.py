"""PostgreSQL, through psycopg 3 or psycopg2."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from . import stalls
from .base import READ_COMMITTED, Backend, Fields, Values, varying_columns
from .json_columns import JsonbEncoder

_WAKE_CHANNEL = "django_jobqueue"
_IDLE = 0

LIMIT_EXCEEDED = "54"
DISK_FULL = "53100"
#: By `statement_timeout`, and by `lock_timeout`.
TIMEOUT = ("57014", "55P03")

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


def error_code(error: BaseException) -> str:
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None) or ""


def text_array(items: Iterable[str]) -> str:
    return "{" + ",".join('"' + re.sub(r'["\\]', r"\\\g<0>", item) + '"' for item in items) + "}"


def _is_pooled(raw: Any) -> bool:
    """A pooler such as PgBouncer makes up the process ID that it greets a client with."""
    with raw.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != raw.info.backend_pid)


class PostgreSQL(Backend):
    epoch_sql = "date_part('epoch', clock_timestamp())"
    skip_locked_sql = "FOR NO KEY UPDATE OF e SKIP LOCKED"
    has_sparse_indexes = True
    has_arrays = True
    has_writable_ctes = True
    can_notify = True
    orders_by_fixed_columns = True

    def readable_time_sql(self, expression: str) -> str:
        # A timestamp can be '-infinity'.
        return f"CASE WHEN {expression} < '1970-01-02' THEN '1970-01-02' ELSE {expression} END"

    def configure_for_jobs(self, *, holds_queue: bool) -> None:
        raw = self.connection.connection
        with suppress(self.connection.Database.Error):  # type: ignore[attr-defined]
            if raw.autocommit and not _is_pooled(raw):
                # Otherwise the server would carry on with a killed job's statement, and then commit it.
                with raw.cursor() as cursor:
                    cursor.execute("SET client_connection_check_interval = 500")

    def dead_server_options(self) -> dict[str, int]:
        keepalives = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
        return {"connect_timeout": 10, "tcp_user_timeout": 25_000, **keepalives}

    def limit_silence(self, seconds: float | None) -> None:
        super().limit_silence(seconds)
        if self.connection.connection is not None:
            self.watch_for_stalls()

    def watch_for_stalls(self) -> None:
        stalls.watch(self.connection.connection, self.silence_limit, self.connect_directly)

    def connect_directly(self) -> Any:
        """Another connection of the driver's, in autocommit, that Django does not manage."""
        parameters = self.dead_server_options() | self.connection.get_connection_params()
        raw = self.connection.Database.connect(**parameters)  # type: ignore[attr-defined]
        raw.autocommit = True
        return raw

    def has_other_isolation(self) -> bool:
        # The server's default counts even beside the option: a statement outside a transaction follows it.
        if self._default_isolation("SHOW default_transaction_isolation") != READ_COMMITTED:
            return True
        if "isolation_level" not in self.connection.settings_dict["OPTIONS"]:
            return False
        self.connection.ensure_connection()
        # By name, because the two drivers number the levels differently.
        return bool(self.connection.isolation_level.name != "READ_COMMITTED")  # type: ignore[attr-defined]

    def limit_idle_transaction(self, seconds: int) -> None:
        self._execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000}")

    def check_deferred_constraints(self) -> None:
        self.connection.check_constraints()

    def in_raw_transaction(self) -> bool:
        raw = self.connection.connection
        return not raw.closed and raw.info.transaction_status != _IDLE

    def reset_session(self) -> bool:
        raw = self.connection.connection
        # An unfinished `stream()` holds psycopg's lock. An unfinished `iterator()` would send CLOSE whenever
        # it is collected, and so break the next run's transaction.
        is_busy = self.in_raw_transaction() or (hasattr(raw, "lock") and raw.lock.locked())
        if is_busy or self.connection._named_cursor_idx:  # type: ignore[attr-defined]
            return False
        # A driver that prepares statements would go on calling the discarded ones.
        if not raw.autocommit or getattr(raw, "prepare_threshold", None) is not None or _is_pooled(raw):
            return False
        with raw.cursor() as cursor:
            cursor.execute("DISCARD ALL")
        return True

    def driver_state(self) -> tuple[object, ...]:
        names = ("isolation_level", "read_only", "readonly", "deferrable", "row_factory", "cursor_factory")
        return tuple(getattr(self.connection.connection, name, None) for name in names)

    def fetch(self, sql: str, parameters: Sequence[object], *, alone: bool = False) -> list[tuple[Any, ...]]:
        """Prepared, and with its plan pinned."""
        session = self._session()
        if alone and (rows := session.fetch_through_libpq(sql, parameters)) is not None:
            return rows
        rows = session.fetch(sql, parameters)
        if self.connection.in_atomic_block and not alone:
            self._execute(_UNPIN)
        return rows

    def fetch_within(self, seconds: float, sql: str, parameters: Sequence[object]) -> list[tuple[Any, ...]]:
        return self._session().fetch(sql, parameters, f"SET LOCAL statement_timeout = {seconds * 1000:.0f};")

    def pin_plans(self) -> None:
        session = self._session()
        if session.is_own and not session.is_pinned:
            self._execute(_PIN.replace(" LOCAL", ""))
            session.is_pinned = True

    def unpin_plans(self) -> None:
        if (session := self._existing_session()) and session.is_pinned:
            self._execute(_UNPIN.replace(" LOCAL", ""))
            session.is_pinned = False

    def wake_dispatchers(self) -> None:
        self._execute(f"NOTIFY {_WAKE_CHANNEL}")

    def insert_and_wake(self, table: str, fields: Fields, rows: list[Values]) -> None:
        """One statement with two parameters, whatever the number of rows: what they share, and the rest."""
        varying = varying_columns(fields, rows)
        shared = {name: value for name, value in rows[0].items() if value is not None and name not in varying}
        sql = f"SELECT * FROM jsonb_populate_record(NULL::{table}, %s::jsonb)"
        parameters = [_as_json(shared)]
        if varying:
            columns = ", ".join(f'"{name}"' for name in fields)
            sources = ", ".join(f'{"own" if name in varying else "shared"}."{name}"' for name in fields)
            types = ", ".join(f'"{name}" {fields[name].cast_db_type(self.connection)}' for name in varying)  # type: ignore[attr-defined]
            own = f"jsonb_to_recordset(%s::jsonb) own ({types})"
            sql = f"({columns}) SELECT {sources} FROM ({sql}) shared, {own}"
            parameters.append(_as_json([{name: row[name] for name in varying} for row in rows]))
        notify = f"SELECT pg_notify('{_WAKE_CHANNEL}', '')"
        self._execute(f"WITH inserted AS (INSERT INTO {table} {sql}) {notify}", parameters)

    def _execute(self, sql: str, parameters: list[str] | None = None) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters)

    def _existing_session(self) -> _Session | None:
        session: _Session | None = vars(self.connection).get("_jobqueue_session")
        return session if session and session.raw is self.connection.connection else None

    def _session(self) -> _Session:
        self.connection.close_if_health_check_failed()
        if (session := self._existing_session()) is None:
            session = vars(self.connection)["_jobqueue_session"] = _Session(self.connection)
        return session


def _as_json(value: object) -> str:
    # PostgreSQL reads `str()` of a time, a duration or a UUID.
    return json.dumps(value, default=str, ensure_ascii=False, cls=JsonbEncoder)


class _Session:
    """The prepared statements of one connection, for as long as it lasts."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection: Any = connection
        # One cursor for all, because the driver sets up its converters once per cursor and statement.
        self._cursor = connection._cursor().cursor  # type: ignore[attr-defined]
        self.raw = connection.connection
        with connection.wrap_database_errors:
            #: Behind a pool, the next transaction may get another session of the server.
            self.is_own = not _is_pooled(self.raw) and not connection.settings_dict["OPTIONS"].get("pool")
        self.is_pinned = False
        self._calls: dict[str, str] = {}
        self._readers: dict[str, tuple[bytes, Any]] = {}

    def fetch(self, sql: str, parameters: Sequence[object], prefix: str = "") -> list[tuple[Any, ...]]:
        connection = self._connection
        cursor = connection._prepare_cursor(self._cursor)
        if sql not in self._calls:
            self._calls[sql] = self._prepare(cursor, sql, len(parameters), prefix) if self.is_own else sql
        call = prefix + ("" if self.is_pinned else _PIN) + self._calls[sql]
        if connection.features.uses_server_side_binding:
            cursor.execute(connection.ops.compose_sql(call, parameters))
        else:
            cursor.execute(call, parameters)
        # psycopg 3 returns each statement's result, psycopg2 only the last one's.
        while hasattr(self.raw, "pgconn") and self._cursor.nextset():
            pass
        return list(cursor.fetchall())

    def _prepare(self, cursor: Any, sql: str, parameters: int, prefix: str) -> str:
        """Returns the SQL that calls the prepared statement."""
        name = _statement_name(len(self._calls))
        numbers = count(1)
        cursor.execute(f"{prefix}PREPARE {name} AS {re.sub('%s', lambda match: f'${next(numbers)}', sql)}")
        return f"EXECUTE {name}({', '.join(['%s'] * parameters)})"

    def fetch_through_libpq(self, sql: str, parameters: Sequence[object]) -> list[tuple[Any, ...]] | None:
        """Spares the driver its quoting and the server its parsing.

        `None` unless the statement is prepared and pinned, and nobody is watching the connection's queries.
        """
        connection = self._connection
        libpq = getattr(self.raw, "pgconn", None)
        is_watched = connection.queries_logged or connection.execute_wrappers
        if is_watched or not (libpq and self.is_pinned and sql in self._calls):
            return None
        if connection.in_atomic_block and libpq.transaction_status == _IDLE:
            self._ask(libpq.send_query, b"BEGIN")
        is_new = sql not in self._readers
        if is_new:
            from psycopg.adapt import Transformer

            prepared_as = _statement_name(list(self._calls).index(sql)).encode()
            self._readers[sql] = prepared_as, Transformer(self._cursor)
        name, reader = self._readers[sql]
        values = [None if value is None else str(value).encode() for value in parameters]
        result = self._ask(libpq.send_query_prepared, name, values)
        reader.set_pgresult(result, set_loaders=is_new)
        return list(reader.load_rows(0, result.ntuples, tuple))

    def _ask(self, send: Callable[..., None], *arguments: object) -> Any:
        """The driver does the waiting, so that a stall is noticed."""
        with self._connection.wrap_database_errors:
            send(*arguments)
            (result,) = self.raw.wait(self._connection.Database.generators.execute(self.raw.pgconn))
        if result.error_message:
            raise OperationalError(result.error_message.decode(errors="replace"))
        return result


def _statement_name(number: int) -> str:
    return f"django_jobqueue_{number}"


class Subscription:
    """A connection of its own that hears `wake_dispatchers`. It raises Django's database errors."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._errors = connection.wrap_database_errors
        backend = PostgreSQL(connection)
        with self._errors:
            self._raw = backend.connect_directly()
        stalls.watch(self._raw, backend.silence_limit, backend.connect_directly)
        self.descriptor: int = self._raw.fileno()

    def listen(self) -> bool:
        """False behind a pooler, where no notification would arrive."""
        with self._errors:
            if _is_pooled(self._raw):
                return False
            self._raw.cursor().execute(f"LISTEN {_WAKE_CHANNEL}")
        return True

    def heard(self) -> bool:
        """Whether a notification has arrived since the last call. Never blocks."""
        raw = self._raw
        with self._errors:
            if hasattr(raw, "pgconn"):
                raw.pgconn.consume_input()
                return bool(list(iter(raw.pgconn.notifies, None)))
            raw.poll()
            heard = bool(raw.notifies)
            raw.notifies = []
            return heard

    def close(self) -> None:
        self._raw.close()
