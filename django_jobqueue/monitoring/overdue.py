"""The entry that has waited longest, found by the head of each lane rather than by a scan."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from .. import clock, db
from ..lifecycle import lanes, prerequisites
from ..models import JobQueueEntry, JobQueueState


class Overdue(NamedTuple):
    id: UUID
    description: str
    due_at: datetime
    seconds: float


def oldest(state: JobQueueState) -> Overdue | None:
    """A wait for a prerequisite or a held category does not count, nor does a pause that is over."""
    now = clock.now()
    heads = db.rows(JobQueueEntry).filter(pk__in=_lane_heads(now), earliest_start__lte=clock.stored(now))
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
    """The first due entry of each category and priority."""
    connection = db.connection()
    hint = " FORCE INDEX (jobqueue_entry_lanes)" if connection.vendor == "mysql" else ""
    ready = f"FROM {lanes.ENTRIES} e{hint} WHERE e.status = 'ready'"
    below = f"SELECT e.priority {ready} AND e.priority < %s ORDER BY e.status DESC, e.priority DESC LIMIT 1"
    # PostgreSQL needs the lane's columns to see the index's order; with them, MariaDB sorts.
    lane = "" if connection.vendor == "mysql" else "e.status, e.priority, e.category_id, "

    def head(category: str) -> str:
        return f"""SELECT e.id {ready} AND e.priority = %s AND e.category_id {category}
            AND e.earliest_start <= %s AND (e.attempts > 0 OR {prerequisites.met_sql("e")})
            ORDER BY {lane}e.earliest_start, e.id LIMIT 1"""

    of_categories = f"SELECT ({head('= c.code')}) FROM django_jobqueue_jobqueuecategory c WHERE NOT c.on_hold"
    heads: list[Any] = []
    with connection.cursor() as cursor:
        # Not one recursive statement: MariaDB would read whole lanes, and PostgreSQL compile it each time.
        cursor.execute(below, [101])
        while level := cursor.fetchone():
            for sql in (of_categories, head("IS NULL")):
                cursor.execute(sql, [level[0], db.time_parameter(now)])
                heads += [key for (key,) in cursor.fetchall() if key is not None]
            cursor.execute(below, level)
    return heads
