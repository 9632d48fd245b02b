"""A lane's partitions: their order in a round of turns, and which have room under `max_per_partition`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime

from .. import db
from ..db.base import Rows
from ..models import JobQueueTurn
from . import lanes, slots
from .lanes import Partitions

Fetch = Callable[[str, list[object]], Rows]

TURNS = JobQueueTurn._meta.db_table
LAST_SQL = f"SELECT last_partition FROM {TURNS} WHERE lane = %s"


def lane_name(lane: lanes.Lane | lanes.LaneKey) -> str:
    return f"{lane.priority}:{lane.category or ''}"


def round_after(last: str | None) -> list[Partitions]:
    """All partitions, in ranges that an index can seek."""
    if last is None:
        return [Partitions(), lanes.OF_RELEASE_1]
    return [Partitions(after=last), lanes.OF_RELEASE_1, Partitions(up_to=last)]


def with_room(
    fetch: Fetch, claimant: lanes.Claimant, position: lanes.Position, now: datetime, ranges: list[Partitions]
) -> Iterator[Partitions]:
    """The ranges without their full partitions. Each of those costs one seek, however many entries it has."""
    full = _full(fetch, position.lane)
    for partitions in ranges:
        if not full or partitions is lanes.OF_RELEASE_1:
            yield partitions
            continue
        while (name := _first_partition(fetch, claimant, position, now, partitions)) is not None:
            if name not in full:
                yield Partitions.only(name)
            partitions = partitions._replace(after=name)


def _full(fetch: Fetch, lane: lanes.Lane) -> set[str]:
    if not lane.per_partition:
        return set()
    running = fetch(slots.OPEN_PARTITIONS_SQL, [])
    counts = Counter(name for category, name in running if name and category == lane.category)
    return {name for name, count in counts.items() if count >= lane.per_partition}


def _first_partition(
    fetch: Fetch, claimant: lanes.Claimant, position: lanes.Position, now: datetime, among: Partitions
) -> str | None:
    sql, parameters = lanes.first_entries_sql(db.backend(), claimant, position, now, among=among, lock=False)
    found = fetch(f"SELECT COALESCE(e.partition, '') {sql}", parameters)
    return str(found[0][0]) if found else None


def is_saturated(claimant: lanes.Claimant, lane: lanes.Lane, now: datetime, *, timeout: float) -> bool:
    """Whether all of the lane's due entries wait for `max_per_partition`."""

    def fetch(sql: str, parameters: list[object]) -> Rows:
        return lanes.fetch(sql, parameters, timeout)

    return bool(lane.per_partition) and lane.head <= now and not _can_start(fetch, claimant, lane, now)


def _can_start(fetch: Fetch, claimant: lanes.Claimant, lane: lanes.Lane, due_by: datetime) -> bool:
    position = lanes.Position(lane)
    return any(
        _first_partition(fetch, claimant, position, due_by, partitions) is not None
        for partitions in with_room(fetch, claimant, position, due_by, round_after(None))
    )


def in_fair_order(fetch: Fetch, claimant: lanes.Claimant, due: list[lanes.Position]) -> list[lanes.Position]:
    """The oldest entry of a full partition must not give its lane the lead over other categories."""
    ordered = list(due)
    for place in range(len(ordered) - 1):
        position, rival = ordered[place : place + 2]
        if not (position.until and _full(fetch, position.lane)):
            continue
        if not _can_start(fetch, claimant, position.lane, position.until):
            ordered[place : place + 2] = rival, position._replace(until=rival.until)
    return ordered


def next_in_turn(lane: lanes.LaneKey, count: int, timeout: float | None) -> list[lanes.LaneKey]:
    """So many of the lane's partitions, if it takes turns. Slow claims spend most of their time in these."""
    found: list[lanes.LaneKey] = []
    for (last,) in lanes.fetch(LAST_SQL, [lane_name(lane)], timeout):
        for partitions in round_after(last):
            while len(found) < count and partitions is not lanes.OF_RELEASE_1:
                sql, parameters = lanes.portion_sql(lane._replace(partitions=partitions), None, 1)
                if not (first := lanes.fetch(f"SELECT e.partition {sql}", parameters, timeout)):
                    break
                found.append(lane._replace(partitions=Partitions.only(first[0][0])))
                partitions = partitions._replace(after=first[0][0])
    return found
