"""What the queue asks of a database. Each supported one overrides what it does differently."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar
from uuid import UUID

from django.db import DataError, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

Row = TypeVar("Row", bound=models.Model)
Item = TypeVar("Item")

#: A model's fields, and one row's values, both by column name.
Fields: TypeAlias = Mapping[str, "models.Field[Any, Any]"]
Values: TypeAlias = dict[str, Any]

Rows: TypeAlias = list[tuple[Any, ...]]
#: What follows the statements that a pipeline sends: more of its own, a query from outside, or the commit.
Then: TypeAlias = Literal["", "query", "commit"]

#: What reading a row raises if Python cannot hold one of its values.
UNREADABLE = (DataError, ValueError, TypeError, OverflowError, AttributeError, RecursionError)


class Statement(NamedTuple):
    sql: str
    parameters: Sequence[object]
    pinned: bool = False


class Writes(NamedTuple):
    #: By model and primary key.
    updates: dict[type[models.Model], dict[Any, Values]]
    inserts: dict[type[models.Model], list[Values]]


class SecondsFromNow(float):
    """In an inserted row: that much after the present time of the database's clock."""


READ_COMMITTED = "read committed"

#: Each server is asked once per process, because a site may connect anew for every request.
_default_isolation: dict[str, str] = {}


