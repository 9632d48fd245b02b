"""Database connections in the queue's own processes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from django.db import Error, InterfaceError, InternalError, OperationalError, connections

from ..conf import setting
from ..models import database
from ..models.transitions import modify_event

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")

#: What a later try may cure: an outage, a deadlock, a lock, a failover to a read-only server.
PASSING = (OperationalError, InterfaceError, InternalError)

#: SQLite's waiters poll every 100 ms and have no queue, so the workers leave them this much of each second.
_SQLITE_COURTESY = 0.12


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


def detect_dead_server() -> dict[str, int]:
    return {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}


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


def transact(step: Callable[[], Result]) -> Result:
    """One of the queue's own transactions."""
    db = database.connection()
    if db.vendor == "sqlite" and (pause := _SQLITE_COURTESY - time.time() % 1) > 0:
        time.sleep(pause)

    def bounded_step() -> Result:
        if db.vendor == "postgresql":
            # A machine that dies or freezes right here must not keep its row locks.
            with db.cursor() as cursor:
                limit = int(max(setting("LEASE_SECONDS"), 30) * 1000)
                cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {limit}")
        return step()

    return modify_event.commit_despite_receivers(bounded_step)


def until_it_works(work: Callable[[], Result], what: str) -> Result:
    pause, warned = 0.01, False
    while True:
        try:
            return work()
        except PASSING as error:
            if not database.is_busy(error):
                discard(database.connection())
                if pause > 0.1 and not warned:
                    warned = True
                    logger.warning("Waiting for the database to %s: %s", what, error)
            time.sleep(pause)
            pause = min(pause * 2, 0.5)
