"""Finding the next entry to start, however many others wait.

Ready entries form one lane per category and priority. Only the head of each lane is looked at, and the
lanes of a full or held category not at all.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

from .. import db, processes, registry
from ..conf import setting
from ..db.postgresql import text_array
from ..models.runner import is_served
from . import prerequisites

ENTRIES = "django_jobqueue_jobqueueentry"
LOG = "django_jobqueue_jobqueuelogentry"
CATEGORIES = "django_jobqueue_jobqueuecategory"
PREREQUISITES = "django_jobqueue_jobqueueentry_run_after"
STATE = "django_jobqueue_jobqueuestate"

#: How far ahead the dispatcher looks. It also keeps times that Python cannot hold out of the results.
HORIZON = timedelta(days=1)


def known_objects() -> dict[str, list[str]]:
    known: dict[str, list[str]] = {}
    for obj in registry.all_objects():
        known.setdefault(obj.type, []).append(obj.id)
    return known


@dataclass(frozen=True, kw_only=True)
class Claimant:
    """Who asks for work, and which work it takes."""

    runner_id: UUID | None = None
    categories: tuple[str, ...] = ()
    excluded_categories: tuple[str, ...] = ()
    objects: dict[str, list[str]] = field(default_factory=known_objects)
    host: str = field(default_factory=processes.host)
    holder: str = field(default_factory=processes.identity)

    @cached_property
    def objects_as_array(self) -> str:
        """One parameter, however many objects there are."""
        names = (f"{kind}:{object_id}" for kind, ids in self.objects.items() for object_id in ids)
        return text_array(names)

    def serves(self, category: str | None) -> bool:
        return is_served(category, self.categories, self.excluded_categories)


class Lane(NamedTuple):
    priority: int
    category: str | None
    #: The category's limit.
    limit: int | None
    #: The earliest start of its first entry.
    head: datetime
    #: Of all Ready entries, due or not, when the lane was seen.
    highest_priority: int


def may_run_sql() -> tuple[str, list[object]]:
    """SQL that is true unless the queue is paused or the database is another environment's."""
    return (
        f"NOT EXISTS (SELECT 1 FROM {STATE} WHERE id = 1 AND (paused OR {other_environment_sql()}))",
        [setting("ENVIRONMENT") or ""],
    )


def other_environment_sql() -> str:
    """SQL that is true of a state row that names another environment. Takes this one's name."""
    return f"{db.backend().exact_text_sql('environment')} NOT IN ('', %s)"


KNOWN_BY_ARRAY = "e.object_type || ':' || e.object_id = ANY (%s::text[])"


def known_sql(claimant: Claimant) -> tuple[str, list[object]]:
    if db.backend().has_arrays:
        return KNOWN_BY_ARRAY, [claimant.objects_as_array]
    groups = [
        f"(e.object_type = %s AND e.object_id IN ({', '.join(['%s'] * len(ids))}))"
        for ids in claimant.objects.values()
    ]
    parameters: list[object] = [value for kind, ids in claimant.objects.items() for value in (kind, *ids)]
    return f"({' OR '.join(groups) or '1 = 0'})", parameters


def _startable_sql(claimant: Claimant, now: datetime) -> tuple[str, list[object]]:
    known, parameters = known_sql(claimant)
    # Each OR keeps its subquery a per-row test; as a join it could cost the lane's index order.
    sql = f"""
        e.status = 'ready' AND {known}
        AND (e.status <> 'ready' OR NOT EXISTS (SELECT 1 FROM {LOG} WHERE open_for = e.id))
        AND (e.attempts > 0 OR {prerequisites.met_sql("e")})
        AND (e.concurrency_key = '' OR {first_in_line_sql()})
    """
    return sql, [*parameters, db.time_parameter(now)]


def _entries_by_lane() -> str:
    return f"{ENTRIES} e {db.backend().force_index_sql('jobqueue_entry_lanes')}"


def _is_null_sql() -> str:
    # After IS NULL, MySQL drops the column from ORDER BY, and then sorts the whole lane.
    return "<=> NULL" if db.backend().orders_by_whole_index() else "IS NULL"


def lane_order_sql() -> str:
    if db.backend().orders_by_whole_index():
        return "ORDER BY e.status, e.priority, e.category_id, e.earliest_start, e.id LIMIT 1"
    # Where the category IS NULL, PostgreSQL follows the index only if it is named, MariaDB only if it is not.
    category = "e.category_id, " if db.backend().orders_by_fixed_columns else ""
    return f"ORDER BY {category}e.earliest_start, e.id LIMIT 1"


def highest_priority_sql(condition: str) -> str:
    return f"""(
        SELECT e.priority FROM {_entries_by_lane()} WHERE e.status = 'ready' {condition}
        ORDER BY e.status DESC, e.priority DESC LIMIT 1)"""


def _levels_sql(may_run: str) -> str:
    """The priorities that Ready entries have, as the table `levels`."""
    if not db.backend().seeks_outer_ranges:
        # Each possible priority is tried with "=".
        return f"""
            scale (priority) AS (
                SELECT 100 FROM (SELECT 1) one WHERE {may_run}
                UNION ALL SELECT priority - 1 FROM scale WHERE priority > -100),
            levels (priority) AS (
                SELECT (SELECT e.priority FROM {_entries_by_lane()}
                    WHERE e.status = 'ready' AND e.priority = scale.priority LIMIT 1) FROM scale LIMIT 201)"""
    return f"""levels (priority) AS (
        SELECT {highest_priority_sql("")} FROM (SELECT 1) one WHERE {may_run}
        UNION ALL
        SELECT {highest_priority_sql("AND e.priority < levels.priority")}
        FROM levels WHERE priority IS NOT NULL)"""


