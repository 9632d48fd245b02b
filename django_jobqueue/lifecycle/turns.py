"""Turns between a lane's partitions, in the order of their names and round again.

The lane's `JobQueueTurn` row names the partition that went last. A claim that finds the row locked reads it
all the same, and leaves the writing to the other: claims never wait for each other, and workers that claim at
the same instant may serve the same partition.
"""

from .. import clock, db
from ..db.pipelines import Pipeline
from ..models import JobQueueEntry, JobQueueTurn
from . import lanes, status
from .partitions import LAST_SQL, TURNS, lane_name, round_after, with_room


class Turn:
    """Making one asks the pipeline for the lane's row."""

    def __init__(self, pipeline: Pipeline, claimant: lanes.Claimant, position: lanes.Position) -> None:
        self._pipeline = pipeline
        self._claimant = claimant
        self._position = position
        self._served: str | None = None
        self._ask()

    def _ask(self) -> None:
        name = [lane_name(self._position.lane)]
        lock = self._pipeline.backend.skip_locked_sql
        self._locked = self._pipeline.select(f"SELECT id FROM {TURNS} e WHERE lane = %s {lock}", name)
        self._last = self._pipeline.select(LAST_SQL, name)

    def first_entry(self) -> list[JobQueueEntry]:
        """Of the next partition that can start one, and locked."""
        backend = self._pipeline.backend
        if not self._last.rows:
            row = JobQueueTurn(lane=lane_name(self._position.lane))
            backend.insert_if_missing(db.rows(JobQueueTurn), row, harmless_field="lane")
            self._ask()
        now = clock.now()
        ranges = round_after(self._last.rows[0][0] if self._last.rows else None)
        for partitions in with_room(self._pipeline.fetch, self._claimant, self._position, now, ranges):
            query = lanes.first_entries_sql(backend, self._claimant, self._position, now, among=partitions)
            if entries := status.LockedEntries(self._pipeline, *query, pinned=True).get():
                self._served = None if partitions is lanes.OF_RELEASE_1 else entries[0].partition
                return entries
        return []

    def pass_on(self) -> None:
        if self._locked.rows and self._served != self._last.rows[0][0]:
            self._pipeline.update(JobQueueTurn, self._locked.rows[0][0], {"last_partition": self._served})
