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

from django.db.models import QuerySet

from .. import clock, db, processes, rates, registry
from ..db.base import Backend, Rows
from ..db.postgresql import text_array
from ..models import JobQueueEntry
from ..models.queue_state import own_environment
from ..models.runner import is_served
from . import concurrency_keys, prerequisites, rate_limits, slots

ENTRIES = "django_jobqueue_jobqueueentry"
LOG = "django_jobqueue_jobqueuelogentry"
CATEGORIES = "django_jobqueue_jobqueuecategory"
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
    #: The earliest start of its first entry or, if that is later, of the next that its rate limit allows.
    head: datetime
    #: Of all Ready entries, due or not, when the lane was seen.
    highest_priority: int
    #: How many of its entries a worker may claim at a time.
    claim_ahead: int = 1
    rate_limit: str = ""
    #: The category's `max_per_partition`.
    per_partition: int | None = None
    #: Whether it is claimed partition by partition.
    takes_turns: bool = False
    #: Whether an entry is due, and only the rate limit keeps it waiting.
    waits_for_rate: bool = False

    def is_claimed_like(self, other: Lane) -> bool:
        return self._replace(head=other.head, highest_priority=other.highest_priority) == other


class Partitions(NamedTuple):
    """A range of them. The blank one comes first."""

    after: str | None = None
    up_to: str | None = None
    start: str = ""
    is_null: bool = False

    @classmethod
    def only(cls, name: str) -> Partitions:
        return cls(start=name, up_to=name)

    def sql(self) -> tuple[str, list[object]]:
        if self.is_null:
            return f"e.partition {_is_null_sql()}", []
        sql, bound = (
            ("e.partition >= %s", self.start) if self.after is None else ("e.partition > %s", self.after)
        )
        return (sql, [bound]) if self.up_to is None else (f"{sql} AND e.partition <= %s", [bound, self.up_to])


#: The entries that release 1 inserted. They take their turn apart from the other blank ones.
OF_RELEASE_1 = Partitions(is_null=True)


def _may_run_sql() -> str:
    """SQL that is true unless the queue is paused or the database is another environment's."""
    return f"NOT EXISTS (SELECT 1 FROM {STATE} WHERE id = 1 AND (paused OR {other_environment_sql()}))"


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


def by_ids_sql(entry_ids: list[UUID]) -> tuple[str, list[object]]:
    backend = db.backend()
    among, keys = backend.among_sql(entry_ids)
    # For a long list MariaDB would read, and lock, the whole table.
    return f"{ENTRIES} e {backend.force_index_sql('PRIMARY')} WHERE e.id {among}", keys


def _lane_sql(
    priority: str,
    category: str,
    condition: str,
    *,
    with_blocked: bool = False,
    partitions: str = "",
    descending: bool = False,
) -> str:
    """From FROM to ORDER BY, a lane's entries. `category` is a comparison.

    With `partitions`, a condition that follows the other, they come partition by partition.
    """
    backend = db.backend()
    fixed = ["e.status", *([] if with_blocked else ["e.blocked_by"]), "e.priority", "e.category_id"]
    order = ["e.earliest_start", "e.id"]
    if partitions:
        condition += f" AND {partitions}"
        if partitions == OF_RELEASE_1.sql()[0]:
            fixed.append("e.partition")
        else:
            order.insert(0, "e.partition")
    # Where a column IS NULL, PostgreSQL follows the index only if it is named, MariaDB only if it is not.
    if backend.orders_by_whole_index():
        order = fixed + order
    elif backend.orders_by_fixed_columns:
        order = [column for column in fixed if column not in ("e.status", "e.priority")] + order
    index = "jobqueue_entry_turns" if partitions else "jobqueue_entry_unblocked"
    entries = f"{ENTRIES} e {backend.force_index_sql(index)} WHERE e.blocked_by {_is_null_sql()} AND"
    return f"""FROM {f"{_entries_by_lane()} WHERE" if with_blocked else entries}
        e.status = 'ready' AND e.priority = {priority} AND e.category_id {category} AND {condition}
        ORDER BY {", ".join(f"{column} DESC" if descending else column for column in order)}"""