class Backend:
    #: Seconds since 1970 by the server's clock, whatever the session's time zone.
    epoch_sql: str
    #: Locks the rows of the table aliased `e`, and passes over those that someone else has locked.
    skip_locked_sql = ""
    #: Locks the selected rows, and waits for them.
    lock_sql = ""

    #: One transaction writes at a time. While a job's is open, no lease or heartbeat can be written.
    has_one_writer = False
    #: A `SparseIndex` leaves out the rows that it is not meant for.
    has_sparse_indexes = False
    has_arrays = False
    #: LISTEN and NOTIFY. Without them, dispatchers find new work by polling alone.
    can_notify = False
    #: A subquery can seek an index with `<` and a value of the outer query.
    seeks_outer_ranges = True
    #: An index gives the order only if ORDER BY also names the columns that WHERE has fixed.
    orders_by_fixed_columns = False
    #: Without an index for both filter and order, all matches are sorted, even for the first page.
    sorts_all_matches = False
    #: An insert that meets a duplicate locks that part of the index until its transaction ends.
    locks_duplicates = False

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection = connection

    # Schema and SQL

    def sorts_uuids_as_text(self) -> bool:
        return True

    def orders_by_whole_index(self) -> bool:
        """Whether a subquery gets an index's order only if ORDER BY names all of the index's columns."""
        return False

    def force_index_sql(self, name: str) -> str:
        return ""

    def readable_time_sql(self, expression: str) -> str:
        """The expression, with a time that Python cannot hold replaced by one long past."""
        return expression

    def exact_text_sql(self, column: str) -> str:
        """The column, for a comparison in which letter case, accents and trailing spaces count."""
        return column

    def uuid_parameter(self, key: UUID) -> object:
        return key if self.connection.features.has_native_uuid_field else key.hex

    def among_sql(self, keys: Sequence[UUID] | Sequence[int]) -> tuple[str, list[object]]:
        """What follows a column to say that it has one of these values, and the parameters."""
        parameters = [self.uuid_parameter(key) if isinstance(key, UUID) else key for key in keys]
        return f"IN ({', '.join(['%s'] * len(keys))})", parameters

    # Connections

    def configure_for_queue(self) -> None:
        """For a new connection to the queue's database, in any process of the project."""

    def configure_for_jobs(self, *, holds_queue: bool) -> None:
        """For a new connection to any database, in a job process."""

    def dead_server_options(self) -> dict[str, int]:
        """`OPTIONS` under which a connection notices that its server is gone."""
        return {}

    @property
    def silence_limit(self) -> float | None:
        return vars(self.connection).get("_jobqueue_silence_limit")

    def limit_silence(self, seconds: float | None) -> None:
        """Give up on a connection that has stalled, which TCP cannot notice behind a proxy.

        `seconds` is the wait where a stall cannot be told from a slow statement: infinite for a job's
        statements. `None` undoes the limit, also in a process that was forked since.
        """
        vars(self.connection)["_jobqueue_silence_limit"] = seconds

    def watch_for_stalls(self) -> None:
        """For each new connection that has a `silence_limit`."""

    def is_in_memory(self) -> bool:
        return False

    def file_beside(self, suffix: str) -> Path | None:
        """A path next to the database's own file, if it has one."""
        return None

    # Transactions

    def has_other_isolation(self) -> bool:
        """Whether the project's transactions are not READ COMMITTED, by `OPTIONS` or the server's default."""
        return False

    def _default_isolation(self, sql: str) -> str:
        """The last column of the statement's answer, spelled as in SQL and in lower case."""
        connection = self.connection
        server = repr(
            [connection.settings_dict[name] for name in ("HOST", "PORT", "NAME", "USER", "OPTIONS")]
        )
        if server not in _default_isolation:
            # On the driver's cursor, so that it is not counted among the queries of a project's test.
            with connection.cursor() as cursor, connection.wrap_database_errors:
                cursor.cursor.execute(sql)
                _default_isolation[server] = cursor.cursor.fetchone()[-1].lower().replace("-", " ")
        return _default_isolation[server]

    def write_transaction(self) -> AbstractContextManager[None]:
        """READ COMMITTED, unless it is a savepoint in the caller's transaction."""
        connection = self.connection
        if not connection.in_atomic_block and self.has_other_isolation() and connection.get_autocommit():
            return self._read_committed_transaction()
        return transaction.atomic(connection.alias)

    @contextmanager
    def _read_committed_transaction(self) -> Iterator[None]:
        with transaction.atomic(self.connection.alias):
            with self.connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            yield

    def lock_timeout(self, milliseconds: int = 50) -> AbstractContextManager[None]:
        """Give up this soon on a lock that covers the whole database."""
        return nullcontext()

    def named_lock(self, name: str) -> AbstractContextManager[None]:
        """Lets one writer at a time wait for a unique value, where two would deadlock."""
        return nullcontext()

    def read_uncommitted_once(self) -> None:
        """With `locks_duplicates`, and outside a transaction: the next query also sees uncommitted rows."""
        raise NotImplementedError

    def give_way_to_writers(self) -> None:
        """Called before each of the queue's own transactions."""

    def write_transaction_or_busy(self) -> AbstractContextManager[None]:
        """`write_transaction`, which waits for a lock on the whole database only as `lock_timeout` says."""
        return self.write_transaction()

    def holds_write_lock(self) -> bool:
        """Whether this connection keeps all others from writing."""
        return False

    def limit_idle_transaction(self, seconds: int) -> None:
        """Have the server end the present transaction if its client falls silent."""

    def check_deferred_constraints(self) -> None:
        """Raise `IntegrityError` now for what a commit would refuse. The transaction then stays open."""

    def in_raw_transaction(self) -> bool:
        """Whether the open connection is in a transaction that `atomic` does not know of."""
        return not self.connection.autocommit and bool(self.connection.settings_dict["AUTOCOMMIT"])

    def reset_session(self) -> bool:
        """Make the open, idle connection's session like a new one. False if only closing can do that."""
        return False

    def resume_session(self) -> bool:
        """Before Django is handed a session that was reset. False if it has ended since."""
        return self.connection.is_usable()

    def driver_state(self) -> tuple[object, ...]:
        """What code can set on the driver's connection, and `reset_session` does not undo."""
        return ()

    # Reading and writing

    def time(self) -> float:
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT {self.epoch_sql}")
            return float(cursor.fetchone()[0])

    def fetch(self, sql: str, parameters: Sequence[object]) -> Rows:
        """Run one of the statements that find work. Each `%s` must get its type from the SQL."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters)  # type: ignore[arg-type]
            return list(cursor.fetchall())

    def fetch_within(self, seconds: float, sql: str, parameters: Sequence[object]) -> Rows:
        """`fetch`, outside a transaction. After so long it raises what `transactions.is_timeout` knows."""
        return self.fetch(sql, parameters)

    def fetch_once(self, sql: str, parameters: Sequence[object]) -> Rows:
        """`fetch` for a query that locks nothing, in any process: the session stays as it was."""
        return self.fetch(sql, parameters)

    def sender(self, idle_limit: int | None) -> "Sender":
        """For a `Pipeline`."""
        if idle_limit:
            self.limit_idle_transaction(idle_limit)
        return Sender(self)

    def stream(self, rows: Iterator[Item]) -> Iterator[Item]:
        """The rows of an unstarted `QuerySet.iterator()`, in constant memory and blocking no writer."""
        return rows

    def wake_dispatchers(self) -> None:
        """Takes effect at the commit."""

    def insert_if_missing(self, rows: models.QuerySet[Row], row: Row, *, harmless_field: str) -> None:
        """If the row exists, its `harmless_field` may be overwritten."""
        rows.bulk_create([row], ignore_conflicts=True)

    def insert_and_wake(self, table: str, fields: Fields, rows: list[Values]) -> None:
        """Insert rows that are mostly alike, converting what they share only once."""
        connection = self.connection
        shared = [field.get_db_prep_save(rows[0][name], connection) for name, field in fields.items()]
        varying = [(list(fields).index(name), name) for name in varying_columns(fields, rows)]
        values = []
        for row in rows:
            own = shared.copy()
            for position, name in varying:
                own[position] = fields[name].get_db_prep_save(row[name], connection)
            values.append(own)
        columns = ", ".join(map(connection.ops.quote_name, fields))
        placeholders = ", ".join(["%s"] * len(fields))
        with connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", values)


class Sender:
    """Sends a pipeline one statement at a time, and leaves the commit to Django."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._connection = backend.connection

    def send(self, writes: Writes, selects: list[Statement], then: Then) -> list[Rows | Exception]:
        if writes.updates or writes.inserts:
            with self._connection.cursor() as cursor:
                for sql, parameters, _pinned in self._statements(writes):
                    cursor.execute(sql, parameters)  # type: ignore[arg-type]
        return [self._answer(select) for select in selects]

    def _answer(self, select: Statement) -> Rows | Exception:
        try:
            if select.pinned:
                return self._backend.fetch(select.sql, select.parameters)
            return Backend.fetch(self._backend, select.sql, select.parameters)
        except UNREADABLE as error:
            return error

    def _statements(self, writes: Writes) -> Iterator[Statement]:
        quote = self._connection.ops.quote_name
        for model, rows in writes.updates.items():
            # By their text, because in Python {"a": 1} equals {"a": True}.
            for _text, group in groupby(rows, key=lambda key: repr(rows[key])):
                alike = list(group)
                changes = rows[alike[0]]
                assignments = ", ".join(f"{quote(name)} = %s" for name in changes)
                among, keys = self._backend.among_sql(alike)
                sql = f"UPDATE {model._meta.db_table} SET {assignments} WHERE id {among}"
                yield Statement(sql, [*self._prepared(model, changes), *keys])
        for model, new_rows in writes.inserts.items():
            first = new_rows[0]
            from_now = f"{self._backend.epoch_sql} + %s"
            row = ", ".join(from_now if type(value) is SecondsFromNow else "%s" for value in first.values())
            sql = f"INSERT INTO {model._meta.db_table} ({', '.join(map(quote, first))}) VALUES ({row})"
            yield from (Statement(sql, self._prepared(model, values)) for values in new_rows)

    def _prepared(self, model: type[models.Model], values: Values) -> list[object]:
        fields = fields_by_column(model)
        return [fields[name].get_db_prep_save(value, self._connection) for name, value in values.items()]


@cache
def fields_by_column(model: type[models.Model]) -> Fields:
    return {field.attname: field for field in model._meta.concrete_fields}


def varying_columns(fields: Fields, rows: list[Values]) -> list[str]:
    """The columns in which the rows may differ."""
    if len(rows) == 1:
        return []
    first = rows[0]
    plain = [name for name, field in fields.items() if not isinstance(field, models.JSONField)]
    # JSON is never compared, because in Python {"a": 1} equals {"a": True}.
    varying = {name for name in fields.keys() - plain if any(row[name] for row in rows)}
    alike = itemgetter(*plain)
    expected = alike(first)
    for row in rows:
        if alike(row) != expected:
            varying |= {name for name in plain if row[name] != first[name]}
            alike = itemgetter(*(name for name in plain if name not in varying))
            expected = alike(first)
    return sorted(varying)
