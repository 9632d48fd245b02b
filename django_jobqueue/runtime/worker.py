"""What a django-q2 worker does with a ticket: claim, run and record, for as long as there is work."""

from __future__ import annotations

import logging
import os
import time
from typing import Any
from uuid import UUID

from ..models import JobQueueEntry, database, lanes, prepared
from ..models.transitions.finishing import Outcome
from ..models.transitions.starting import Run
from . import connections, supervision
from .board import NEVER
from .executor import Executor
from .ledger import Ledger

logger = logging.getLogger("django_jobqueue")

#: In a project's own cluster, the turn ends after this long, so that other tasks get the worker.
GUEST_TURN_SECONDS = 3


class Worker:
    """A guest in the project's own cluster. `run_jobqueue`'s cluster overrides the hooks."""

    def __init__(self, taker: lanes.Taker) -> None:
        self.ledger = Ledger(taker, self.may_start)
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
            while self.may_start() or self.ledger.in_doubt:
                self._ready_executor()
                claimed = self.ledger.claim()
                if not claimed:
                    break
                worked = True
                if isinstance(claimed, Run):
                    self._see_through(claimed)
            prepared.unpin(database.connection())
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

    def _see_through(self, run: Run | None) -> None:
        """Run the job, and each one that is claimed together with the outcome of the last."""
        while run and (executor := self._executor):
            self.on_start()
            started = time.monotonic()
            outcome = supervision.Supervisor(
                executor,
                run,
                self.ledger.leased_after,
                shutdown_deadline=self.shutdown_deadline,
                on_tick=self.on_tick,
            ).watch()
            seconds = time.monotonic() - started
            goes_on = self.may_start() and executor.is_usable()
            entry, following = self.ledger.record(run, outcome, and_claim=goes_on)
            self.on_end(run, outcome, entry, seconds)
            run = following


_guests: dict[int, Worker] = {}


def take_ticket(runner_id: str | None = None, **later_options: Any) -> None:
    """The django-q2 task behind `--workers 0`. Tickets outlive deploys, so this name must stay."""
    worker = _guests.get(os.getpid()) or _guests.setdefault(os.getpid(), Worker(lanes.Taker()))
    worker.ledger.taker = lanes.Taker(runner_id=UUID(runner_id) if runner_id else None)
    worker.take_turn(GUEST_TURN_SECONDS)
