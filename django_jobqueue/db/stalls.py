"""Telling a stalled connection to PostgreSQL from a slow statement, by asking the server on a new one.

All of psycopg 3's waiting goes through a connection's `wait`, which wakes ten times a second. psycopg2 has
no such method, and is not watched.
"""

import math
import select
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from typing import Any, NoReturn

from .. import trouble
from ..conf import setting

Steps = Generator[Any, Any, Any]

_ACTIVE = 1
_ASKING_SECONDS = 5

#: After a failover, a younger session on the new server may have the same process ID.
_OWN_SESSION = """FROM pg_stat_activity
    WHERE pid = %s AND usename = session_user AND datname = current_database()
    AND backend_start < now() - %s * interval '1 s'"""
_WAITS_FOR_US = f"""SELECT COALESCE(wait_event_type = 'Client', FALSE)
    AND state_change NOT BETWEEN now() - interval '0.5 s' AND now() + interval '0.5 s' {_OWN_SESSION}"""
_END = f"SELECT pg_terminate_backend(pid) {_OWN_SESSION}"


def watch(raw: Any, limit: float | None, connect: Callable[[], Any]) -> None:
    """`limit` is `Backend.silence_limit`."""
    if not hasattr(raw, "pgconn"):
        return
    if limit is None:
        vars(raw).pop("wait", None)
        return
    # Soon enough for a worker to renew its lease on a new connection. A job's statement is in no hurry.
    lease = setting("LEASE_SECONDS")
    every = max(lease / 2, 2) if math.isinf(limit) else min(lease / 4, 15)
    vars(raw).setdefault("_jobqueue_open_at", time.monotonic())
    _on_silence(raw, every, partial(_look_into, raw, connect, limit, every))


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


def _look_into(raw: Any, connect: Callable[[], Any], limit: float, every: float, silent: float) -> None:
    # Unknown behind a pooler, whose process IDs are made up, and if the server takes no new connection.
    is_stalled = None
    with suppress(raw.Error), closing(connect()) as second:
        _on_silence(second, _ASKING_SECONDS, partial(_give_up, second))
        session = [raw.info.backend_pid, time.monotonic() - raw._jobqueue_open_at - 1]
        if found := second.execute(_WAITS_FOR_US, session).fetchone():
            is_stalled = found[0] and not _has_answer(raw)
        if is_stalled:
            # The server would keep its locks, and count it among its connections.
            second.execute(_END, session)
    if is_stalled or (is_stalled is None and silent >= limit and not _has_answer(raw)):
        _give_up(raw, silent)
    if not math.isinf(limit):
        message = f"The database has not answered a statement for {silent:.0f} s."
        trouble.report(trouble.DATABASE, message, next_try_in=every)


def _has_answer(raw: Any) -> bool:
    poller = select.poll()
    poller.register(raw.fileno(), select.POLLIN)
    return bool(poller.poll(100))


def _give_up(raw: Any, silent: float) -> NoReturn:
    raw.pgconn.finish()
    raise raw.OperationalError(f"The connection has stalled: the server has not answered for {silent:.0f} s.")
