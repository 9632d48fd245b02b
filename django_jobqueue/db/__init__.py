"""The queue's database: which one it is, its clock, and how to write to it safely."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from django.apps import apps
from django.db import OperationalError, connections, models, router, transaction
from django.utils.dateparse import parse_datetime

from .. import clock

WAKE_CHANNEL = "django_jobqueue"

#: Seconds since 1970 by the server's clock, whatever the session's time zone.
EPOCH_SQL = {
    "postgresql": "date_part('epoch', clock_timestamp())",
    "mysql": "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6)",
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
}

Row = TypeVar("Row", bound=models.Model)


class DatabaseClock(models.Func):
    """Leases and heartbeats use this one clock, so that machines need not agree on the time."""

    output_field = models.FloatField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        return EPOCH_SQL[connection.vendor], ()


def alias() -> str:
    return router.db_for_write(apps.get_registered_model("django_jobqueue", "jobqueueentry"))


def connection() -> Any:
    return connections[alias()]


def rows(model: type[Row]) -> models.QuerySet[Row]:
    """The model's rows on the primary: a replica may be behind."""
    return model._base_manager.using(alias())


def locked_rows(model: type[Row], *, skip_locked: bool = False) -> models.QuerySet[Row]:
    # A plain FOR UPDATE would wait for any transaction that merely points a foreign key at the row.
    no_key = connection().features.has_select_for_no_key_update
    return rows(model).select_for_update(no_key=no_key, skip_locked=skip_locked)


def is_busy(error: BaseException) -> bool:
    """Whether this is SQLite's "database is locked"."""
    cause = error.__cause__ or error
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


@contextmanager
def write_transaction() -> Iterator[None]:
    """A transaction, or a savepoint in the caller's. On SQLite it waits for the write lock without limit."""
    current = connection()
    if current.vendor != "sqlite" or current.in_atomic_block:
        with transaction.atomic(current.alias):
            yield
        return
    block = transaction.atomic(current.alias)
    _begin_immediate(current, block)
    try:
        yield
    except BaseException as error:
        block.__exit__(type(error), error, error.__traceback__)
        raise
    block.__exit__(None, None, None)


def _begin_immediate(connection: Any, block: transaction.Atomic) -> None:
    connection.ensure_connection()
    mode, connection.transaction_mode = connection.transaction_mode, "IMMEDIATE"
    try:
        while True:
            try:
                return block.__enter__()
            except OperationalError as error:
                if not is_busy(error):
                    raise
                time.sleep(0.01)
    finally:
        connection.transaction_mode = mode


def wake_dispatchers() -> None:
    """Delivered at the commit. Other databases rely on polling."""
    current = connection()
    if current.vendor == "postgresql":
        with current.cursor() as cursor:
            cursor.execute(f"NOTIFY {WAKE_CHANNEL}")


def time_parameter(value: datetime) -> Any:
    return connection().ops.adapt_datetimefield_value(clock.stored(value))


def time_from_sql(value: datetime | str) -> datetime:
    """A time that raw SQL returned. One that cannot be read counts as long past, so its row is dealt with."""
    try:
        moment = value if isinstance(value, datetime) else parse_datetime(str(value))
        if moment and moment.tzinfo is None and (zone := connection().timezone):
            moment = moment.replace(tzinfo=zone)
        return clock.aware(moment) or datetime.fromtimestamp(0, UTC)
    except (ValueError, OverflowError):
        return datetime.fromtimestamp(0, UTC)