def in_lane(entries: QuerySet[JobQueueEntry], priority: int, category: str | None) -> QuerySet[JobQueueEntry]:
    """`_lane_sql` for a queryset of Ready entries."""
    backend = db.backend()
    lane = entries.filter(priority=priority)
    if category is None:
        # On MySQL, `filter` would compare this with TRUE, which no index serves.
        lane = lane.extra(where=[f"{ENTRIES}.category_id {_is_null_sql()}"])
    else:
        lane = lane.filter(category=category)
    names_fixed = backend.orders_by_whole_index() or backend.orders_by_fixed_columns
    return lane.order_by(*(["status", "priority", "category_id"] if names_fixed else []), "earliest_start")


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
    found = _lanes_in(fetch(*due_lanes_sql(claimant, now, ahead), timeout), claimant, now)
    return [lane for lane in found if lane.head <= now + ahead]


def fetch(sql: str, parameters: Sequence[object], timeout: float | None) -> Rows:
    backend = db.backend()
    return backend.fetch_within(timeout, sql, parameters) if timeout else backend.fetch(sql, parameters)


def due_lanes_sql(
    claimant: Claimant, now: datetime, ahead: timedelta = timedelta()
) -> tuple[str, list[object]]:
    head_parameters = [*claimant.known_sql[1], db.time_parameter(now), db.time_parameter(now + ahead)]
    # Whoever looks ahead claims nothing, and need not know of turns.
    parameters = head_parameters if ahead else [*head_parameters, db.time_parameter(now)]
    return _due_lanes_sql(claimant.known_sql[0], not ahead), [own_environment(), *parameters * 2]


@cache
def _due_lanes_sql(known: str, with_partitions: bool) -> str:
    backend = db.backend()
    start = backend.readable_time_sql("e.earliest_start")

    def head(category: str) -> str:
        condition = f"{_startable_sql(known)} AND e.earliest_start <= %s"
        return f"(SELECT {start} {_lane_sql('levels.priority', category, condition)} LIMIT 1)"

    def last_partition(category: str, condition: str) -> str:
        # MySQL would not seek by the comparison, and only PostgreSQL puts NULL after all text.
        named = "e.partition > ''" if backend.seeks_outer_ranges else "1 = 1"
        lane = _lane_sql("levels.priority", category, condition, partitions=named, descending=True)
        return f"(SELECT e.partition {lane} LIMIT 1)"

    def due_partition(category: str) -> str:
        if not with_partitions:
            return "NULL"
        due = last_partition(category, "e.earliest_start <= %s")
        return (
            due
            if backend.seeks_outer_ranges
            else f"CASE WHEN {last_partition(category, '1 = 1')} > '' THEN {due} END"
        )

    last_start = f"(SELECT last_start FROM {rate_limits.RATES} WHERE category = c.code)"
    return f"""
        WITH RECURSIVE {_levels_sql(_may_run_sql())}
        SELECT levels.priority, c.code, {head("= c.code")}, {due_partition("= c.code")},
            c.max_concurrency, c.claim_ahead, c.max_per_partition, c.rate_limit,
            CASE WHEN c.rate_limit <> '' THEN {last_start} END, {backend.epoch_sql}
        FROM levels CROSS JOIN {CATEGORIES} c
        WHERE levels.priority IS NOT NULL AND NOT c.on_hold AND (c.max_concurrency IS NULL
            OR c.max_concurrency > {slots.open_runs_sql("c.code")})
        UNION ALL
        SELECT levels.priority, NULL, {head(_is_null_sql())}, {due_partition(_is_null_sql())},
            NULL, NULL, NULL, NULL, NULL, NULL
        FROM levels WHERE levels.priority IS NOT NULL
    """


