"""Recording outcomes and claiming the next runs, in one transaction.

The rules are in `finish` and `claim`. This module chooses when their rows are read, so that on PostgreSQL
the usual case takes two round trips: one that locks and reads, and one that writes and commits.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from .. import clock, db
from ..conf import setting
from ..db import batch, run_notes, transactions
from ..models.entry import JobQueueEntry
from . import finish, lanes, receivers
from .claim import Claiming, Run
from .finish import Outcome


class Turnover(NamedTuple):
    #: For each outcome, as `finish.Recording` gives them.
    entries: list[JobQueueEntry | None]
    runs: list[Run]
    #: Where the next claim goes on.
    position: lanes.Position | None = None
    has_put_aside: bool = False
    has_read_lanes: bool = False


def commit(
    claimant: lanes.Claimant,
    ended: Sequence[tuple[Run, Outcome]],
    position: lanes.Position | None,
    *,
    count: int = 1,
    compare_lanes: bool = False,
) -> Turnover:
    """Record the outcomes, and claim up to `count` entries at the position if there is one.

    It is tried once. After an error nothing was written, unless the commit itself went unanswered.
    """

    def step() -> tuple[list[JobQueueEntry | None], Claiming | None, bool]:
        joint = batch.current(db.backend())
        assert joint
        joint.is_eager = False
        # django-cacheops has one in every transaction.
        usual_callbacks = len(transactions.commit_callbacks(joint.backend.connection))
        recording = finish.Recording(joint, _outcomes(ended)) if ended else None
        claiming = None
        if position and not compare_lanes and _changes_nothing_for_others(ended, position):
            claiming = Claiming(joint, claimant, position, count=count)
        entries = recording.apply() if recording else []
        if position is None or _has_work_after_commit(joint, usual_callbacks):
            return entries, None, False
        freed = recording.freed_slots if recording else []
        # What a receiver does about an outcome may change what starts next.
        if not compare_lanes and (claiming is None or joint.was_interrupted):
            claiming = Claiming(joint, claimant, position, count=count)
        if claiming and (claiming.apply(freed) or not ended):
            return entries, claiming, False
        if claiming := _in_best_lane(joint, claimant, position.lane if compare_lanes else None, count):
            claiming.apply(freed)
        return entries, claiming, True

    with receivers.applying(receivers.ReceiverPolicy(may_retry=True)):
        entries, claiming, has_read_lanes = transactions.commit(step, try_again=lambda error: False)
    if claiming is None:
        return Turnover(entries, [])
    return Turnover(entries, claiming.runs(), claiming.position, claiming.has_put_aside, has_read_lanes)


def record_at_once(ended: Sequence[tuple[Run, Outcome]]) -> list[JobQueueEntry | None]:
    """While a job runs, whose lease must be renewed: it raises rather than wait for a lock."""

    def step() -> list[JobQueueEntry | None]:
        with batch.joined(db.backend()) as joint:
            joint.is_eager = False
            return finish.Recording(joint, _outcomes(ended), wait=False).apply()

    ends_by = time.monotonic() + setting("LEASE_SECONDS") / 3
    with receivers.applying(receivers.ReceiverPolicy(may_retry=True, ends_by=ends_by)):
        return transactions.commit_at_once(step)


def _outcomes(ended: Sequence[tuple[Run, Outcome]]) -> list[finish.Ended]:
    return [finish.Ended(run.entry.pk, run.info.log_id, outcome) for run, outcome in ended]


def _changes_nothing_for_others(ended: Sequence[tuple[Run, Outcome]], position: lanes.Position) -> bool:
    """Then the next entries can be locked before the outcomes are written."""
    frees_slot = ended and position.lane.limit
    return not frees_slot and not any(outcome.cause or run.entry.concurrency_key for run, outcome in ended)


def _has_work_after_commit(joint: batch.Batch, usual: int) -> bool:
    """The project's callbacks must not keep a claimed job waiting."""
    callbacks = transactions.commit_callbacks(joint.backend.connection)[usual:]
    return any(getattr(callback, "func", None) is not run_notes.discard for callback in callbacks)


def _in_best_lane(
    joint: batch.Batch, claimant: lanes.Claimant, guess: lanes.Lane | None, count: int
) -> Claiming | None:
    found = joint.select(*lanes.due_lanes_sql(claimant, clock.now()), pinned=True)
    claiming = Claiming(joint, claimant, lanes.Position(guess), count=count) if guess else None
    best = next(iter(lanes.positions(lanes.lanes_in(found.rows, claimant))), None)
    if best is None:
        return None
    if claiming is None or guess is None or best.lane[:3] != guess[:3]:
        return Claiming(joint, claimant, best, count=count)
    claiming.position = best
    return claiming
