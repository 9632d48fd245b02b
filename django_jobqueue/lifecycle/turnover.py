"""Recording outcomes and claiming the next runs, in one transaction.

The rules are in `finish` and `claim`. This module chooses when their rows are read, so that on PostgreSQL
the usual case takes two round trips: one that locks and reads, and one that writes and commits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .. import clock, db
from ..db import pipelines, run_notes, transactions
from ..models.entry import JobQueueEntry
from . import batch_status, finish, lanes, partitions, receivers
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
    #: See `Claiming.callbacks`.
    callbacks: Sequence[Callable[[], object]] = ()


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
        pipeline = pipelines.current(db.backend())
        assert pipeline
        pipeline.is_eager = False
        # django-cacheops has one in every transaction.
        usual_callbacks = len(transactions.commit_callbacks(pipeline.backend.connection))
        recording = finish.Recording(pipeline, _outcomes(ended)) if ended else None
        claiming = None
        if position and not compare_lanes and _may_lock_ahead(ended):
            closing = ended[-1][0].info.log_id if ended else 0
            claiming = Claiming(pipeline, claimant, position, count=count, closing=closing)
        entries = recording.apply() if recording else []
        batch_status.follow(entries, lambda: claiming.entries if claiming else [])
        if position is None or _has_work_after_commit(pipeline, usual_callbacks):
            return entries, None, False
        freed = recording.freed_slots if recording else []
        # What a receiver does about an outcome may change what starts next.
        is_outdated = claiming is None or pipeline.was_interrupted or _shares_key(claiming, ended)
        if is_outdated and not compare_lanes:
            claiming = Claiming(pipeline, claimant, position, count=count)
        if claiming and (claiming.apply(freed) or not ended):
            return entries, claiming, False
        for claiming in _in_best_lanes(pipeline, claimant, position.lane if compare_lanes else None, count):
            # Under these limits a lane that looked open often is not.
            lane = claiming.position.lane
            if claiming.apply(freed) or not (lane.rate_limit or lane.per_partition):
                return entries, claiming, True
        return entries, None, True

    with receivers.applying(receivers.ReceiverPolicy(may_retry=True)):
        entries, claiming, has_read_lanes = transactions.commit(step)
    if claiming is None:
        return Turnover(entries, [], has_read_lanes=has_read_lanes)
    runs = claiming.runs()
    return Turnover(
        entries, runs, claiming.position, claiming.has_put_aside, has_read_lanes, claiming.callbacks
    )


def record_at_once(ended: Sequence[tuple[Run, Outcome]]) -> list[JobQueueEntry | None]:
    """While a job runs, whose lease must be renewed: it raises rather than wait for a lock."""

    def step() -> list[JobQueueEntry | None]:
        with pipelines.joined(db.backend()) as pipeline:
            pipeline.is_eager = False
            return finish.Recording(pipeline, _outcomes(ended), wait=False).apply()

    with receivers.applying(receivers.ReceiverPolicy.beside_a_job(may_retry=True)):
        return transactions.commit_at_once(step)


def _outcomes(ended: Sequence[tuple[Run, Outcome]]) -> list[finish.Ended]:
    return [finish.Ended(run.entry.pk, run.info.log_id, outcome) for run, outcome in ended]


def _may_lock_ahead(ended: Sequence[tuple[Run, Outcome]]) -> bool:
    """Whether the next entries are likely to be the same before the outcomes are written as after."""
    return not any(outcome.cause or run.entry.blocks_others for run, outcome in ended)


def _shares_key(claiming: Claiming, ended: Sequence[tuple[Run, Outcome]]) -> bool:
    """Who goes first under a key is known only once its last run is recorded."""
    keys = {run.entry.concurrency_key for run, _outcome in ended} - {""}
    return bool(keys) and any(entry.concurrency_key in keys for entry in claiming.entries)


def _has_work_after_commit(pipeline: pipelines.Pipeline, usual: int) -> bool:
    """The project's callbacks must not keep a claimed job waiting."""
    callbacks = transactions.commit_callbacks(pipeline.backend.connection)[usual:]
    return any(getattr(callback, "func", None) is not run_notes.discard for callback in callbacks)


def _in_best_lanes(
    pipeline: pipelines.Pipeline, claimant: lanes.Claimant, guess: lanes.Lane | None, count: int
) -> Iterator[Claiming]:
    now = clock.now()
    found = pipeline.select(*lanes.due_lanes_sql(claimant, now), pinned=True)
    claiming = Claiming(pipeline, claimant, lanes.Position(guess), count=count) if guess else None
    due = lanes.positions_in(found.rows, claimant, now)
    for position in partitions.in_fair_order(pipeline.fetch, claimant, due):
        if claiming and guess and position.lane.is_claimed_like(guess):
            claiming.position = position
            yield claiming
        else:
            yield Claiming(pipeline, claimant, position, count=count)
