"""PostgreSQL, through psycopg 3 or psycopg2."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any
from uuid import UUID

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from . import stalls
from .base import (
    READ_COMMITTED,
    UNREADABLE,
    Backend,
    Fields,
    Rows,
    SecondsFromNow,
    Sender,
    Statement,
    Then,
    Values,
    Writes,
    varying_columns,
)
from .json_columns import JsonbEncoder
from .poolers import is_pooled

_WAKE_CHANNEL = "django_jobqueue"
_IDLE = 0
_OPEN = 2

LIMIT_EXCEEDED = "54"
DISK_FULL = "53100"
SERIALIZATION_FAILURE = "40001"
#: By `statement_timeout`, and by `lock_timeout`.
TIMEOUT = ("57014", "55P03")

#: A queue swings between empty and full faster than its statistics do, so the planner is left only
#: index scans in index order. Its JIT would spend most of a second on a statement that takes a millisecond.
_PINNED = {
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    "enable_seqscan": "off",
    "enable_sort": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}
_PIN = "".join(f"SET LOCAL {name} = {value};" for name, value in _PINNED.items())
_UNPIN = "".join(f"SET LOCAL {name} TO DEFAULT;" for name in _PINNED)

#: Otherwise the server would carry on with a killed job's statement, and then commit it.
_FOR_JOBS = "SELECT set_config('client_connection_check_interval', '500', FALSE)"


def error_code(error: BaseException) -> str:
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None) or ""


def _driver_prepares(raw: Any) -> bool:
    return getattr(raw, "prepare_threshold", None) is not None


def text_array(items: Iterable[str]) -> str:
    return "{" + ",".join('"' + re.sub(r'["\\]', r"\\\g<0>", item) + '"' for item in items) + "}"


class PostgreSQL(Backend):
    epoch_sql = "date_part('epoch', clock_timestamp())"
    skip_locked_sql = "FOR NO KEY UPDATE OF e SKIP LOCKED"
    lock_sql = "FOR NO KEY UPDATE"
    has_sparse_indexes = True
    has_arrays = True
    can_notify = True
    orders_by_fixed_columns = True

    def readable_time_sql(self, expression: str) -> str:
        # A timestamp can be '-infinity'.
        return f"CASE WHEN {expression} < '1970-01-02' THEN '1970-01-02' ELSE {expression} END"

    def among_sql(self, keys: Sequence[UUID] | Sequence[int]) -> tuple[str, list[object]]:
        # One prepared statement then serves for any number.
        return "= ANY (%s)", ["{" + ",".join(map(str, keys)) + "}"]

    def configure_for_jobs(self, *, holds_queue: bool) -> None:
        raw = self.connection.connection
        if vars(self.connection).pop("_jobqueue_resumed", None) is raw:
            return
        with suppress(self.connection.Database.Error):  # type: ignore[attr-defined]
            if raw.autocommit and not is_pooled(raw):
                with raw.cursor() as cursor:
                    cursor.execute(_FOR_JOBS)

    def dead_server_options(self) -> dict[str, int]:
        keepalives = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
        return {"connect_timeout": stalls.connect_seconds(), "tcp_user_timeout": 25_000, **keepalives}

    def limit_silence(self, seconds: float | None) -> None:
        super().limit_silence(seconds)
        own = vars(self.connection)
        if seconds is not None and not own.get("_jobqueue_opens_watched"):
            opener = partial(self._open_watched, self.connection.get_new_connection)
            own.update(_jobqueue_opens_watched=True, get_new_connection=opener)
        if self.connection.connection is not None:
            self.watch_for_stalls()

    def _open_watched(self, open_new: Callable[[Values], Any], parameters: Values) -> Any:
        """Django may set the time zone and the role before it sends `connection_created`."""
        if self.silence_limit is None:
            return open_new(parameters)
        raw = open_new(self.dead_server_options() | parameters)
        stalls.watch(raw, self.silence_limit, self.connect_directly)
        return raw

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
        if not raw.autocommit or _driver_prepares(raw) or is_pooled(raw):
            return False
        with raw.cursor() as cursor:
            cursor.execute("DISCARD ALL")
        return True

    def resume_session(self) -> bool:
        """The test is the statement that makes our setting, and the time zone that Django would set next."""
        raw = self.connection.connection
        with suppress(self.connection.Database.Error), raw.cursor() as cursor:  # type: ignore[attr-defined]
            cursor.execute(f"{_FOR_JOBS}, set_config('TimeZone', %s, FALSE)", [self.connection.timezone_name])
            vars(self.connection)["_jobqueue_resumed"] = raw
        return not raw.closed

    def driver_state(self) -> tuple[object, ...]:
        names = ("isolation_level", "read_only", "readonly", "deferrable", "row_factory", "cursor_factory")
        return tuple(getattr(self.connection.connection, name, None) for name in names)

    def fetch(self, sql: str, parameters: Sequence[object]) -> Rows:
        """Prepared, and with its plan pinned."""
        try:
            return self._session().fetch(sql, parameters)
        finally:
            if (
                self.connection.in_atomic_block
                and self.connection.connection.info.transaction_status == _OPEN
            ):
                self._session().execute(_UNPIN, None)

    def fetch_within(self, seconds: float, sql: str, parameters: Sequence[object]) -> Rows:
        return self._session().fetch(sql, parameters, f"SET LOCAL statement_timeout = {seconds * 1000:.0f};")

    def fetch_once(self, sql: str, parameters: Sequence[object]) -> Rows:
        session = self._session()
        savepoint = self.connection.savepoint()
        rows = session.fetch_unprepared(sql, parameters)
        if savepoint:
            # Gives a caller's transaction its own planner settings back.
            self.connection.savepoint_rollback(savepoint)
            self.connection.savepoint_commit(savepoint)
        return rows

    def sender(self, idle_limit: int | None) -> Sender:
        # psycopg2 returns the rows of only the last of several statements.
        if idle_limit and hasattr(self.connection.connection, "pgconn"):
            return _CombiningSender(self, idle_limit)
        return super().sender(idle_limit)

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

    def _session(self) -> _Session:
        self.connection.close_if_health_check_failed()
        session: _Session | None = vars(self.connection).get("_jobqueue_session")
        if session is None or session.raw is not self.connection.connection:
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
            is_shared = is_pooled(self.raw) or connection.settings_dict["OPTIONS"].get("pool")
        #: Behind a pool, the next transaction may get another session of the server. A driver that prepares
        #: statements drops ours with its own at a rollback.
        self._may_prepare = not is_shared and not _driver_prepares(self.raw)
        self._calls: dict[str, str] = {}

    def fetch(self, sql: str, parameters: Sequence[object], prefix: str = "") -> Rows:
        return self.fetch_unprepared(self.call(sql, prefix), parameters, prefix)

    def fetch_unprepared(self, sql: str, parameters: Sequence[object], prefix: str = "") -> Rows:
        cursor = self.execute(prefix + _PIN + sql, parameters)
        # psycopg 3 returns each statement's result, psycopg2 only the last one's.
        while hasattr(self.raw, "pgconn") and self._cursor.nextset():
            pass
        return list(cursor.fetchall())

    def call(self, sql: str, prefix: str = "") -> str:
        """The SQL that calls the statement, with the same parameters. It is prepared at its first use."""
        if not self._may_prepare:
            return sql
        if sql not in self._calls:
            name = f"django_jobqueue_{len(self._calls)}"
            numbers = count(1)
            self.execute(
                f"{prefix}PREPARE {name} AS {re.sub('%s', lambda match: f'${next(numbers)}', sql)}", None
            )
            arguments = ", ".join(["%s"] * sql.count("%s"))
            self._calls[sql] = f"EXECUTE {name}({arguments})" if arguments else f"EXECUTE {name}"
        return self._calls[sql]

    def execute(self, sql: str, parameters: Sequence[object] | None) -> Any:
        connection = self._connection
        cursor = connection._prepare_cursor(self._cursor)
        if not connection.features.uses_server_side_binding:
            cursor.execute(sql, parameters)
            return cursor
        # The server can neither bind nor prepare several statements in one text.
        threshold, self.raw.prepare_threshold = self.raw.prepare_threshold, None
        try:
            cursor.execute(connection.ops.compose_sql(sql, parameters) if parameters else sql)
        finally:
            self.raw.prepare_threshold = threshold
        return cursor


class _CombiningSender(Sender):
    """For a transaction of the queue's own: all that waits in one round trip, with BEGIN and COMMIT.

    Each table gets one statement, whatever the number of rows.
    """

    _backend: PostgreSQL

    _SETTINGS = "SELECT " + ", ".join(
        f"set_config('{name}', {value}, TRUE)"
        for name, value in {
            "idle_in_transaction_session_timeout": "%s",
            **{name: f"'{value}'" for name, value in _PINNED.items()},
        }.items()
    )

    def __init__(self, backend: PostgreSQL, idle_limit: int) -> None:
        super().__init__(backend)
        self._idle_limit = f"{idle_limit}s"
        self._raw = backend.connection.connection
        self._has_begun = self._is_pinned = False

    def send(self, writes: Writes, selects: list[Statement], then: Then) -> list[Rows | Exception]:
        statements = [*self._statements(writes), *selects]
        if not statements and (
            not self._has_begun if then == "commit" else self._has_begun and not self._is_pinned
        ):
            return []
        parts = self._begin()
        session = self._backend._session()
        if (statements or not self._has_begun) and not self._is_pinned:
            statements.insert(0, Statement(self._SETTINGS, [self._idle_limit]))
        parts += [session.call(statement.sql) for statement in statements]
        first_answer = len(parts) - len(selects)
        parts.append({"query": _UNPIN, "commit": "COMMIT"}.get(then, ""))
        self._has_begun = True
        self._is_pinned = not then
        cursor = session.execute(";".join(parts), [value for each in statements for value in each.parameters])
        return [self._rows(cursor, first_answer if number == 0 else 1) for number in range(len(selects))]

    def _begin(self) -> list[str]:
        if self._has_begun or self._raw.pgconn.transaction_status != _IDLE:
            return []
        # Otherwise the driver would spend a round trip on its own BEGIN. Django sets this when it is done.
        with self._connection.wrap_database_errors:
            self._raw.autocommit = True
        return ["BEGIN"]

    def _rows(self, cursor: Any, skip: int) -> Rows | Exception:
        for _ in range(skip):
            cursor.cursor.nextset()
        try:
            return list(cursor.fetchall())
        except UNREADABLE as error:
            return error

    def _statements(self, writes: Writes) -> Iterator[Statement]:
        for model, rows in writes.updates.items():
            columns = frozenset().union(*rows.values())
            changes = _as_json({str(key): values for key, values in rows.items()})
            yield Statement(_update_sql(model, columns), [changes, *self._backend.among_sql(list(rows))[1]])
        for model, new_rows in writes.inserts.items():
            kinds = tuple((name, type(value) is SecondsFromNow) for name, value in new_rows[0].items())
            yield Statement(_insert_sql(model, kinds), [_as_json(new_rows)])


@lru_cache(maxsize=256)
def _update_sql(model: type[models.Model], columns: frozenset[str]) -> str:
    """A row keeps its own value of a column that its JSON object does not name."""
    names = ", ".join(f'"{name}"' for name in sorted(columns))
    return f"""UPDATE {model._meta.db_table} e
        SET ({names}) = (SELECT {names} FROM jsonb_populate_record(e, %s::jsonb -> e.id::text))
        WHERE e.id = ANY (%s)"""


@lru_cache(maxsize=16)
def _insert_sql(model: type[models.Model], columns: tuple[tuple[str, bool], ...]) -> str:
    table = model._meta.db_table
    names = ", ".join(f'"{name}"' for name, _from_now in columns)
    values = ", ".join(
        f'{PostgreSQL.epoch_sql} + "{name}"' if from_now else f'"{name}"' for name, from_now in columns
    )
    rows = f"jsonb_populate_recordset(NULL::{table}, %s::jsonb)"
    return f"INSERT INTO {table} ({names}) SELECT {values} FROM {rows}"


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
            if is_pooled(self._raw):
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
