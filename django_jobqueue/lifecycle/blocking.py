"""Keeping entries that wait for a prerequisite or a concurrency key out of the claim's way.

A claim passes over such entries one by one. Where many lie at the head of a lane, maintenance notes in each
one's `blocked_by` an entry that it waits for, which takes it out of the claim's index. A change of that entry
clears the notes that no longer hold. A missing note costs only time, since a claim checks every rule itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from .. import clock, db
from ..db import pipelines, transactions
from ..db.base import Rows
from ..models.choices import Status
from ..models.entry import JobQueueEntry
from . import concurrency_keys, lanes, partitions, prerequisites

#: Noting an entry and clearing the note costs more than passing over fewer than this.
MANY = 100
_PORTION = 500
_PARTITIONS = 4


class _Waiting(NamedTuple):
    id: UUID
    concurrency_key: str
    attempts: int
    scheduled_for: datetime
    earliest_start: datetime


def are_many_in_the_way(*, timeout: float) -> bool:
    return any(_is_blocked(lane, timeout) for lane in _where_claims_look(timeout))


def _where_claims_look(timeout: float | None = None) -> Iterator[lanes.LaneKey]:
    for lane in lanes.long_lanes(MANY, timeout=timeout):
        yield lane
        yield from partitions.next_in_turn(lane, _PARTITIONS, timeout)


def note_blocked() -> None:
    """In each lane that begins with many blocked entries, until most can start again."""
    for lane in filter(_is_blocked, _where_claims_look()):
        after = None
        while True:
            portion, blockers = _read(lane, after, _PORTION)
            if blockers:
                transactions.commit(partial(_note, blockers))
            if len(blockers) < _PORTION / 2 or portion[-1] == after:
                break
            after = portion[-1]


def follow_change(entry: JobQueueEntry) -> None:
    """After a write to the locked row. `_note` locks it too, so that neither misses the other."""
    if entry.blocks_others:
        with pipelines.joined(db.backend()) as pipeline:
            # Not locked through this index: on MariaDB a claim also locks the record after its lane's end.
            query = _outdated_sql("=", entry.pk)
            while _clear(_ids(pipeline.select(*query, pinned=True).rows)) == _PORTION:
                pass


def follow_links(entry_ids: Collection[UUID]) -> None:
    """With other prerequisites they may be free, or no longer go first under their keys."""
    entries = db.rows(JobQueueEntry).filter(pk__in=entry_ids)
    entries.update(blocked_by=None)
    for entry_id in entries.filter(blocks_others=True).values_list("pk", flat=True):
        free_all_behind(entry_id)


def free_all_behind(entry_id: UUID) -> None:
    db.rows(JobQueueEntry).filter(status=Status.READY, blocked_by=entry_id).update(blocked_by=None)


def outdated(*, timeout: float | None = None) -> list[UUID]:
    """Some that `follow_change` missed: locked rows, `QuerySet.update()`, and the writes of release 1."""
    return _ids(lanes.fetch(*_outdated_sql(">=", UUID(int=0)), timeout))


def clear_outdated() -> None:
    # Read outside a transaction, which on SQLite would keep all writers waiting.
    while found := outdated():
        cleared = transactions.commit(partial(_clear, found))
        if not cleared:
            return
        db.wake_dispatchers()


def _is_blocked(lane: lanes.LaneKey, timeout: float | None = None) -> bool:
    return len(_read(lane, None, MANY, timeout)[1]) >= MANY * 0.9


def _read(
    lane: lanes.LaneKey, after: _Waiting | None, count: int, timeout: float | None = None
) -> tuple[list[_Waiting], dict[UUID, UUID]]:
    """The lane's next entries, and for each that is blocked an entry that it waits for."""
    backend = db.backend()
    now = clock.now()
    cursor = (clock.stored(after.earliest_start), after.id) if after else None
    sql, parameters = lanes.portion_sql(lane, cursor, count)
    # As expressions, and with a limit, so that no damaged row has a time that the driver cannot read.
    times = ", ".join(
        f"CASE WHEN e.{name} <= %s THEN {backend.readable_time_sql(f'e.{name}')} END"
        for name in ("scheduled_for", "earliest_start")
    )
    columns = f"e.id, e.concurrency_key, e.attempts, {prerequisites.first_unmet_sql('e')}, {times}"
    latest = db.time_parameter(now + 2 * lanes.HORIZON)
    portion = []
    blockers = {}
    for entry_id, key, attempts, needed, *moments in lanes.fetch(
        f"SELECT {columns} {sql}", [latest, latest, *parameters], timeout
    ):
        portion.append(
            _Waiting(db.uuid_from_sql(entry_id), str(key), attempts, *map(db.time_from_sql, moments))
        )
        if needed:
            blockers[db.uuid_from_sql(entry_id)] = db.uuid_from_sql(needed)
    keyed = [entry for entry in portion if entry.concurrency_key and entry.id not in blockers]
    blockers |= _in_line(keyed, now)
    if firsts := [entry.id for entry in keyed if entry.id not in blockers]:
        entries, keys = lanes.by_ids_sql(firsts)
        running = f"SELECT open_for FROM {lanes.LOG} WHERE key_slot = e.concurrency_key"
        sql = f"SELECT e.id, {concurrency_keys.ahead_in_line_sql()}, ({running}) FROM {entries}"
        for entry_id, ahead, holder in lanes.fetch(sql, [db.time_parameter(now), *keys], timeout):
            if ahead or holder:
                blockers[db.uuid_from_sql(entry_id)] = db.uuid_from_sql(ahead or holder)
    return portion, blockers


