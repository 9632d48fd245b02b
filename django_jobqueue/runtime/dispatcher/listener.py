"""PostgreSQL's LISTEN, which only shortens the wait: polling finds the same work."""

import time
from contextlib import suppress

from django.db import Error

from ... import db
from ...db.postgresql import Subscription
from .. import forks

_RETRY_SECONDS = 5


class Listener:
    def __init__(self) -> None:
        self._subscription: Subscription | None = None
        self._possible = db.backend().can_notify
        self._next_try = 0.0

    @property
    def descriptors(self) -> list[int]:
        return [self._subscription.descriptor] if self._subscription else []

    def connect(self) -> bool:
        """Says whether it has just begun to listen."""
        if self._subscription or not self._possible or time.monotonic() < self._next_try:
            return False
        self._next_try = time.monotonic() + _RETRY_SECONDS
        with suppress(Error):
            self._subscription = Subscription(db.connection())
            forks.private(self._subscription.descriptor)
            self._possible = self._subscription.listen()
            if self._possible:
                return True
        self.close()
        return False

    def heard(self) -> bool:
        try:
            return self._subscription is not None and self._subscription.heard()
        except Error:
            # A notification may have been lost with the connection.
            self.close()
            return True

    def close(self) -> None:
        if self._subscription:
            forks.forget(self._subscription.descriptor)
            self._subscription.close()
        self._subscription = None