class _LaneRow(NamedTuple):
    priority: int
    category: str | None
    head: datetime | str | None
    due_partition: str | None
    limit: int | None
    claim_ahead: int | None
    per_partition: int | None
    rate_limit: str | None
    last_start: float | None
    database_time: object


def _lanes_in(rows: Rows, claimant: Claimant, now: datetime) -> list[Lane]:
    """From the answer to `due_lanes_sql`."""
    highest = int(max((priority for priority, *_ in rows), default=0))
    found = (row for row in map(_LaneRow._make, rows) if row.head is not None)
    lanes = [_lane(row, highest, now) for row in found if claimant.serves(row.category)]
    return sorted(lanes, key=lambda lane: (-lane.priority, lane.head))


def _lane(row: _LaneRow, highest_priority: int, now: datetime) -> Lane:
    head = first = db.time_from_sql(row.head)
    if row.rate_limit:
        opening = rate_limits.opening(row.rate_limit, row.last_start, row.database_time, now)
        head = max(head, opening) if opening > now else head
    takes_turns = bool(row.due_partition or row.per_partition)
    return Lane(
        int(row.priority),
        row.category,
        row.limit and int(row.limit),
        head,
        highest_priority,
        claim_ahead=1 if row.limit or row.rate_limit or takes_turns else int(row.claim_ahead or 1),
        rate_limit=row.rate_limit or "",
        per_partition=row.per_partition and int(row.per_partition),
        takes_turns=takes_turns,
        waits_for_rate=first <= now < head,
    )


class Position(NamedTuple):
    """Where in a lane a claim looks."""

    lane: Lane
    #: Later entries would overtake another lane's.
    until: datetime | None = None
    #: The Earliest Start and ID of the entry claimed last. The index still has the rows claimed before it.
    after: tuple[datetime, UUID] | None = None
    #: From then on, the lanes must be compared before the next claim, as when a rate limit allows a start.
    compare_at: datetime | None = None


def due_positions(claimant: Claimant, now: datetime) -> list[Position]:
    return positions_in(fetch(*due_lanes_sql(claimant, now), None), claimant, now)


def positions_in(rows: Rows, claimant: Claimant, now: datetime) -> list[Position]:
    """From the answer to `due_lanes_sql`, the lanes in which an entry can start now."""
    found = _lanes_in(rows, claimant, now)
    # One that is open now will have had its start.
    openings = [
        lane.head if lane.head > now else now + timedelta(seconds=rates.gap(lane.rate_limit))
        for lane in found
        if lane.rate_limit
    ]
    opening = min(openings, default=None)
    due = [lane for lane in found if not lane.rate_limit or lane.head <= now]
    return [
        Position(
            lane,
            until=rival.head if rival and rival.priority == lane.priority else None,
            compare_at=now if lane.rate_limit else opening,
        )
        for lane, rival in zip(due, [*due[1:], None], strict=False)
    ]


def first_entries_sql(
    backend: Backend,
    claimant: Claimant,
    position: Position,
    now: datetime,
    count: int = 1,
    closing: int = 0,
    *,
    among: Partitions | None = None,
    lock: bool = True,
) -> tuple[str, list[object]]:
    """From FROM on, the query that locks the first due entries that nobody else has locked.

    It finds none if a pause, a hold or other limits came after `due_lanes`; nor, when it goes on in a lane,
    if a higher priority has appeared. The run `closing` counts as closed.
    """
    lane, until, after, _compare_at = position
    adapt = backend.connection.ops.adapt_datetimefield_value
    known, known_parameters = claimant.known_sql
    parameters: list[object] = [lane.priority]
    if lane.category is not None:
        parameters += [
            lane.category,
            lane.category,
            lane.limit or 0,
            lane.per_partition or 0,
            lane.rate_limit,
        ]
    parameters += [*known_parameters, closing, adapt(clock.stored(now)), own_environment()]
    # Each partition has a time of its own at which it stands.
    seeks = bool(after and among is None)
    parameters.append(adapt(clock.stored(min(now, until or now) if seeks else now)))
    if after:
        parameters += [lane.highest_priority, *(_after_parameters(backend, after) if seeks else ())]
    partitions, bounds = among.sql() if among is not None else ("", [])
    sql = _first_entries_sql(known, lane.category is not None, bool(after), partitions, count)
    return f"{sql} {backend.skip_locked_sql if lock else ''}", parameters + bounds


