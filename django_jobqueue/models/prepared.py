"""Running the statements that find and claim work: on PostgreSQL, prepared and with their plans pinned."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

#: A queue swings between empty and full faster than its statistics do, so the planner is left only
#: index scans in index order. Its JIT would spend most of a second on a statement that takes a millisecond.
_PINNED = {
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    "enable_seqscan": "off",
    "enable_sort": "off",
}
_PIN = "".join(f"SET LOCAL {name} = {value};" for name, value in _PINNED.items())
_UNPIN = "".join(f";SET LOCAL {name} TO DEFAULT" for name in _PINNED)


@dataclass
class _Session:
    raw: Any
    #: Behind a pooler such as PgBouncer, the next transaction may get another server session.
    is_own: bool
    calls: dict[str, str] = field(default_factory=dict)


def fetch(db: Any, sql: str, parameters: Sequence[Any], *, alone: bool = False) -> list[tuple[Any, ...]]:
    """Each `%s` must get its type from the SQL. `alone`: none of the project's queries share the transaction."""
    with db.cursor() as cursor:
        if db.vendor != "postgresql":
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())
        session = _session(db, cursor)
        if session.is_own:
            sql = session.calls.get(sql) or _prepare(session, cursor, sql, len(parameters))
        if db.features.uses_server_side_binding:
            sql, parameters = db.ops.compose_sql(sql, parameters), None  # type: ignore[assignment]
        several_results = hasattr(db.connection, "pgconn")
        unpin = _UNPIN if db.in_atomic_block and not alone else ""
        cursor.execute(_PIN + sql + (unpin if several_results else ""), parameters)
        for _ in _PINNED if several_results else ():
            cursor.cursor.nextset()
        rows = list(cursor.fetchall())
        if unpin and not several_results:
            # psycopg2 keeps only the last statement's rows.
            cursor.execute(unpin)
        return rows


def _session(db: Any, cursor: Any) -> _Session:
    session: _Session | None = getattr(db, "_jobqueue_session", None)
    if session is None or session.raw is not db.connection:
        # A pooler makes up the process ID that it greets a client with.
        cursor.execute("SELECT pg_backend_pid()")
        is_direct = cursor.fetchone()[0] == db.connection.info.backend_pid
        is_own = is_direct and not db.settings_dict["OPTIONS"].get("pool")
        session = db._jobqueue_session = _Session(db.connection, is_own)
    return session


def _prepare(session: _Session, cursor: Any, sql: str, parameters: int) -> str:
    name, numbers = f"django_jobqueue_{len(session.calls)}", count(1)
    cursor.execute(f"PREPARE {name} AS {re.sub('%s', lambda match: f'${next(numbers)}', sql)}")
    session.calls[sql] = f"EXECUTE {name}({', '.join(['%s'] * parameters)})"
    return session.calls[sql]
