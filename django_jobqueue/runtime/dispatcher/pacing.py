"""Limiting the share of the dispatcher's time that a query takes, however many rows it must read."""

import time
from collections.abc import Callable
from uuid import UUID

from ...db import transactions


class PacedQuery:
    def __init__(self, read: Callable[..., list[UUID]], *, timeout: float, pause_factor: float) -> None:
        """It is next due after `pause_factor` times as long as it took."""
        self._read = read
        self._timeout = timeout
        self._pause_factor = pause_factor
        self._due_at = 0.0

    def read(self, *, at_once: bool) -> list[UUID]:
        """Empty if it is not due yet, or timed out."""
        began = time.monotonic()
        if began < self._due_at and not at_once:
            return []
        found = transactions.unless_slow(self._read, self._timeout)
        self._due_at = began + (time.monotonic() - began) * self._pause_factor
        return found or []
