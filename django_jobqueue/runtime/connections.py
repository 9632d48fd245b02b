"""Database connections in the queue's own processes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from django.db import Error, InterfaceError, InternalError, OperationalError, connections

from .. import db
from ..conf import setting
from ..db import prepared
from ..lifecycle import receivers

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")

#: What a later try may cure: an outage, a deadlock, a lock, a failover to a read-only server.
TRANSIENT = (OperationalError, InterfaceError, InternalError)

#: Operational errors in name only: a packet too large, a value or character that the column cannot hold.
_LASTING_MYSQL_ERRORS = (1153, 1292, 1366, 4025)
_POSTGRESQL_LIMIT_EXCEEDED = "54"

#: SQLite's waiters poll every 100 ms and have no queue, so the workers leave them this much of each second.
_SQLITE_COURTESY = 0.12
#: A commit that waits for a reader keeps all new readers out, so it soon gives way and is tried again.
_SQLITE_COMMIT_MILLISECONDS = 500

#: The options that `bound_silence` added in this process or the one that it was forked from.
_silence_options: set[str] = set()


def is_transient(error: BaseException) -> bool:
    state = getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None) or ""
    return (
        isinstance(error, TRANSIENT)
        and not (error.args and error.args[0] in _LASTING_MYSQL_ERRORS)
        and not state.startswith(_POSTGRESQL_LIMIT_EXCEEDED)
    )


def close_all() -> None:
    for connection in connections.all(initialized_only=True):
        discard(connection)
        if connection.alias in getattr(connection, "_connection_pools", ()):
            connection.close_pool()  # type: ignore[attr-defined]


def discard(connection: Any) -> None:
    with suppress(Error):
        connection.close()


def keep_open() -> None:
    """In a process of ours: one lasting connection per database, which notices a dead server."""
    for connection in connections.all():
        options = connection.settings_dict["OPTIONS"]
        options.pop("pool", None)
        connection.settings_dict["CONN_MAX_AGE"] = None
        if connection.vendor == "postgresql" and connection.alias == db.alias():
            options.update(detect_dead_server() | options)
    while _silence_options:
        db.connection().settings_dict["OPTIONS"].pop(_silence_options.pop(), None)


@contextmanager
def kept_open() -> Iterator[None]:
    """`keep_open` for a process that has another life afterwards. It also ends a pool's threads."""
    before = {
        connection: {
            "OPTIONS": dict(connection.settings_dict["OPTIONS"]),
            "CONN_MAX_AGE": connection.settings_dict["CONN_MAX_AGE"],
        }
        for connection in connections.all()
    }
    close_all()
    keep_open()
    try:
        yield
    finally:
        close_all()
        _silence_options.clear()
        for connection, values in before.items():
            connection.settings_dict.update(values)


def detect_dead_server() -> dict[str, int]:
    keepalives = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    return {"connect_timeout": 10, "tcp_user_timeout": 25_000, **keepalives}


def bound_silence(seconds: int) -> None:
    """MySQL's client has no keepalives to tune, and no signal interrupts it. `keep_open` undoes this."""
    connection = db.connection()
    if connection.vendor == "mysql":
        options = connection.settings_dict["OPTIONS"]
        limits = {"connect_timeout": 10, "read_timeout": seconds, "write_timeout": seconds}
        _silence_options.update(limits.keys() - options.keys())
        options.update(limits | options)


@contextmanager
def lock_timeout(milliseconds: int = 50) -> Iterator[None]:
    """On SQLite, give up quickly on a lock: the caller has other things to watch."""
    connection = db.connection()
    if connection.vendor != "sqlite":
        yield
        return
    connection.ensure_connection()
    raw = connection.connection
    (usual,) = raw.execute("PRAGMA busy_timeout").fetchone()
    raw.execute(f"PRAGMA busy_timeout = {milliseconds}")
    try:
        yield
    finally:
        if connection.connection is raw:
            raw.execute(f"PRAGMA busy_timeout = {usual}")


def limit_idle_transaction() -> None:
    """A machine that dies or freezes inside this transaction must not keep its row locks."""
    connection, seconds = db.connection(), int(max(setting("LEASE_SECONDS"), 30))
    if len(connection.atomic_blocks) > 1:
        return
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000}")
    # MariaDB's limit lasts for the session, so it is only for connections that no project code shares.
    elif (
        _silence_options
        and connection.mysql_is_mariadb
        and vars(connection).get("_limited") is not connection.connection
    ):
        with connection.cursor() as cursor:
            cursor.execute(f"SET SESSION idle_transaction_timeout = {seconds}")
        connection._limited = connection.connection


def transact(step: Callable[[], Result]) -> Result:
    """One of the queue's own transactions."""

    def bounded_step() -> Result:
        limit_idle_transaction()
        return step()

    if db.connection().vendor != "sqlite":
        prepared.unpin(db.connection())
        return receivers.commit_despite_receivers(bounded_step)
    if (pause := _SQLITE_COURTESY - time.time() % 1) > 0:
        time.sleep(pause)
    while True:
        try:
            with lock_timeout(_SQLITE_COMMIT_MILLISECONDS):
                return receivers.commit_despite_receivers(step)
        except OperationalError as error:
            if not db.is_busy(error):
                raise
            time.sleep(_SQLITE_COMMIT_MILLISECONDS / 1000)


def retry_while_unavailable(work: Callable[[], Result], what: str) -> Result:
    pause, warned = 0.01, False
    while True:
        try:
            return work()
        except TRANSIENT as error:
            if not db.is_busy(error):
                discard(db.connection())
                if not is_transient(error):
                    raise
                if pause > 0.1 and not warned:
                    warned = True
                    logger.warning("Waiting for the database to %s: %s", what, error)
            time.sleep(pause)
            pause = min(pause * 2, 0.5)
