"""Keeping entries that wait for a prerequisite or a concurrency key out of the claim's way.

A claim passes over such entries one by one. Where many lie at the head of a lane, maintenance notes in each
one's `blocked_by` an entry that it waits for, which takes it out of the claim's index. A change of that entry
clears the notes that no longer hold. A missing note costs only time, since a claim checks every rule itself.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from .. import clock, db
from ..db import batch, transactions
from ..db.base import Rows
from ..db.columns import Columns
from ..models.choices import Status
from ..models.entry import JobQueueEntry
from . import concurrency_keys, lanes, prerequisites

#: Noting an entry and clearing the note costs more than passing over fewer than this.
MANY = 100
_PORTION = 500


class _Waiting(NamedTuple):
    id: UUID
    concurrency_key: str
    scheduled_for: datetime | None
    earliest_start: datetime
    attempts: int


_COLUMNS = Columns(JobQueueEntry, _Waiting._fields)


def are_many_in_the_way(*, timeout: float) -> bool:
    return any(_is_blocked(lane, timeout) for lane in lanes.long_lanes(MANY, timeout=timeout))


def note_blocked() -> None:
    """In each lane that begins with many blocked entries, until most can start again."""
    for lane in filter(_is_blocked, lanes.long_lanes(MANY)):
        after = None
        while True:
            portion, blockers = _read(lane, after, _PORTION)
            if blockers:
                transactions.commit(partial(_note, blockers), try_again=lambda error: False)
            if len(blockers) < _PORTION / 2:
                break
            after = portion[-1]


def follow_change(entry: JobQueueEntry) -> None:
    """After a write to the locked row. `_note` locks it too, so that neither misses the other."""
    if entry.blocks_others:
        with batch.joined(db.backend()) as joint:
            by_blocker = f"{lanes.by_blocker_sql()} WHERE e.blocked_by = %s"
            while _clear_outdated(joint, by_blocker, [joint.backend.uuid_parameter(entry.pk)]) == _PORTION:
                pass


def follow_links(entry_ids: Collection[UUID]) -> None:
    """With other prerequisites they may be free, or no longer go first under their keys."""
    entries = db.rows(JobQueueEntry).filter(pk__in=entry_ids)
    entries.update(blocked_by=None)
    for entry_id in entries.filter(blocks_others=True).values_list("pk", flat=True):
        free_all_behind(entry_id)


def free_all_behind(entry_id: UUID) -> None:
    db.rows(JobQueueEntry).filter(status=Status.READY, blocked_by=entry_id).update(blocked_by=None)


def clear_outdated() -> None:
    """What `follow_change` missed: locked rows, `QuerySet.update()`, and the writes of release 1."""
    backend = db.backend()
    sql = f"""SELECT e.id FROM {lanes.by_blocker_sql()}
        WHERE e.blocked_by >= %s AND {_is_outdated_sql()} LIMIT {_PORTION}"""
    # Read outside a transaction, which on SQLite would keep all writers waiting.
    while rows := backend.fetch(sql, [backend.uuid_parameter(UUID(int=0)), db.time_parameter(clock.now())]):
        clear = partial(_clear_outdated_among, [_uuid(key) for (key,) in rows])
        if not transactions.commit(clear, try_again=lambda error: False):
            return
        db.wake_dispatchers()


def _is_blocked(lane: lanes.LaneKey, timeout: float | None = None) -> bool:
    return len(_read(lane, None, MANY, timeout)[1]) >= MANY * 0.9


def _read(
    lane: lanes.LaneKey, after: _Waiting | None, count: int, timeout: float | None = None
) -> tuple[list[_Waiting], dict[UUID, UUID]]:
    """The lane's next entries, and for each that is blocked an entry that it waits for."""
    backend = db.backend()
    sql, parameters = lanes.portion_sql(lane, after and (after.earliest_start, after.id), count)
    columns = f"{prerequisites.first_unmet_sql('e')}, {_COLUMNS.sql(backend.connection)}"
    rows = lanes.fetch(f"SELECT {columns} {sql}", parameters, timeout)
    portion = [_Waiting(**_COLUMNS.values(row[1:], backend.connection)) for row in rows]
    blockers = {entry.id: _uuid(row[0]) for entry, row in zip(portion, rows, strict=True) if row[0]}
    keyed = [entry for entry in portion if entry.concurrency_key and entry.id not in blockers]
    blockers |= _in_line(keyed)
    if firsts := [entry.id for entry in keyed if entry.id not in blockers]:
        among, keys = backend.among_sql(firsts)
        ahead = concurrency_keys.ahead_in_line_sql()
        sql = f"SELECT e.id, {ahead} FROM {lanes.ENTRIES} e WHERE e.id {among}"
        blockers |= _pairs(lanes.fetch(sql, [db.time_parameter(clock.now()), *keys], timeout))
    return portion, blockers


