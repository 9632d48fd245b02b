"""MySQL and MariaDB."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from django.db import Error, models

from . import stalls
from .base import READ_COMMITTED, Backend, Item, Row, Rows

if TYPE_CHECKING:
    from django.db.backends.mysql.base import DatabaseWrapper

#: A packet too large, and a value or character that the column cannot hold.
LASTING = (1153, 1292, 1366, 4025)
#: A write to a file failed, the disk is full, and a table is full.
FULL = (3, 1021, 1114)
#: MariaDB's, and MySQL's.
TIMEOUT = (1969, 3024)
_IN_TRANSACTION = 1568
_NAMED_LOCK_SECONDS = 30

#: The `OPTIONS` that `limit_silence` added, in this process or the one that it was forked from.
_added_options: set[str] = set()


def error_code(error: BaseException) -> object:
    return error.args[0] if error.args else None


class MySQL(Backend):
    connection: DatabaseWrapper

    epoch_sql = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6)"
    skip_locked_sql = "FOR UPDATE SKIP LOCKED"
    lock_sql = "FOR UPDATE"
    seeks_outer_ranges = False
    locks_duplicates = True

    def sorts_uuids_as_text(self) -> bool:
        return not self.connection.mysql_is_mariadb

    def orders_by_whole_index(self) -> bool:
        return not self.connection.mysql_is_mariadb

    def force_index_sql(self, name: str) -> str:
        return f"FORCE INDEX ({name})"

    def exact_text_sql(self, column: str) -> str:
        return f"CAST(CONVERT({column} USING utf8mb4) AS BINARY)"

    def has_other_isolation(self) -> bool:
        # Django sets READ COMMITTED, unless the option names another level or is `None`.
        level = self.connection.settings_dict["OPTIONS"].get("isolation_level", READ_COMMITTED)
        sql = "SHOW SESSION VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')"
        return (str(level).lower() if level else self._default_isolation(sql)) != READ_COMMITTED

    def dead_server_options(self) -> dict[str, int]:
        return {"connect_timeout": stalls.connect_seconds()}

    def limit_silence(self, seconds: float | None) -> None:
        super().limit_silence(seconds)
        options = self.connection.settings_dict["OPTIONS"]
        before = dict(options)
        while _added_options:
            options.pop(_added_options.pop(), None)
        if seconds is not None and math.isfinite(seconds):
            # The client has no keepalives to tune. These also cover what `stalls` cannot watch.
            wait = math.ceil(seconds)
            limits = self.dead_server_options() | {"read_timeout": wait, "write_timeout": wait}
            _added_options.update(limits.keys() - options.keys())
            options.update(limits | options)
        if options != before:
            self.connection.close()

    def watch_for_stalls(self) -> None:
        """It also ends the session that this one replaces, if the server still has it: it may hold locks."""
        if not _added_options:
            return
        token = vars(self.connection).setdefault("_jobqueue_token", uuid4().hex)
        name = f"jobqueue {token} {os.getpid()}"
        limit = self.connection.settings_dict["OPTIONS"].get("read_timeout") or math.inf
        with suppress(self.connection.Database.Error), self.connection.connection.cursor() as cursor:
            cursor.execute("SELECT IS_USED_LOCK(%s), GET_LOCK(%s, 0)", [name, name])
            abandoned, is_locked = cursor.fetchone()
            if not is_locked:
                # It may have ended by itself meanwhile.
                with suppress(self.connection.Database.Error):
                    cursor.execute("KILL %s", [abandoned])
                cursor.execute("SELECT GET_LOCK(%s, 2)", [name])
        stalls.watch_mysql(self.connection.connection, limit, name, self._connect_briefly)

    def _connect_briefly(self) -> Any:
        limits = dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), stalls.connect_seconds())
        return self.connection.Database.connect(**self.connection.get_connection_params() | limits)

    def fetch_within(self, seconds: float, sql: str, parameters: Sequence[object]) -> Rows:
        if self.connection.mysql_is_mariadb:
            return self.fetch(f"SET STATEMENT max_statement_time = {seconds} FOR {sql}", parameters)
        self.fetch("SET SESSION max_execution_time = %s", [round(seconds * 1000)])
        try:
            return self.fetch(sql, parameters)
        finally:
            with suppress(Error):
                self.fetch("SET SESSION max_execution_time = DEFAULT", [])

    @contextmanager
    def named_lock(self, name: str) -> Iterator[None]:
        connection = self.connection
        with connection.cursor() as cursor:
            # The unique column still decides, so a wait that times out goes on without the lock.
            cursor.execute("SELECT GET_LOCK(%s, %s)", [name, _NAMED_LOCK_SECONDS])
        try:
            yield
        finally:
            # On the driver's connection, because Django refuses every query in a broken transaction.
            if connection.connection is not None:
                with suppress(connection.Database.Error), connection.connection.cursor() as cursor:
                    cursor.execute("SELECT RELEASE_LOCK(%s)", [name])

    def read_uncommitted_once(self) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")

    def limit_idle_transaction(self, seconds: int) -> None:
        # MariaDB's limit lasts for the session. So it is only for the processes that run no job, which
        # are those that have called `limit_silence`.
        connection = self.connection
        is_limited = vars(connection).get("_jobqueue_limited") is connection.connection
        if _added_options and connection.mysql_is_mariadb and not is_limited:
            with connection.cursor() as cursor:
                cursor.execute(f"SET SESSION idle_transaction_timeout = {seconds}")
            vars(connection)["_jobqueue_limited"] = connection.connection

    def in_raw_transaction(self) -> bool:
        # Only MariaDB has @@in_transaction, but both refuse this statement inside a transaction.
        try:
            with self.connection.connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION READ WRITE")
        except self.connection.Database.Error as error:
            if error.args[0] != _IN_TRANSACTION:
                raise
            return True
        return super().in_raw_transaction()

    def stream(self, rows: Iterator[Item]) -> Iterator[Item]:
        # The driver fetches a whole result into memory, unless the query starts on a server-side cursor.
        self.connection.ensure_connection()
        raw = self.connection.connection
        usual = raw.cursorclass
        raw.cursorclass = import_module(f"{self.connection.Database.__name__}.cursors").SSCursor
        try:
            first = list(islice(rows, 1))
        finally:
            raw.cursorclass = usual
        yield from first
        yield from rows

    def insert_if_missing(self, rows: models.QuerySet[Row], row: Row, *, harmless_field: str) -> None:
        # A plain INSERT that loses the race takes a shared lock, and two losers would deadlock.
        rows.bulk_create([row], update_conflicts=True, update_fields=[harmless_field])
