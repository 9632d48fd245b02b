"""Database connections in the queue's own processes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from django.db import Error, InterfaceError, InternalError, OperationalError, connections

from ..conf import setting
from ..models import database, prepared
from ..models.transitions import modify_event

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")

#: What a later try may cure: an outage, a deadlock, a lock, a failover to a read-only server.
PASSING = (OperationalError, InterfaceError, InternalError)

#: Operational errors in name only: a packet too large, a value or character that the column cannot hold.
_LASTING_MYSQL_ERRORS = (1153, 1292, 1366, 4025)
_POSTGRESQL_LIMIT_EXCEEDED = "54"

#: SQLite's waiters poll every 100 ms and have no queue, so the workers leave them this much of each second.
_SQLITE_COURTESY = 0.12
#: A commit that waits for a reader keeps all new readers out, so it soon gives way and is tried again.
_SQLITE_COMMIT_MILLISECONDS = 500

#: The options that `bound_silence` added in this process or the one that it was forked from.
_silence_options: set[str] = set()


def is_passing(error: BaseException) -> bool:
    state = getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None) or ""
    return (
        isinstance(error, PASSING)
        and not (error.args and error.args[0] in _LASTING_MYSQL_ERRORS)
        and not state.startswith(_POSTGRESQL_LIMIT_EXCEEDED)
    )


def close_all() -> None:
    for db in connections.all(initialized_only=True):
        discard(db)
        if db.alias in getattr(db, "_connection_pools", ()):
            db.close_pool()  # type: ignore[attr-defined]


def discard(db: Any) -> None:
    with suppress(Error):
        db.close()


def keep_open() -> None:
    """In a process of ours: one lasting connection per database, which notices a dead server."""
    for db in connections.all():
        options = db.settings_dict["OPTIONS"]
        options.pop("pool", None)
        db.settings_dict["CONN_MAX_AGE"] = None
        if db.vendor == "postgresql" and db.alias == database.alias():
            options.update(detect_dead_server() | options)
    while _silence_options:
        database.connection().settings_dict["OPTIONS"].pop(_silence_options.pop(), None)


@contextmanager
def kept_open() -> Iterator[None]:
    """`keep_open` for a process that has another life afterwards. It also ends a pool's threads."""
    before = {
        db: {"OPTIONS": dict(db.settings_dict["OPTIONS"]), "CONN_MAX_AGE": db.settings_dict["CONN_MAX_AGE"]}
        for db in connections.all()
    }
    close_all()
    keep_open()
    try:
        yield
    finally:
        close_all()
        _silence_options.clear()
        for db, values in before.items():
            db.settings_dict.update(values)


def detect_dead_server() -> dict[str, int]:
    keepalives = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    return {"connect_timeout": 10, "tcp_user_timeout": 25_000, **keepalives}


def bound_silence(seconds: int) -> None:
    """MySQL's client has no keepalives to tune, and no signal interrupts it. `keep_open` undoes this."""
    db = database.connection()
    if db.vendor == "mysql":
        options = db.settings_dict["OPTIONS"]
        limits = {"connect_timeout": 10, "read_timeout": seconds, "write_timeout": seconds}
        _silence_options.update(limits.keys() - options.keys())
        options.update(limits | options)


@contextmanager
def impatient(milliseconds: int = 50) -> Iterator[None]:
    """On SQLite, give up quickly on a lock: the caller has other things to watch."""
    db = database.connection()
    if db.vendor != "sqlite":
        yield
        return
    db.ensure_connection()
    raw = db.connection
    (usual,) = raw.execute("PRAGMA busy_timeout").fetchone()
    raw.execute(f"PRAGMA busy_timeout = {milliseconds}")
    try:
        yield
    finally:
        if db.connection is raw:
            raw.execute(f"PRAGMA busy_timeout = {usual}")


def limit_idle_transaction() -> None:
    """A machine that dies or freezes inside this transaction must not keep its row locks."""
    db, seconds = database.connection(), int(max(setting("LEASE_SECONDS"), 30))
    if len(db.atomic_blocks) > 1:
        return
    if db.vendor == "postgresql":
        with db.cursor() as cursor:
            cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000}")
    # MariaDB's limit lasts for the session, so it is only for connections that no project code shares.
    elif _silence_options and db.mysql_is_mariadb and vars(db).get("_limited") is not db.connection:
        with db.cursor() as cursor:
            cursor.execute(f"SET SESSION idle_transaction_timeout = {seconds}")
        db._limited = db.connection


def transact(step: Callable[[], Result]) -> Result:
    """One of the queue's own transactions."""

    def bounded_step() -> Result:
        limit_idle_transaction()
        return step()

    if database.connection().vendor != "sqlite":
        prepared.unpin(database.connection())
        return modify_event.commit_despite_receivers(bounded_step)
    if (pause := _SQLITE_COURTESY - time.time() % 1) > 0:
        time.sleep(pause)
    while True:
        try:
            with impatient(_SQLITE_COMMIT_MILLISECONDS):
                return modify_event.commit_despite_receivers(step)
        except OperationalError as error:
            if not database.is_busy(error):
                raise
            time.sleep(_SQLITE_COMMIT_MILLISECONDS / 1000)


def until_it_works(work: Callable[[], Result], what: str) -> Result:
    pause, warned = 0.01, False
    while True:
        try:
            return work()
        except PASSING as error:
            if not database.is_busy(error):
                discard(database.connection())
                if not is_passing(error):
                    raise
                if pause > 0.1 and not warned:
                    warned = True
                    logger.warning("Waiting for the database to %s: %s", what, error)
            time.sleep(pause)
            pause = min(pause * 2, 0.5)