def _in_line(keyed: list[_Waiting], now: datetime) -> dict[UUID, UUID]:
    """Each waits for the one before it, so that the end of a run clears one note, not a whole key's."""
    line = sorted(keyed, key=lambda entry: (entry.concurrency_key, entry.scheduled_for, entry.id))
    return {
        entry.id: ahead.id
        for ahead, entry in pairwise(line)
        if ahead.concurrency_key == entry.concurrency_key
        and (ahead.attempts or ahead.earliest_start <= max(now, entry.earliest_start))
    }


def _note(blockers: dict[UUID, UUID]) -> None:
    """What was read without locks is written, and then checked under them."""
    with pipelines.joined(db.backend()) as pipeline:
        locked = _lock(pipeline, [*{*blockers, *blockers.values()}])
        for key, blocker in blockers.items():
            if locked.get(key) == Status.READY and blocker in locked:
                pipeline.update(JobQueueEntry, key, {"blocked_by": blocker})
                pipeline.update(JobQueueEntry, blocker, {"blocks_others": True})
        if locked:
            # The blockers too, whose own notes an outcome may have passed over meanwhile.
            entries, keys = lanes.by_ids_sql(list(locked))
            sql = f"SELECT e.id FROM {entries} AND e.blocked_by IS NOT NULL AND {_is_outdated_sql()}"
            _clear(_ids(pipeline.select(sql, [*keys, db.time_parameter(clock.now())], pinned=True).rows))


def _clear(entry_ids: list[UUID]) -> int:
    if not entry_ids:
        return 0
    with pipelines.joined(db.backend()) as pipeline:
        for key in (locked := _lock(pipeline, entry_ids)):
            pipeline.update(JobQueueEntry, key, {"blocked_by": None})
    return len(locked)


def _lock(pipeline: pipelines.Pipeline, entry_ids: list[UUID]) -> dict[UUID, str]:
    """With their statuses. It waits for none: an outcome must not depend on someone's open transaction."""
    entries, keys = lanes.by_ids_sql(entry_ids)
    sql = f"SELECT e.id, e.status FROM {entries} {pipeline.backend.skip_locked_sql}"
    return {db.uuid_from_sql(key): status for key, status in pipeline.select(sql, keys, pinned=True).rows}


def _outdated_sql(comparison: str, blocker: UUID) -> tuple[str, list[object]]:
    sql = f"""SELECT e.id FROM {lanes.by_blocker_sql()}
        WHERE e.status = 'ready' AND e.blocked_by {comparison} %s AND {_is_outdated_sql()} LIMIT {_PORTION}"""
    return sql, [db.backend().uuid_parameter(blocker), db.time_parameter(clock.now())]


def _is_outdated_sql() -> str:
    """Takes the time."""
    holds_key = f"""SELECT e.concurrency_key <> '' AND ahead.concurrency_key = e.concurrency_key
        AND (ahead.status = 'in_process' OR {concurrency_keys.goes_first_sql()})
        FROM {lanes.ENTRIES} ahead WHERE ahead.id = e.blocked_by"""
    return f"NOT COALESCE({prerequisites.first_unmet_sql('e')} = e.blocked_by OR ({holds_key}), FALSE)"


def _ids(rows: Rows) -> list[UUID]:
    return [db.uuid_from_sql(key) for (key,) in rows]
