"""One round of delivery. Each recipient has a thread of its own, which never writes the queue's rows."""

import logging
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from django.db import connections

from .. import clock
from ..models import JobQueueState
from . import channels, deliveries, failures, recipients
from .failures import NotDelivered

logger = logging.getLogger("django_jobqueue")

#: Socket timeouts do not end a send to a server that answers a byte at a time; this does.
LONGEST_SEND_SECONDS = 120.0
#: No send starts later than this, so that the round ends before the dispatcher kills it as hung.
_ROUND_SECONDS = 300
#: Mail servers limit the connections per client.
_MAILS_AT_ONCE = 8
_POLL_SECONDS = 1.0


class _Sending(NamedTuple):
    delivery: deliveries.Delivery
    deadline: float


def deliver_due() -> None:
    """Send what is due, and return once each of those sends has succeeded or failed."""
    _Round().run()


class _Round:
    def __init__(self) -> None:
        self._since = clock.now()
        self._ends = time.monotonic() + _ROUND_SECONDS
        self._sending: dict[str, _Sending] = {}
        self._outcomes: SimpleQueue[tuple[deliveries.Delivery, NotDelivered | str]] = SimpleQueue()

    def run(self) -> None:
        self._start_sends()
        while self._sending:
            with suppress(Empty):
                self._record(*self._outcomes.get(timeout=_POLL_SECONDS))
            for sending in list(self._sending.values()):
                if time.monotonic() > sending.deadline and self._outcomes.empty():
                    timeout = NotDelivered(f"No answer within {LONGEST_SEND_SECONDS:g} seconds.")
                    self._record(sending.delivery, timeout)
            self._start_sends()

    def _start_sends(self) -> None:
        if time.monotonic() > self._ends or JobQueueState.current().environment_mismatch():
            return
        for destination in deliveries.due_destinations(self._since):
            if self._has_room_for(destination) and (delivery := deliveries.claim(destination, self._since)):
                self._sending[destination] = _Sending(delivery, time.monotonic() + LONGEST_SEND_SECONDS)
                threading.Thread(target=self._send, args=[delivery], daemon=True).start()

    def _has_room_for(self, destination: str) -> bool:
        mails = sum(other.startswith(recipients.EMAIL) for other in self._sending)
        is_mail = destination.startswith(recipients.EMAIL)
        return destination not in self._sending and not (is_mail and mails >= _MAILS_AT_ONCE)

    def _send(self, delivery: deliveries.Delivery) -> None:
        try:
            remark = channels.send(delivery.rows, is_known_to_filter=delivery.is_known_to_filter)
        except NotDelivered as failure:
            self._outcomes.put((delivery, failure))
        except Exception as error:
            self._outcomes.put((delivery, failures.of_exception(error)))
        else:
            self._outcomes.put((delivery, remark))
        finally:
            connections.close_all()  # An email backend may have opened one.

    def _record(self, delivery: deliveries.Delivery, outcome: NotDelivered | str) -> None:
        """Takes the failure, or the remark on a message that went out."""
        first = delivery.rows[0]
        if (sending := self._sending.get(first.destination)) and sending.delivery is delivery:
            del self._sending[first.destination]
        if isinstance(outcome, NotDelivered):
            logger.warning("A notification to %s was not delivered: %s", first.recipient, outcome)
            deliveries.record_failure(delivery, outcome)
        else:
            deliveries.record_success(delivery, outcome)