def _in_line(keyed: list[_Waiting]) -> dict[UUID, UUID]:
    """Each waits for the one before it, so that the end of a run clears one note, not a whole key's."""
    now = clock.stored_now()
    line = sorted(keyed, key=lambda entry: (entry.concurrency_key, entry.scheduled_for or now, entry.id))
    return {
        entry.id: ahead.id
        for ahead, entry in pairwise(line)
        if ahead.concurrency_key == entry.concurrency_key
        and (ahead.attempts or ahead.earliest_start <= max(now, entry.earliest_start))
    }


def _note(blockers: dict[UUID, UUID]) -> None:
    """What was read without locks is written, and then checked under them."""
    with batch.joined(db.backend()) as joint:
        among, keys = joint.backend.among_sql([*{*blockers, *blockers.values()}])
        sql = f"SELECT e.id, e.status FROM {lanes.ENTRIES} e WHERE e.id {among}"
        rows = joint.select(f"{sql} {joint.backend.skip_locked_sql}", keys, pinned=True).rows
        locked = {_uuid(key): status for key, status in rows}
        noted = [key for key, blocker in blockers.items() if locked.get(key) == "ready" and blocker in locked]
        for key in noted:
            joint.update(JobQueueEntry, key, {"blocked_by": blockers[key]})
            joint.update(JobQueueEntry, blockers[key], {"blocks_others": True})
        if noted:
            _clear_outdated_among(noted)


def _clear_outdated_among(entry_ids: Sequence[UUID]) -> int:
    with batch.joined(db.backend()) as joint:
        among, keys = joint.backend.among_sql(entry_ids)
        return _clear_outdated(joint, f"{lanes.ENTRIES} e WHERE e.id {among}", keys)


def _clear_outdated(joint: batch.Batch, among: str, keys: list[object]) -> int:
    # It waits for no lock: the outcome of a run must not depend on someone's open transaction.
    sql = (
        f"SELECT e.id FROM {among} AND {_is_outdated_sql()} LIMIT {_PORTION} {joint.backend.skip_locked_sql}"
    )
    rows = joint.select(sql, [*keys, db.time_parameter(clock.now())], pinned=True).rows
    for (key,) in rows:
        joint.update(JobQueueEntry, _uuid(key), {"blocked_by": None})
    return len(rows)


def _is_outdated_sql() -> str:
    """Takes the time."""
    holds_key = f"""SELECT e.concurrency_key <> '' AND ahead.concurrency_key = e.concurrency_key
        AND (ahead.status = 'in_process' OR {concurrency_keys.goes_first_sql()})
        FROM {lanes.ENTRIES} ahead WHERE ahead.id = e.blocked_by"""
    return f"""e.status = 'ready'
        AND NOT COALESCE({prerequisites.first_unmet_sql("e")} = e.blocked_by OR ({holds_key}), FALSE)"""


def _pairs(rows: Rows) -> dict[UUID, UUID]:
    return {_uuid(key): _uuid(other) for key, other in rows if other}


def _uuid(key: object) -> UUID:
    return UUID(str(key))
