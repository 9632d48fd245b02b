"""SQLite. This module does not import `sqlite3`, which some builds of Python lack."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any

from django.db import OperationalError, transaction

from .base import Backend, Item, Rows

if TYPE_CHECKING:
    from sqlite3 import Cursor

    from django.db.backends.sqlite3 import base

    class DatabaseWrapper(base.DatabaseWrapper):
        transaction_mode: str | None  # missing from the stubs


_BUSY = 5
INTERRUPTED = 9
FULL = 13
_WAIT_MILLISECONDS = 60_000
_LONGEST_WAIT_MILLISECONDS = 2**31 - 1
#: Waiting writers poll every 100 ms and form no queue, so a pause of this length lets one of them in.
PAUSE_SECONDS = 0.12

_CHECK_MILLISECONDS = 500

_ROWS_AT_ONCE = 500
_BYTES_IN_MEMORY = 1 << 20


def error_code(error: BaseException) -> int:
    return getattr(error.__cause__ or error, "sqlite_errorcode", 0) & 0xFF


def is_busy(error: BaseException) -> bool:
    """Whether this is "database is locked"."""
    return error_code(error) == _BUSY


class SQLite(Backend):
    connection: DatabaseWrapper

    epoch_sql = "((julianday('now') - 2440587.5) * 86400.0)"
    has_one_writer = True
    sorts_all_matches = True

    def configure_for_queue(self) -> None:
        """Defaults under which a site and its workers can write to one file."""
        options = self.connection.settings_dict["OPTIONS"]
        if "transaction_mode" not in options:
            # A deferred transaction that reads and then writes fails at once if a worker wrote in between.
            self.connection.transaction_mode = "IMMEDIATE"
        if "timeout" not in options:
            self._wait_for_locks(_WAIT_MILLISECONDS)
        if not self.is_in_memory():
            _read_iterators_ahead(self.connection)

    def configure_for_jobs(self, *, holds_queue: bool) -> None:
        if holds_queue:
            # A job waits for the write lock until its own timeout.
            self._wait_for_locks(_LONGEST_WAIT_MILLISECONDS)

    def _wait_for_locks(self, milliseconds: int) -> None:
        self.connection.connection.execute(f"PRAGMA busy_timeout = {milliseconds}")

    def is_in_memory(self) -> bool:
        return bool(self.connection.is_in_memory_db())

    def file_beside(self, suffix: str) -> Path | None:
        if self.is_in_memory():
            return None
        name = str(self.connection.settings_dict["NAME"])
        if name.startswith("file:"):
            name = name.removeprefix("file:").partition("?")[0]
        return Path(name + suffix)

    @contextmanager
    def write_transaction(self) -> Iterator[None]:
        """Takes the write lock at the start, whatever `transaction_mode` says, and waits without limit."""
        connection = self.connection
        with ExitStack() as stack:
            if connection.in_atomic_block:
                stack.enter_context(transaction.atomic(connection.alias))
            else:
                self._begin_immediate(stack)
            yield

    def _begin_immediate(self, stack: ExitStack, *, wait: bool = True) -> None:
        connection = self.connection
        connection.ensure_connection()
        usual_mode = connection.transaction_mode
        connection.transaction_mode = "IMMEDIATE"
        try:
            while True:
                try:
                    return stack.enter_context(transaction.atomic(connection.alias))
                except OperationalError as error:
                    if not (wait and is_busy(error)):
                        raise
                    time.sleep(0.01)
        finally:
            connection.transaction_mode = usual_mode

    @contextmanager
    def lock_timeout(self, milliseconds: int = 50) -> Iterator[None]:
        self.connection.ensure_connection()
        raw = self.connection.connection
        (usual,) = raw.execute("PRAGMA busy_timeout").fetchone()
        self._wait_for_locks(milliseconds)
        try:
            yield
        finally:
            if self.connection.connection is raw:
                self._wait_for_locks(usual)

    def give_way_to_writers(self) -> None:
        # All workers pause at the start of each second, so that they pause together.
        if (pause := PAUSE_SECONDS - time.time() % 1) > 0:
            time.sleep(pause)

    @contextmanager
    def write_transaction_or_busy(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._begin_immediate(stack, wait=False)
            yield

    def holds_write_lock(self) -> bool:
        connection = self.connection
        return connection.in_atomic_block and connection.transaction_mode in ("IMMEDIATE", "EXCLUSIVE")

    def check_deferred_constraints(self) -> None:
        # Only a commit checks them. One that fails keeps the transaction open.
        with self.connection.wrap_database_errors:
            self.connection.connection.commit()

    def in_raw_transaction(self) -> bool:
        return bool(self.connection.connection.in_transaction)

    def fetch_within(self, seconds: float, sql: str, parameters: Sequence[object]) -> Rows:
        self.connection.ensure_connection()
        raw = self.connection.connection
        deadline = time.monotonic() + seconds
        raw.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        try:
            return self.fetch(sql, parameters)
        finally:
            raw.set_progress_handler(None, 0)

    def stream(self, rows: Iterator[Item]) -> Iterator[Item]:
        return _spooled(rows)


class WatchedWaits:
    """An execute wrapper. While a statement waits for a lock, it calls `check`, which may raise.

    `check` is told for how many seconds no statement has got through. Its own statements do not wait.
    """

    def __init__(self, check: Callable[[float], None]) -> None:
        self._check = check
        self._busy_since: float | None = None
        self._is_checking = False

    def __call__(self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
        backend = SQLite(context["connection"])
        # Only a statement that begins its own transaction can be tried again.
        if many or self._is_checking or backend.in_raw_transaction():
            return execute(sql, params, many, context)
        (usual,) = backend.connection.connection.execute("PRAGMA busy_timeout").fetchone()
        began = time.monotonic()
        with backend.lock_timeout(min(usual, _CHECK_MILLISECONDS)):
            while True:
                try:
                    result = execute(sql, params, many, context)
                except OperationalError as error:
                    if not is_busy(error):
                        raise
                    self._note_wait(began)
                    if time.monotonic() - began >= usual / 1000:
                        raise
                else:
                    self._busy_since = None
                    return result

    def _note_wait(self, began: float) -> None:
        self._busy_since = self._busy_since or began
        self._is_checking = True
        try:
            self._check(time.monotonic() - self._busy_since)
        finally:
            self._is_checking = False


def _spooled(rows: Iterator[Item]) -> Iterator[Item]:
    """Reads all rows now, into a temporary file if they are many, and hands them out later."""

    def portions() -> Iterator[list[Item]]:
        with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
            count = 0
            while portion := list(islice(rows, _ROWS_AT_ONCE)):
                pickle.dump(portion, file)
                count += 1
            file.seek(0)
            yield []
            for _ in range(count):
                yield pickle.load(file)

    spool = portions()
    next(spool)  # does the reading
    return chain.from_iterable(spool)


def _read_iterators_ahead(connection: DatabaseWrapper) -> None:
    """Give `QuerySet.iterator()` a `_ReadAheadCursor`, on this connection object alone."""
    own = vars(connection)
    if own.get("_jobqueue_reads_ahead"):
        return
    usual_create = connection.create_cursor
    usual_chunked = connection.chunked_cursor
    # An iterator may be the very query that is connecting, and is then already inside `chunked_cursor`.
    # So until a first result has been fetched, any cursor may be an iterator's.
    is_new = True
    is_chunked = False

    def note_fetch() -> None:
        nonlocal is_new
        is_new = False

    def create_cursor(name: str | None = None) -> Any:
        cursor = usual_create(name)
        return _ReadAheadCursor(cursor, connection, note_fetch) if is_new or is_chunked else cursor

    def chunked_cursor() -> Any:
        nonlocal is_chunked
        is_chunked = True
        try:
            return usual_chunked()
        finally:
            is_chunked = False

    own.update(_jobqueue_reads_ahead=True, create_cursor=create_cursor, chunked_cursor=chunked_cursor)


class _ReadAheadCursor:
    """Ends its query early by spooling the rows that are left, where an open query would do harm.

    With a rollback journal that is at once, because nobody can commit while a query is open. With WAL it is
    only before this connection's next statement: under the query's old snapshot, a write would fail.
    """

    def __init__(self, cursor: Cursor, connection: DatabaseWrapper, on_fetch: Callable[[], None]) -> None:
        self._cursor = cursor
        self._connection = connection
        self._on_fetch = on_fetch
        self._rows: Iterator[Any] = cursor
        self._has_fetched = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def execute(self, *arguments: Any) -> Cursor:
        self._forget_result()
        return self._cursor.execute(*arguments)

    def fetchmany(self, size: int = 1) -> list[Any]:
        if not self._has_fetched:
            self._has_fetched = True
            self._on_fetch()
            if self._cursor.connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                # In front, because `execute_wrapper()` takes its own wrappers off the end.
                self._connection.execute_wrappers.insert(0, self._before_statement)
            else:
                self._rows = _spooled(self._cursor)
        return list(islice(self._rows, size))

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        self._forget_result()
        self._cursor.close()

    def _before_statement(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self._stop_watching()
        if self._cursor.connection is self._connection.connection:
            self._rows = _spooled(self._cursor)
        return execute(*arguments)

    def _stop_watching(self) -> None:
        with suppress(ValueError):
            self._connection.execute_wrappers.remove(self._before_statement)

    def _forget_result(self) -> None:
        self._stop_watching()
        self._rows = self._cursor
        self._has_fetched = False