@cache
def _first_entries_sql(known: str, has_category: bool, goes_on: bool, partitions: str, count: int) -> str:
    category = _is_null_sql()
    if has_category:
        category = f"""= %s AND NOT EXISTS (SELECT 1 FROM {CATEGORIES} WHERE code = %s AND (
            on_hold OR COALESCE(max_concurrency, 0) <> %s OR COALESCE(max_per_partition, 0) <> %s
            OR COALESCE(rate_limit, '') <> %s))"""
    condition = f"{_startable_sql(known, '%s')} AND {_may_run_sql()} AND e.earliest_start <= %s"
    if goes_on:
        condition += f" AND {_highest_priority_sql('')} <= %s"
    if goes_on and not partitions:
        condition += f" AND {_AFTER}"
    return f"{_lane_sql('%s', category, condition, partitions=partitions)} LIMIT {count}"


# MySQL seeks only by the first of these, and the others by the second.
_AFTER = "e.earliest_start >= %s AND (e.earliest_start, e.id) > (%s, %s)"


def _after_parameters(backend: Backend, after: tuple[datetime, UUID]) -> list[object]:
    start = backend.connection.ops.adapt_datetimefield_value(after[0])
    return [start, start, backend.uuid_parameter(after[1])]


class LaneKey(NamedTuple):
    priority: int
    category: str | None
    #: Only these of it.
    partitions: Partitions | None = None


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
    parameters = [own_environment(), *[db.time_parameter(clock.now() + HORIZON)] * 2]
    return [LaneKey(int(priority), code) for priority, code in fetch(sql, parameters, timeout)]


def portion_sql(lane: LaneKey, after: tuple[datetime, UUID] | None, count: int) -> tuple[str, list[object]]:
    """From FROM on, the query for a lane's next entries within the horizon, whether or not they can start."""
    category = _is_null_sql() if lane.category is None else "= %s"
    parameters: list[object] = [lane.priority, *filter(None, [lane.category])]
    parameters.append(db.time_parameter(clock.now() + HORIZON))
    condition = "e.earliest_start <= %s"
    if after:
        condition += f" AND {_AFTER}"
        parameters += _after_parameters(db.backend(), after)
    partitions, bounds = lane.partitions.sql() if lane.partitions is not None else ("", [])
    return f"{_lane_sql('%s', category, condition, partitions=partitions)} LIMIT {count}", parameters + bounds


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
    read = db.backend().fetch_once
    priority = 101
    while (priority := read(next_priority, [priority])[0][0]) is not None:
        for sql in (without_category, by_category):
            rows = read(sql, [priority, db.time_parameter(by)])
            heads += [Head(priority, code, db.uuid_from_sql(key)) for code, key in rows if key]
    return heads


def waits_between(
    priority: int, category: str | None, start: datetime, end: datetime, count: int
) -> list[tuple[datetime, UUID]]:
    """For monitoring: since when a lane's first entries in this range of Earliest Start have waited."""
    comparison = _is_null_sql() if category is None else "= %s"
    condition = f"e.earliest_start BETWEEN %s AND %s AND {prerequisites.met_sql('e')}"
    lane = _lane_sql("%s", comparison, condition, with_blocked=True)
    rows = db.backend().fetch_once(
        f"SELECT e.id, e.earliest_start, e.last_ready_state {lane} LIMIT {count}",
        [priority, *filter(None, [category]), db.time_parameter(start), db.time_parameter(end)],
    )
    return [(max(map(db.time_from_sql, moments)), db.uuid_from_sql(key)) for key, *moments in rows]
