"""Finding the next entry to start, however many others wait.

Ready entries form one lane per category and priority. Only the head of each lane is looked at, and the
lanes of a full or held category not at all. Entries that `blocking` has noted are in no lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import NamedTuple
from uuid import UUID

from .. import clock, db, processes, registry
from ..conf import setting
from ..db.base import Backend, Rows
from ..db.postgresql import text_array
from ..models.runner import is_served
from . import concurrency_keys, prerequisites, slots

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
        known.setdefault(obj.type, []).extend(obj.ids)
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
    def known_sql(self) -> tuple[str, list[object]]:
        """SQL that is true of an entry whose object this process knows, and its parameters."""
        if db.backend().has_arrays:
            names = (f"{kind}:{object_id}" for kind, ids in self.objects.items() for object_id in ids)
            return "e.object_type || ':' || e.object_id = ANY (%s::text[])", [text_array(names)]
        groups = [
            f"(e.object_type = %s AND e.object_id IN ({', '.join(['%s'] * len(ids))}))"
            for ids in self.objects.values()
        ]
        parameters: list[object] = [value for kind, ids in self.objects.items() for value in (kind, *ids)]
        return f"({' OR '.join(groups) or '1 = 0'})", parameters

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
    #: How many of its entries a worker may claim at a time.
    claim_ahead: int = 1


def _may_run_sql() -> str:
    """SQL that is true unless the queue is paused or the database is another environment's."""
    return f"NOT EXISTS (SELECT 1 FROM {STATE} WHERE id = 1 AND (paused OR {other_environment_sql()}))"


def _environment() -> str:
    return setting("ENVIRONMENT") or ""


def other_environment_sql() -> str:
    """SQL that is true of a state row that names another environment. Takes this one's name."""
    return f"{db.backend().exact_text_sql('environment')} NOT IN ('', %s)"


def _startable_sql(known: str, except_run: str = "") -> str:
    """Takes the parameters of `known` and of `except_run`, and the time."""
    # Each OR keeps its subquery a per-row test; as a join it could cost the lane's index order.
    return f"""
        {known}
        AND (e.status <> 'ready' OR NOT EXISTS (SELECT 1 FROM {LOG} WHERE open_for = e.id))
        AND (e.attempts > 0 OR {prerequisites.met_sql("e")})
        AND (e.concurrency_key = '' OR {concurrency_keys.first_in_line_sql(except_run=except_run)})
        AND (COALESCE(e.unique_until, '') <> 'start'
            OR NOT EXISTS (SELECT 1 FROM {LOG} WHERE unique_slot = e.unique_key))
    """


def _entries_by_lane() -> str:
    return f"{ENTRIES} e {db.backend().force_index_sql('jobqueue_entry_lanes')}"


def by_blocker_sql() -> str:
    return f"{ENTRIES} e {db.backend().force_index_sql('jobqueue_entry_unblocked')}"


def _is_null_sql() -> str:
    # After IS NULL, MySQL drops the column from ORDER BY, and then sorts the whole lane.
    return "<=> NULL" if db.backend().orders_by_whole_index() else "IS NULL"


def _lane_sql(priority: str, category: str, condition: str, *, with_blocked: bool = False) -> str:
    """From FROM to ORDER BY, a lane's entries. `category` is a comparison."""
    backend = db.backend()
    blocker = "" if with_blocked else "e.blocked_by, "
    order = "e.earliest_start, e.id"
    # Where a column IS NULL, PostgreSQL follows the index only if it is named, MariaDB only if it is not.
    if backend.orders_by_whole_index():
        order = f"e.status, {blocker}e.priority, e.category_id, {order}"
    elif backend.orders_by_fixed_columns:
        order = f"{blocker}e.category_id, {order}"
    entries = f"{by_blocker_sql()} WHERE e.blocked_by {_is_null_sql()} AND"
    return f"""FROM {f"{_entries_by_lane()} WHERE" if with_blocked else entries}
        e.status = 'ready' AND e.priority = {priority} AND e.category_id {category} AND {condition}
        ORDER BY {order}"""


