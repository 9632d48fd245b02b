"""`--workers 0`: tickets for the project's own django-q2 clusters."""

import logging
import time

from django_q.brokers import get_broker
from django_q.tasks import async_task

from ...db import transactions
from ...lifecycle import lanes

logger = logging.getLogger("django_jobqueue")

_TASK = "django_jobqueue.runtime.worker.take_ticket"
_OPTIONS = {"timeout": -1, "save": False, "ack_failure": True, "sync": False, "cached": False}
#: How often a ticket lines up behind a backlog that moves, which may be of the project's own tasks.
_BACKLOG_PACE_SECONDS = 2


class ProjectPool:
    """The clusters never answer, so tickets are paced instead."""

    #: Tickets that may wait in the broker.
    BACKLOG = 8
    PACE_SECONDS = 0.1

    def __init__(self, claimant: lanes.Claimant) -> None:
        self.descriptors: list[int] = []
        self.empty_turns = 0
        self._runner_id = str(claimant.runner_id)
        self._failing = False
        self._tried_at = self._sent_at = 0.0
        self._backlog_left = 0
        logging.getLogger("django-q").setLevel(logging.WARNING)

    def poll(self) -> bool:
        return False

    def has_room(self) -> bool:
        return time.monotonic() - self._tried_at >= self.PACE_SECONDS

    def is_idle(self) -> bool:
        return True

    def send_ticket(self) -> None:
        now = self._tried_at = time.monotonic()
        try:
            broker = get_broker()
            backlog = broker.queue_size() or 0
            moved = backlog != self._backlog_left
            if backlog < self.BACKLOG or (moved and now - self._sent_at > _BACKLOG_PACE_SECONDS):
                async_task(_TASK, self._runner_id, q_options={**_OPTIONS, "broker": broker})
                self._sent_at = now
                self._backlog_left = backlog + 1
        except Exception as error:
            if transactions.is_busy(error):
                return
            if not self._failing:
                logger.exception(
                    "The django-q2 broker takes no tickets, or a pre_enqueue receiver refuses them: %r", error
                )
            self._failing = True
            self._tried_at = time.monotonic() + 1
        else:
            self._failing = False

    def stop_by(self, deadline: float) -> None:
        """The clusters' shutdown is their own business."""

    def close(self) -> None:
        """Nothing was started."""
