"""Telling a stalled connection from a slow statement, by asking the server on a new one.

All of psycopg 3's waiting goes through a connection's `wait`, which wakes ten times a second. mysqlclient can
send a statement and read its answer in two steps. psycopg2 and PyMySQL can do neither, and are not watched.
"""

import math
import os
import select
import socket
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from typing import Any, NoReturn

from .. import trouble
from ..conf import setting
from . import poolers

Steps = Generator[Any, Any, Any]

_ACTIVE = 1
#: MySQL's error for a connection that was lost during a query.
_SERVER_LOST = 2013

#: After a failover, a younger session on the new server may have the same process ID.
_OWN_SESSION = """FROM pg_stat_activity
    WHERE pid = %s AND usename = session_user AND datname = current_database()
    AND backend_start < now() - %s * interval '1 s'"""
_IS_IDLE = """COALESCE(wait_event_type = 'Client', FALSE)
    AND state_change NOT BETWEEN now() - interval '0.5 s' AND now() + interval '0.5 s'"""
_WAITS_FOR_US = f"SELECT {_IS_IDLE} {_OWN_SESSION}"
#: A busy session with that ID may yet be ours, since the server's clock can be set back.
_IS_GONE = f"""SELECT NOT pg_is_in_recovery() AND NOT EXISTS (
    SELECT 1 FROM pg_stat_activity WHERE pid = %s AND pid <> pg_backend_pid() AND ({_IS_IDLE}) IS NOT TRUE
)"""
_END = f"SELECT pg_terminate_backend(pid) {_OWN_SESSION}"
_MYSQL_WAITS_FOR_US = """SELECT ID FROM information_schema.PROCESSLIST
    WHERE ID = IS_USED_LOCK(%s) AND COMMAND = 'Sleep'"""


def connect_seconds() -> int:
    """How long a new connection may take. It may be the one that stalls, so this follows the lease."""
    return int(min(max(setting("LEASE_SECONDS") / 2, 3), 10))


def _check_interval(limit: float) -> float:
    """Short enough for a worker to renew its lease on a new connection. A job's statement is in no hurry."""
    lease = float(setting("LEASE_SECONDS"))
    return max(lease / 2, 2) if math.isinf(limit) else min(lease / 4, 15)


def watch(raw: Any, limit: float | None, connect: Callable[[], Any]) -> None:
    """For a connection to PostgreSQL. `limit` is `Backend.silence_limit`."""
    if not hasattr(raw, "pgconn"):
        return
    if limit is None:
        vars(raw).pop("wait", None)
        return
    every = _check_interval(limit)
    vars(raw).setdefault("_jobqueue_open_at", time.monotonic())
    _on_silence(raw, every, partial(_check_for_stall, raw, connect, limit, every))


def _on_silence(raw: Any, every: float, then: Callable[[float], None]) -> None:
    def timed(steps: Steps) -> Steps:
        since = next_call = 0.0
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    since = 0
                elif not since:
                    since = time.monotonic()
                    next_call = since + every
                # Without a statement, it waits for a notification.
                elif time.monotonic() >= next_call and raw.pgconn.transaction_status == _ACTIVE:
                    then(time.monotonic() - since)
                    next_call = time.monotonic() + every
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    raw.wait = lambda steps, *args, **kwargs: type(raw).wait(raw, timed(steps), *args, **kwargs)


def _check_for_stall(raw: Any, connect: Callable[[], Any], limit: float, every: float, silent: float) -> None:
    # Unknown behind a pooler, and if the server takes no new connection.
    is_stalled = None
    with suppress(raw.Error), closing(connect()) as second:
        _on_silence(second, connect_seconds() / 2, partial(_give_up, second))
        session = [raw.info.backend_pid, time.monotonic() - raw._jobqueue_open_at - 1]
        if found := second.execute(_WAITS_FOR_US, session).fetchone():
            if is_stalled := found[0] and not _has_answer(raw):
                # The server would keep its locks, and count it among its connections.
                second.execute(_END, session)
        elif _is_gone(raw, second):
            is_stalled = not _has_answer(raw)
    if is_stalled or (is_stalled is None and silent >= limit and not _has_answer(raw)):
        _give_up(raw, silent)
    if not math.isinf(limit):
        _report(silent, every)


def _is_gone(raw: Any, second: Any) -> bool:
    """Only the primary itself can say so, and only of a direct connection: a pooler's IDs are made up."""
    if poolers.is_known_pooled(raw) or poolers.is_pooled(second):
        return False
    return bool(second.execute(_IS_GONE, [raw.info.backend_pid]).fetchone()[0])


def _give_up(raw: Any, silent: float) -> NoReturn:
    raw.pgconn.finish()
    raise raw.OperationalError(_stalled(silent))


def watch_mysql(raw: Any, limit: float, lock: str, connect: Callable[[], Any]) -> None:
    """`lock` is a named lock that only this session holds. No statement is awaited longer than `limit`."""
    if not (hasattr(raw, "send_query") and hasattr(raw, "fileno")):
        return
    every = _check_interval(limit)

    def query(sql: str | bytes | bytearray) -> None:
        raw.send_query(bytes(sql) if isinstance(sql, bytearray) else sql)
        sent_at = time.monotonic()
        try:
            while not _has_answer(raw, min(every, sent_at + limit - time.monotonic())):
                silent = time.monotonic() - sent_at
                if silent >= limit or _end_if_stalled(raw, lock, connect):
                    raise raw.OperationalError(_SERVER_LOST, _stalled(silent))
                _report(silent, every)
        except BaseException:
            # Also after an interruption: the next statement would get this one's answer.
            with suppress(OSError), socket.socket(fileno=os.dup(raw.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)
            raise
        raw.read_query_result()

    def autocommit(on: bool) -> None:
        if raw.get_autocommit() != bool(on):
            query(f"SET autocommit = {on:d}")

    raw.query = query
    # The driver's own methods send the same statements, and wait in C.
    raw.autocommit = autocommit
    raw.commit = partial(query, "COMMIT")
    raw.rollback = partial(query, "ROLLBACK")


def _end_if_stalled(raw: Any, lock: str, connect: Callable[[], Any]) -> bool:
    is_stalled = False
    with suppress(raw.Error), closing(connect()) as second, second.cursor() as cursor:
        cursor.execute(_MYSQL_WAITS_FOR_US, [lock])
        # The answer may have been sent a moment ago.
        if (session := cursor.fetchone()) and not _has_answer(raw, 0.25):
            is_stalled = True
            cursor.execute("KILL %s", session)
    return is_stalled


def _has_answer(raw: Any, seconds: float = 0.1) -> bool:
    poller = select.poll()
    poller.register(raw.fileno(), select.POLLIN)
    return bool(poller.poll(max(seconds, 0) * 1000))


def _report(silent: float, every: float) -> None:
    message = f"The database has not answered a statement for {silent:.0f} s."
    trouble.report(trouble.DATABASE, message, next_try_in=every)


def _stalled(silent: float) -> str:
    return f"The connection has stalled: the server has not answered for {silent:.0f} s."
