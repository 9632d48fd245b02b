"""Work that must not delay dispatch. Each duty runs in a short-lived process of its own."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

from .. import notifications, retention
from ..models import database
from . import chores, connections, forks

logger = logging.getLogger("django_jobqueue")

#: A duty that hangs, perhaps in a receiver or a mail server, is killed after this long and tried again.
LONGEST_SECONDS = 600
_LONGEST_PAUSE = 30.0


def patrol() -> None:
    chores.refuse_unknown_objects()
    notifications.alert_late_runs()


def tidy() -> None:
    chores.recover_entries_without_a_run()
    retention.prune()


#: Duties that run when a dispatcher starts, and then every so many seconds.
ROUNDS: dict[Callable[[], None], float] = {patrol: 60, tidy: 3600}


@dataclass
class _Duty:
    pid: int | None = None
    started_at: float = -float("inf")
    reason: Hashable = None
    #: Grows while the duty leaves its reason unchanged, as when someone holds a lock on the row.
    pause: float = 0


class Duties:
    def __init__(self) -> None:
        self._duties: dict[str, _Duty] = {}

    def start(self, name: str, work: Callable[[], object], reason: Hashable) -> bool:
        """Start the duty unless it is running or resting. Says whether progress can be expected soon."""
        duty, now = self._duties.setdefault(name, _Duty()), time.monotonic()
        repeated = reason == duty.reason
        if duty.pid is None and (not repeated or now - duty.started_at >= duty.pause):
            duty.pause = min(duty.pause * 2, _LONGEST_PAUSE) if repeated else 0.25
            duty.reason, duty.started_at = reason, now
            try:
                duty.pid = forks.start(lambda: _perform(name, work))
            except OSError as error:
                # A job may have used up the machine's memory or processes for the moment.
                logger.error("The dispatcher's %s duty could not start: %s", name, error)
        return duty.pid is not None or duty.pause <= 1

    def start_rounds(self) -> None:
        for work, seconds in ROUNDS.items():
            if time.monotonic() - self._duties.get(work.__name__, _Duty()).started_at >= seconds:
                self.start(work.__name__, work, time.monotonic())

    def tend(self) -> bool:
        """Says whether a duty has ended."""
        ended = False
        for name, duty in self._duties.items():
            if duty.pid and forks.has_ended(duty.pid):
                duty.pid, ended = None, True
            elif duty.pid and time.monotonic() - duty.started_at > LONGEST_SECONDS:
                logger.error("The dispatcher's %s duty hangs, and is killed.", name)
                forks.kill(duty.pid)
        return ended

    def is_idle(self) -> bool:
        return not any(duty.pid for duty in self._duties.values())

    def close(self, patience: float = 2) -> None:
        deadline = time.monotonic() + patience
        while not self.is_idle() and time.monotonic() < deadline:
            time.sleep(0.01)
            self.tend()
        for duty in self._duties.values():
            if duty.pid:
                forks.kill(duty.pid)
                with suppress(ChildProcessError):
                    os.waitpid(duty.pid, 0)


def _perform(name: str, work: Callable[[], object]) -> None:
    forks.die_with_parent()
    connections.keep_open()
    connections.bound_silence(LONGEST_SECONDS)
    try:
        work()
    except connections.PASSING as error:
        logger.warning("The dispatcher's %s duty must wait for the database: %s", name, error)
    except Exception:
        logger.exception("The dispatcher's %s duty failed.", name)
    connections.discard(database.connection())
