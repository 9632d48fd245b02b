"""MySQL and MariaDB."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING

from django.db import models

from .base import READ_COMMITTED, Backend, Item, Row

if TYPE_CHECKING:
    from django.db.backends.mysql.base import DatabaseWrapper

#: A packet too large, and a value or character that the column cannot hold.
_LASTING_ERRORS = (1153, 1292, 1366, 4025)
_IN_TRANSACTION = 1568
_NAMED_LOCK_SECONDS = 30

#: The `OPTIONS` that `limit_silence` added, in this process or the one that it was forked from.
_added_options: set[str] = set()


def is_lasting(error: BaseException) -> bool:
    """Whether this is an `OperationalError` that no later try can cure."""
    return bool(error.args) and error.args[0] in _LASTING_ERRORS


class MySQL(Backend):
    connection: DatabaseWrapper

    epoch_sql = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6)"
    skip_locked_sql = "FOR UPDATE SKIP LOCKED"
    seeks_outer_ranges = False

    def deep_json_type(self) -> str | None:
        # MariaDB's JSON type is this text type with a check, which refuses more than 32 levels.
        return "longtext" if self.connection.mysql_is_mariadb else None

    def sorts_uuids_as_text(self) -> bool:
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

    def limit_silence(self, seconds: int) -> None:
        # The client has no keepalives to tune, and no signal interrupts it.
        options = self.connection.settings_dict["OPTIONS"]
        limits = {"connect_timeout": 10, "read_timeout": seconds, "write_timeout": seconds}
        _added_options.update(limits.keys() - options.keys())
        options.update(limits | options)

    def unlimit_silence(self) -> None:
        while _added_options:
            self.connection.settings_dict["OPTIONS"].pop(_added_options.pop(), None)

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
