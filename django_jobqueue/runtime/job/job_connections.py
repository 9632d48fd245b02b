"""The job process's database connections: each job finds them sound, and leaves nothing on them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from django.db import connections as databases
from django.db import reset_queries
from django.db.backends.signals import connection_created

from ... import db
from .. import connections
from ..dispatcher import listener

_POSTGRESQL_IDLE = 0
_LONGEST_SQLITE_WAIT = 2**31 - 1


def set_up() -> None:
    connections.keep_open()
    connection_created.connect(_configure)


def before_job() -> None:
    for connection in databases.all(initialized_only=True):
        # The server may have restarted since the last job; this pings it before the first query.
        vars(connection).update(health_check_enabled=True, health_check_done=False)


def after_job() -> bool:
    """Says whether a transaction was left open."""
    left_open = False
    for connection in databases.all(initialized_only=True):
        try:
            left_open |= _in_transaction(connection)
        except connection.Database.Error:  # type: ignore[attr-defined]
            connection.errors_occurred = True
        if (
            left_open
            or connection.errors_occurred
            or connection.autocommit != connection.settings_dict["AUTOCOMMIT"]
        ):
            connections.discard(connection)
    reset_queries()
    return left_open


def _configure(connection: Any, **kwargs: Any) -> None:
    raw = connection.connection
    if connection.vendor == "sqlite" and connection.alias == db.alias():
        # A job waits for the write lock until its own timeout.
        raw.execute(f"PRAGMA busy_timeout = {_LONGEST_SQLITE_WAIT}")
    elif connection.vendor == "postgresql" and raw.autocommit:
        # Otherwise the server would carry on with a killed job's statement, and then commit it.
        with suppress(connection.Database.Error), raw.cursor() as cursor:
            if listener.is_direct(raw):
                cursor.execute("SET client_connection_check_interval = 500")


def _in_transaction(connection: Any) -> bool:
    if connection.in_atomic_block:
        return True
    if connection.connection is None:
        return False
    if connection.vendor == "sqlite":
        return bool(connection.connection.in_transaction)
    if connection.vendor == "postgresql":
        return (
            not connection.connection.closed
            and connection.connection.info.transaction_status != _POSTGRESQL_IDLE
        )
    # Asked only if the job used the connection, which the health check tells.
    if connection.vendor == "mysql" and connection.health_check_done and connection.mysql_is_mariadb:
        with connection.connection.cursor() as cursor:
            cursor.execute("SELECT @@in_transaction")
            return bool(cursor.fetchone()[0])
    return not connection.autocommit and connection.settings_dict["AUTOCOMMIT"]
