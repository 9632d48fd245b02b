"""The job process's database connections: each job finds them sound, and leaves nothing on them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from django.db import connections as databases
from django.db import reset_queries
from django.db.backends.signals import connection_created

from ..models import database
from . import connections, wakeups

_POSTGRESQL_IDLE = 0
_LONGEST_SQLITE_WAIT = 2**31 - 1


def set_up() -> None:
    connections.keep_open()
    connection_created.connect(_configure)


def before_job() -> None:
    for db in databases.all(initialized_only=True):
        # The server may have restarted since the last job; this pings it before the first query.
        vars(db).update(health_check_enabled=True, health_check_done=False)


def after_job() -> bool:
    """Says whether a transaction was left open."""
    left_open = False
    for db in databases.all(initialized_only=True):
        try:
            left_open |= _in_transaction(db)
        except db.Database.Error:  # type: ignore[attr-defined]
            db.errors_occurred = True
        if left_open or db.errors_occurred or db.autocommit != db.settings_dict["AUTOCOMMIT"]:
            connections.discard(db)
    reset_queries()
    return left_open


def _configure(connection: Any, **kwargs: Any) -> None:
    raw = connection.connection
    if connection.vendor == "sqlite" and connection.alias == database.alias():
        # A job waits for the write lock until its own timeout.
        raw.execute(f"PRAGMA busy_timeout = {_LONGEST_SQLITE_WAIT}")
    elif connection.vendor == "postgresql" and raw.autocommit:
        # Otherwise the server would carry on with a killed job's statement, and then commit it.
        with suppress(connection.Database.Error), raw.cursor() as cursor:
            if wakeups.is_direct(raw):
                cursor.execute("SET client_connection_check_interval = 500")


def _in_transaction(db: Any) -> bool:
    if db.in_atomic_block:
        return True
    if db.connection is None:
        return False
    if db.vendor == "sqlite":
        return bool(db.connection.in_transaction)
    if db.vendor == "postgresql":
        return not db.connection.closed and db.connection.info.transaction_status != _POSTGRESQL_IDLE
    # Asked only if the job used the connection, which the health check tells.
    if db.vendor == "mysql" and db.health_check_done and db.mysql_is_mariadb:
        with db.connection.cursor() as cursor:
            cursor.execute("SELECT @@in_transaction")
            return bool(cursor.fetchone()[0])
    return not db.autocommit and db.settings_dict["AUTOCOMMIT"]
