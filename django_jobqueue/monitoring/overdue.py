"""The entry that has waited longest, found by the head of each lane rather than by a scan."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from .. import clock
from ..models import JobQueueEntry, database, lanes, prerequisites


class Overdue(NamedTuple):
    id: UUID
    description: str
    due_at: datetime
    seconds: float


def oldest() -> Overdue | None:
    """Entries in a held category, or that wait for a prerequisite, are not overdue."""
    db, now = database.connection(), clock.now()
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
    with db.cursor() as cursor:
        cursor.execute(sql, [database.time_parameter(now)] * 2)
        heads = [key for (key,) in cursor.fetchall() if key is not None]
    due = database.rows(JobQueueEntry).filter(pk__in=heads, earliest_start__lte=clock.stored(now))
    found = due.order_by("earliest_start").values_list("pk", "description", "earliest_start").first()
    if found is None or found[2] is None:
        return None
    return Overdue(found[0], found[1], found[2], round((now - clock.aware(found[2])).total_seconds(), 3))
