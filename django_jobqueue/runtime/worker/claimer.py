"""A worker's bookkeeping: claiming runs and recording their outcomes, by the fastest way that is safe."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from functools import partial

from ... import clock, db
from ...lifecycle import claim, express, lanes
from ...lifecycle.claim import Run
from ...lifecycle.finish import Outcome
from ...models import JobQueueEntry
from .. import connections
from . import supervisor

logger = logging.getLogger("django_jobqueue")

#: For this long a worker goes on in the same lane without comparing it with the others again.
SAME_LANE_SECONDS = 0.1


class Claimer:
    def __init__(self, claimant: lanes.Claimant, may_start: Callable[[], bool]) -> None:
        self.claimant, self._may_start = claimant, may_start
        self._express = express.is_possible()
        self._express_claim: express.Claim | None = None
        self._lanes_read_at = 0.0
        #: A claim may have committed just as its connection broke.
        self.in_doubt = False
        #: A monotonic time from before the lease of the last claim was granted.
        self.leased_after = 0.0
        self._last_log_id = 0

    def claim(self) -> Run | bool:
        """`True` means that an entry was dealt with in another way, `False` that nothing can start."""
        self._express_claim = None
        claimed = connections.retry_while_unavailable(self._claim_anywhere, "claim work")
        if isinstance(claimed, Run):
            self._last_log_id = claimed.info.log_id
        return claimed

    def record(
        self, run: Run, outcome: Outcome, *, and_claim: bool
    ) -> tuple[JobQueueEntry | None, Run | None]:
        """Returns the entry as the outcome left it, and the next run if one came with the same commit."""
        held, self._express_claim = self._express_claim, None
        if held and not outcome.cause:
            goes_on = and_claim and time.monotonic() - self._lanes_read_at < SAME_LANE_SECONDS
            self.leased_after = time.monotonic()
            finished, following = self._finish_and_claim((held, outcome), held.position if goes_on else None)
            if following:
                self._last_log_id = following.info.log_id
            if finished:
                return finished, following
        return supervisor.record(run, outcome), None

    def _claim_anywhere(self) -> Run | bool:
        if self.in_doubt:
            run = connections.transact(self._run_in_doubt)
            self.in_doubt = False
            if run:
                return run
        if not self._may_start():
            return False
        self._lanes_read_at = self.leased_after = time.monotonic()
        due = lanes.due_lanes(self.claimant, clock.now())
        for lane, rival in zip(due, [*due[1:], None], strict=False):
            if self._express and lane.limit is None:
                until = rival.head if rival and rival.priority == lane.priority else None
                # A free entry needs no transaction, unless a receiver does.
                for only_free in (False,) if express.project_listens() else (True, False):
                    position = express.Position(lane, until, only_free=only_free)
                    if not self.in_doubt and (run := self._finish_and_claim(None, position)[1]):
                        return run
            claimed = connections.transact(partial(self._claim_in, lane))
            self.in_doubt = False
            if claimed:
                return claimed
        return False

    def _claim_in(self, lane: lanes.Lane) -> Run | bool:
        run = self._run_in_doubt() if self.in_doubt else None
        self.in_doubt = True
        return run or (self._may_start() and claim.start_next(self.claimant, lane))

    def _run_in_doubt(self) -> Run | None:
        return claim.open_run_of(self.claimant, self._last_log_id)

    def _finish_and_claim(
        self, ended: tuple[express.Claim, Outcome] | None, position: express.Position | None
    ) -> tuple[JobQueueEntry | None, Run | None]:
        try:
            finished, self._express_claim = express.finish_and_claim(self.claimant, ended, position)
        except Exception:
            # The general way does it again, and knows what to do about outages, receivers and broken rows.
            logger.debug("The one-statement path gave way.", exc_info=True)
            self.in_doubt = True
            connections.discard(db.connection())
            return None, None
        return finished, self._express_claim.run if self._express_claim else None