def due_lanes(
    claimant: Claimant, now: datetime, ahead: timedelta = timedelta(), *, timeout: float | None = None
) -> list[Lane]:
    """The lanes with an entry that can start by `now + ahead`, the most urgent first. One statement."""
    startable, startable_parameters = _startable_sql(claimant, now)
    may_run, may_run_parameters = may_run_sql()
    start = db.backend().readable_time_sql("e.earliest_start")

    def head(category: str) -> str:
        return f"""(
            SELECT {start} FROM {_entries_by_lane()}
            WHERE {startable} AND e.priority = levels.priority AND e.category_id {category}
            AND e.earliest_start <= %s {lane_order_sql()})"""

    sql = f"""
        WITH RECURSIVE {_levels_sql(may_run)}
        SELECT levels.priority, c.code, c.max_concurrency, {head("= c.code")}
        FROM levels CROSS JOIN {CATEGORIES} c
        WHERE levels.priority IS NOT NULL AND NOT c.on_hold AND (c.max_concurrency IS NULL
            OR c.max_concurrency > (
                SELECT COUNT(*) FROM {LOG} WHERE open_for IS NOT NULL AND category_code = c.code))
        UNION ALL
        SELECT levels.priority, NULL, NULL, {head(_is_null_sql())}
        FROM levels WHERE levels.priority IS NOT NULL
    """
    head_parameters = [*startable_parameters, db.time_parameter(now + ahead)]
    backend = db.backend()
    parameters = may_run_parameters + head_parameters * 2
    found = backend.fetch_within(timeout, sql, parameters) if timeout else backend.fetch(sql, parameters)
    highest = max((priority for priority, *_ in found), default=0)
    lanes = [
        Lane(int(priority), category, limit and int(limit), db.time_from_sql(first), highest)
        for priority, category, limit, first in found
        if first is not None and claimant.serves(category)
    ]
    return sorted(lanes, key=lambda lane: (-lane.priority, lane.head))


def lane_sql(lane: Lane) -> tuple[str, list[object]]:
    """SQL that is true of the lane's entries, unless a pause, hold or new limit came after `due_lanes`."""
    may_run, parameters = may_run_sql()
    if lane.category is None:
        return f"{may_run} AND e.priority = %s AND e.category_id {_is_null_sql()}", [
            *parameters,
            lane.priority,
        ]
    sql = f"""{may_run} AND e.priority = %s AND e.category_id = %s AND NOT EXISTS (
        SELECT 1 FROM {CATEGORIES} WHERE code = %s AND (on_hold OR COALESCE(max_concurrency, 0) <> %s))"""
    return sql, [*parameters, lane.priority, lane.category, lane.category, lane.limit or 0]


def lock_head(claimant: Claimant, lane: Lane, now: datetime) -> UUID | str | None:
    """The ID of the lane's first due entry that nobody else has locked, now locked; or `None`."""
    startable, parameters = _startable_sql(claimant, now)
    unchanged, unchanged_parameters = lane_sql(lane)
    parameters += [*unchanged_parameters, db.time_parameter(now)]
    sql = f"""SELECT e.id FROM {_entries_by_lane()}
        WHERE {startable} AND {unchanged} AND e.earliest_start <= %s
        {lane_order_sql()} {db.backend().skip_locked_sql}"""
    found = db.backend().fetch(sql, parameters)
    return found[0][0] if found else None


def first_in_line_sql() -> str:
    """SQL that is true if no entry with e's concurrency key runs or is ahead of it. Takes the time."""
    return f"""(
        NOT EXISTS (SELECT 1 FROM {LOG} WHERE key_slot = e.concurrency_key)
        AND NOT EXISTS (
            SELECT 1 FROM {ENTRIES} ahead
            WHERE ahead.concurrency_key = e.concurrency_key AND ahead.concurrency_key <> ''
            AND ahead.status = 'ready' AND ahead.scheduled_for <= e.scheduled_for
            AND (ahead.scheduled_for < e.scheduled_for OR ahead.id < e.id)
            AND (ahead.earliest_start <= %s OR ahead.attempts > 0)
            AND {prerequisites.met_sql("ahead")}))"""


class Head(NamedTuple):
    priority: int
    category: str | None
    entry_id: UUID


def due_heads(by: datetime) -> list[Head]:
    """For monitoring: each lane's first entry that was due by then, the highest priority first.

    Unlike `due_lanes` it asks nothing of workers, limits or keys, and it prepares no statement, so it suits
    any process. Held categories, and entries that wait for a prerequisite, are left out.
    """

    def head(category: str) -> str:
        return f"""(
            SELECT e.id FROM {_entries_by_lane()}
            WHERE e.status = 'ready' AND e.priority = %s AND e.category_id {category}
            AND e.earliest_start <= %s AND (e.attempts > 0 OR {prerequisites.met_sql("e")})
            {lane_order_sql()})"""

    next_priority = f"SELECT {highest_priority_sql('AND e.priority < %s')}"
    without_category = f"SELECT NULL, {head(_is_null_sql())}"
    by_category = f"SELECT c.code, {head('= c.code')} FROM {CATEGORIES} c WHERE NOT c.on_hold ORDER BY c.code"
    heads: list[Head] = []
    with db.connection().cursor() as cursor:
        cursor.execute(next_priority, [101])
        while (priority := cursor.fetchone()[0]) is not None:
            for sql in (without_category, by_category):
                cursor.execute(sql, [priority, db.time_parameter(by)])
                heads += [Head(priority, code, UUID(str(key))) for code, key in cursor.fetchall() if key]
            cursor.execute(next_priority, [priority])
    return heads
