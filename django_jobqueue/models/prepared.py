"""Prepared statements on PostgreSQL, where planning would cost more than running."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

#: A plan made for a small table must not outlive the table's growth.
_REPLAN_EVERY = 500


@dataclass
class _Session:
    raw: Any
    #: Behind a pooler such as PgBouncer, the next transaction may get another server session.
    is_own: bool
    calls: dict[str, str] = field(default_factory=dict)
    uses: int = 0


def _session(db: Any, cursor: Any) -> _Session:
    session: _Session | None = getattr(db, "_jobqueue_session", None)
    if session is None or session.raw is not db.connection:
        # A pooler makes up the process ID that it greets a client with.
        cursor.execute("SELECT pg_backend_pid()")
        is_own = cursor.fetchone()[0] == db.connection.info.backend_pid
        is_own &= not db.settings_dict["OPTIONS"].keys() & {"pool", "server_side_binding"}
        if is_own and db.in_atomic_block:
            # A rollback would undo the setting below.
            return _Session(db.connection, is_own=False)
        if is_own:
            cursor.execute("SET plan_cache_mode = force_generic_plan")
        session = db._jobqueue_session = _Session(db.connection, is_own)
    return session


def fetch(db: Any, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Run the statement, prepared where that is safe. Each `%s` must get its type from the SQL."""
    with db.cursor() as cursor:
        if db.vendor == "postgresql" and (session := _session(db, cursor)).is_own:
            sql = session.calls.get(sql) or _prepare(session, cursor, sql, len(parameters))
            session.uses += 1
            if session.uses % _REPLAN_EVERY == 0:
                cursor.execute("DISCARD PLANS")
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def _prepare(session: _Session, cursor: Any, sql: str, parameters: int) -> str:
    name, numbers = f"django_jobqueue_{len(session.calls)}", count(1)
    cursor.execute(f"PREPARE {name} AS {re.sub('%s', lambda match: f'${next(numbers)}', sql)}")
    session.calls[sql] = f"EXECUTE {name}({', '.join(['%s'] * parameters)})"
    return session.calls[sql]
