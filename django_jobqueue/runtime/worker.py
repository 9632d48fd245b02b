"""What a django-q2 worker does with a ticket: claim, run and record, for as long as there is work."""

from __future__ import annotations

import logging
import os
import time
from typing import Any
from uuid import UUID

from .. import clock
from ..models import JobQueueEntry, database, lanes
from ..models.transitions import starting
from ..models.transitions.finishing import Outcome
from ..models.transitions.starting import Run
from . import connections, supervision
from .board import NEVER
from .executor import Executor

logger = logging.getLogger("django_jobqueue")

#: In a project's own cluster, the turn ends after this long, so that other tasks get the worker.
GUEST_TURN_SECONDS = 3


class Worker:
    """A guest in the project's own cluster. `run_jobqueue`'s cluster overrides the hooks."""

    def __init__(self, taker: lanes.Taker) -> None:
        self.taker = taker
        self._executor: Executor | None = None
        self._turn_ends = NEVER

    def may_start(self) -> bool:
        return time.monotonic() < self._turn_ends

    def shutdown_deadline(self) -> float:
        return NEVER

    def on_start(self) -> None:
        """A run was claimed."""

    def on_tick(self, changed: bool) -> None:
        """A job is still running."""

    def on_end(self, run: Run, outcome: Outcome, entry: JobQueueEntry | None, seconds: float) -> None:
        """An outcome was recorded."""

    def take_turn(self, seconds: float = NEVER) -> bool:
        """Says whether it got anything done."""
        self._turn_ends, worked = time.monotonic() + seconds, False
        try:
            while self.may_start():
                executor = self._ready_executor()
                leased_after = time.monotonic()
                claimed = self._claim()
                if not claimed:
                    break
                worked = True
                if isinstance(claimed, Run):
                    self._see_through(executor, claimed, leased_after)
        except Exception:
            logger.exception("A worker's turn failed.")
            self.close()
            connections.discard(database.connection())
        return worked

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.close()

    def _ready_executor(self) -> Executor:
        if self._executor is None or not self._executor.is_usable():
            self.close()
            self._executor = Executor()
        return self._executor

    def _claim(self) -> Run | bool:
        tried = False

        def claim_in(lane: lanes.Lane) -> Run | bool:
            nonlocal tried
            # An earlier try may have committed just as its connection broke.
            if tried and (run := starting.open_run_of(self.taker)):
                return run
            tried = True
            return self.may_start() and starting.claim(self.taker, lane)

        def claim_anywhere() -> Run | bool:
            if tried and (run := starting.open_run_of(self.taker)):
                return run
            for lane in lanes.survey(self.taker, clock.now()) if self.may_start() else ():
                if claimed := connections.transact(lambda: claim_in(lane)):  # noqa: B023
                    return claimed
            return False

        return connections.until_it_works(claim_anywhere, "claim work")

    def _see_through(self, executor: Executor, run: Run, leased_after: float) -> None:
        self.on_start()
        started = time.monotonic()
        outcome = supervision.Supervisor(
            executor, run, leased_after, shutdown_deadline=self.shutdown_deadline, on_tick=self.on_tick
        ).watch()
        seconds = time.monotonic() - started
        self.on_end(run, outcome, supervision.record(run, outcome), seconds)


_guests: dict[int, Worker] = {}


def take_ticket(runner_id: str | None = None, **later_options: Any) -> None:
    """The django-q2 task behind `--workers 0`. Tickets outlive deploys, so this name must stay."""
    worker = _guests.get(os.getpid()) or _guests.setdefault(os.getpid(), Worker(lanes.Taker()))
    worker.taker = lanes.Taker(runner_id=UUID(runner_id) if runner_id else None)
    worker.take_turn(GUEST_TURN_SECONDS)