def _highest_priority_sql(condition: str) -> str:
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
        SELECT {_highest_priority_sql("")} FROM (SELECT 1) one WHERE {may_run}
        UNION ALL
        SELECT {_highest_priority_sql("AND e.priority < levels.priority")}
        FROM levels WHERE priority IS NOT NULL)"""


def due_lanes(
    claimant: Claimant, now: datetime, ahead: timedelta = timedelta(), *, timeout: float | None = None
) -> list[Lane]:
    """The lanes with an entry that can start by `now + ahead`, the most urgent first. One statement."""
    return lanes_in(fetch(*due_lanes_sql(claimant, now, ahead), timeout), claimant)


def fetch(sql: str, parameters: Sequence[object], timeout: float | None) -> Rows:
    backend = db.backend()
    return backend.fetch_within(timeout, sql, parameters) if timeout else backend.fetch(sql, parameters)


def due_lanes_sql(
    claimant: Claimant, now: datetime, ahead: timedelta = timedelta()
) -> tuple[str, list[object]]:
    head_parameters = [*claimant.known_sql[1], db.time_parameter(now), db.time_parameter(now + ahead)]
    return _due_lanes_sql(claimant.known_sql[0]), [_environment(), *head_parameters * 2]


@cache
def _due_lanes_sql(known: str) -> str:
    start = db.backend().readable_time_sql("e.earliest_start")

    def head(category: str) -> str:
        condition = f"{_startable_sql(known)} AND e.earliest_start <= %s"
        return f"(SELECT {start} {_lane_sql('levels.priority', category, condition)} LIMIT 1)"

    return f"""
        WITH RECURSIVE {_levels_sql(_may_run_sql())}
        SELECT levels.priority, c.code, c.max_concurrency, c.claim_ahead, {head("= c.code")}
        FROM levels CROSS JOIN {CATEGORIES} c
        WHERE levels.priority IS NOT NULL AND NOT c.on_hold AND (c.max_concurrency IS NULL
            OR c.max_concurrency > {slots.open_runs_sql("c.code")})
        UNION ALL
        SELECT levels.priority, NULL, NULL, NULL, {head(_is_null_sql())}
        FROM levels WHERE levels.priority IS NOT NULL
    """


def lanes_in(rows: Rows, claimant: Claimant) -> list[Lane]:
    """From the answer to `due_lanes_sql`."""
    highest = max((priority for priority, *_ in rows), default=0)
    lanes = [
        Lane(
            int(priority),
            category,
            limit and int(limit),
            db.time_from_sql(first),
            int(highest),
            claim_ahead=1 if limit else int(ahead or 1),
        )
        for priority, category, limit, ahead, first in rows
        if first is not None and claimant.serves(category)
    ]
    return sorted(lanes, key=lambda lane: (-lane.priority, lane.head))


class Position(NamedTuple):
    """Where in a lane a claim looks."""

    lane: Lane
    #: Later entries would overtake another lane's.
    until: datetime | None = None
    #: The Earliest Start and ID of the entry claimed last. The index still has the rows claimed before it.
    after: tuple[datetime, UUID] | None = None


def positions(due: list[Lane]) -> list[Position]:
    rivals = [*due[1:], None]
    return [
        Position(lane, rival.head if rival and rival.priority == lane.priority else None)
        for lane, rival in zip(due, rivals, strict=False)
    ]


def first_entries_sql(
    backend: Backend, claimant: Claimant, position: Position, now: datetime, count: int, closing: int
) -> tuple[str, list[object]]:
    """From FROM on, the query that locks the first due entries that nobody else has locked.

    It finds none if a pause, a hold or another limit came after `due_lanes`; nor, when it goes on in a lane,
    if a higher priority has appeared. The run `closing` counts as closed.
    """
    lane, until, after = position
    adapt = backend.connection.ops.adapt_datetimefield_value
    known, known_parameters = claimant.known_sql
    parameters: list[object] = [lane.priority]
    if lane.category is not None:
        parameters += [lane.category, lane.category, lane.limit or 0]
    parameters += [*known_parameters, closing, adapt(clock.stored(now)), _environment()]
    parameters.append(adapt(clock.stored(min(now, until or now) if after else now)))
    if after:
        parameters += [*_after_parameters(backend, after), lane.highest_priority]
    return _first_entries_sql(known, lane.category is not None, bool(after), count), parameters


@cache
def _first_entries_sql(known: str, has_category: bool, goes_on: bool, count: int) -> str:
    category = _is_null_sql()
    if has_category:
        category = f"""= %s AND NOT EXISTS (
            SELECT 1 FROM {CATEGORIES} WHERE code = %s AND (on_hold OR COALESCE(max_concurrency, 0) <> %s))"""
    condition = f"{_startable_sql(known, '%s')} AND {_may_run_sql()} AND e.earliest_start <= %s"
    if goes_on:
        condition += f" AND {_AFTER} AND {_highest_priority_sql('')} <= %s"
    return f"{_lane_sql('%s', category, condition)} LIMIT {count} {db.backend().skip_locked_sql}"


# MySQL seeks only by the first of these, and the others by the second.
_AFTER = "e.earliest_start >= %s AND (e.earliest_start, e.id) > (%s, %s)"


def _after_parameters(backend: Backend, after: tuple[datetime, UUID]) -> list[object]:
    start = backend.connection.ops.adapt_datetimefield_value(after[0])
    return [start, start, backend.uuid_parameter(after[1])]


class LaneKey(NamedTuple):
    priority: int
    category: str | None


def long_lanes(count: int, *, timeout: float | None = None) -> list[LaneKey]:
    """Those with at least so many entries within the horizon, whether or not they can start."""

    def is_long(category: str) -> str:
        lane = _lane_sql("levels.priority", category, "e.earliest_start <= %s")
        return f"(SELECT e.id {lane} LIMIT 1 OFFSET {count - 1}) IS NOT NULL"

    sql = f"""
        WITH RECURSIVE {_levels_sql(_may_run_sql())}
        SELECT levels.priority, c.code FROM levels CROSS JOIN {CATEGORIES} c
        WHERE levels.priority IS NOT NULL AND NOT c.on_hold AND {is_long("= c.code")}
        UNION ALL
        SELECT levels.priority, NULL FROM levels
        WHERE levels.priority IS NOT NULL AND {is_long(_is_null_sql())}
    """
    parameters = [_environment(), *[db.time_parameter(clock.now() + HORIZON)] * 2]
    return [LaneKey(int(priority), code) for priority, code in fetch(sql, parameters, timeout)]


def portion_sql(lane: LaneKey, after: tuple[datetime, UUID] | None, count: int) -> tuple[str, list[object]]:
    """From FROM on, the query for a lane's next entries within the horizon, whether or not they can start."""
    category = _is_null_sql() if lane.category is None else "= %s"
    parameters: list[object] = [value for value in lane if value is not None]
    parameters.append(db.time_parameter(clock.now() + HORIZON))
    condition = "e.earliest_start <= %s"
    if after:
        condition += f" AND {_AFTER}"
        parameters += _after_parameters(db.backend(), after)
    return f"{_lane_sql('%s', category, condition)} LIMIT {count}", parameters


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
        condition = f"e.earliest_start <= %s AND (e.attempts > 0 OR {prerequisites.met_sql('e')})"
        return f"(SELECT e.id {_lane_sql('%s', category, condition, with_blocked=True)} LIMIT 1)"

    next_priority = f"SELECT {_highest_priority_sql('AND e.priority < %s')}"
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
