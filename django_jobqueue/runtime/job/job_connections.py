"""The job process's database connections: each job finds them sound, and leaves nothing on them."""

from __future__ import annotations

from django.db import connections as databases
from django.db import reset_queries
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from ... import db
from ...db import transactions
from .. import connections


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
            transactions.disconnect(connection)
    reset_queries()
    return left_open


def _configure(connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    db.backend(connection).configure_for_jobs(holds_queue=connection.alias == db.alias())


def _in_transaction(connection: BaseDatabaseWrapper) -> bool:
    if connection.in_atomic_block:
        return True
    return connection.connection is not None and db.backend(connection).in_raw_transaction()
