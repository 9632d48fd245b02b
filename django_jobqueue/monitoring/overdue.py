"""The entry that has waited longest, found by the head of each lane rather than by a scan."""

from __future__ import annotations

from contextlib import ExitStack
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from .. import clock
from ..models import JobQueueEntry, JobQueueState, database, lanes, prerequisites


class Overdue(NamedTuple):
    id: UUID
    description: str
    due_at: datetime
    seconds: float


def oldest(state: JobQueueState) -> Overdue | None:
    """A wait for a prerequisite or a held category does not count, nor does a pause that is over."""
    now = clock.now()
    heads = database.rows(JobQueueEntry).filter(
        pk__in=_lane_heads(now), earliest_start__lte=clock.stored(now)
    )
    found = []
    for key, description, *times in heads.values_list(
        "pk", "description", "earliest_start", "category__released_at"
    ):
        since = max(
            clock.aware(moment) for moment in (*times, state.resumed_at) if isinstance(moment, datetime)
        )
        found.append(Overdue(key, description, since, round((now - since).total_seconds(), 3)))
    return min(found, key=lambda each: (each.due_at, each.id), default=None)


def _lane_heads(now: datetime) -> list[Any]:
    db = database.connection()
    entries = f"{lanes.ENTRIES} e" + (" FORCE INDEX (jobqueue_entry_lanes)" if db.vendor == "mysql" else "")

    def highest(condition: str) -> str:
        return f"""(SELECT e.priority FROM {entries} WHERE e.status = 'ready' {condition}
            ORDER BY e.status DESC, e.priority DESC LIMIT 1)"""

    def head(category: str) -> str:
        return f"""(SELECT e.id FROM {entries}
            WHERE e.status = 'ready' AND e.priority = levels.priority AND e.category_id {category}
            AND e.earliest_start <= %s AND (e.attempts > 0 OR {prerequisites.met_sql("e")})
            ORDER BY e.status, e.priority, e.category_id, e.earliest_start, e.id LIMIT 1)"""

    sql = f"""
        WITH RECURSIVE levels (priority) AS (
            SELECT {highest("")}
            UNION ALL
            SELECT {highest("AND e.priority < levels.priority")} FROM levels WHERE priority IS NOT NULL)
        SELECT {head("= c.code")} FROM levels CROSS JOIN django_jobqueue_jobqueuecategory c
        WHERE levels.priority IS NOT NULL AND NOT c.on_hold
        UNION ALL
        SELECT {head("IS NULL")} FROM levels WHERE levels.priority IS NOT NULL
    """
    with ExitStack() as stack, db.cursor() as cursor:
        if db.vendor == "postgresql":
            # It overestimates the recursion, and would spend a second compiling the statement.
            stack.enter_context(transaction.atomic(db.alias))
            cursor.execute("SET LOCAL jit = off")
        cursor.execute(sql, [database.time_parameter(now)] * 2)
        return [key for (key,) in cursor.fetchall() if key is not None]
