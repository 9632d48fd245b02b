"""Work that must not delay dispatch. Each task runs in a short-lived process of its own."""

import logging
import os
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from ... import db, notifications, trouble
from ...conf import LONGEST_LEASE, setting
from ...db import transactions
from ...lifecycle import batch_status, blocking, checkpoints, maintenance, slots
from ...monitoring import retention
from .. import connections, forks

logger = logging.getLogger("django_jobqueue")

#: A task that hangs is killed after this long plus a receiver's time limit, and tried again.
LONGEST_SECONDS = 600
_LONGEST_PAUSE = 30.0


def alert_and_refuse() -> None:
    blocking.clear_outdated()
    slots.free_those_of_closed_runs()
    maintenance.plan_again_after_wrong_clock(only_recurring=True)
    maintenance.refuse_unknown_objects()
    maintenance.settle_batches(batch_status.worth_a_look())
    notifications.alert_late_runs()


def plan_again() -> None:
    for only_recurring in (True, False):
        maintenance.plan_again_after_wrong_clock(only_recurring=only_recurring)


def repair_and_prune() -> None:
    maintenance.recover_entries_without_a_run()
    maintenance.shorten_leases(LONGEST_LEASE)
    maintenance.plan_again_after_wrong_clock(only_recurring=False)
    checkpoints.prune()
    retention.prune()


#: Tasks that run when a dispatcher starts, and then every so many seconds.
ROUNDS: dict[Callable[[], None], float] = {alert_and_refuse: 60, repair_and_prune: 3600}


@dataclass
class _Task:
    pid: int | None = None
    started_at: float = -float("inf")
    reason: Hashable = None
    #: Grows while the task leaves its reason unchanged, as when someone holds a lock on the row.
    pause: float = 0


class MaintenanceProcesses:
    def __init__(self, on_outage: Callable[[], None]) -> None:
        """`on_outage` is called when the database refused recovery's writes, as it may the workers'."""
        self._on_outage = on_outage
        self._tasks: dict[str, _Task] = {}

    def start(self, name: str, work: Callable[[], object], reason: Hashable) -> bool:
        """Start the task unless it is running or backing off. Says whether progress can be expected soon."""
        task = self._tasks.setdefault(name, _Task())
        now = time.monotonic()
        repeated = reason == task.reason
        if task.pid is None and (not repeated or now - task.started_at >= task.pause):
            task.pause = min(task.pause * 2, _LONGEST_PAUSE) if repeated else 0.25
            task.reason = reason
            task.started_at = now
            try:
                task.pid = forks.start(lambda: _perform(name, work))
            except OSError as error:
                # A job may have used up the machine's memory or processes for the moment.
                message = f"The maintenance task {name} could not start: {error}"
                trouble.report(trouble.CANNOT_START, message, next_try_in=min(task.pause, _LONGEST_PAUSE))
        return task.pid is not None or task.pause <= 1

    def start_rounds(self) -> None:
        for work, seconds in ROUNDS.items():
            if time.monotonic() - self._tasks.get(work.__name__, _Task()).started_at >= seconds:
                self.start(work.__name__, work, time.monotonic())

    def reap(self) -> bool:
        """Says whether a task has ended."""
        ended = False
        longest = LONGEST_SECONDS + (setting("RECEIVER_TIMEOUT_SECONDS") or 0)
        for name, task in self._tasks.items():
            if task.pid and (code := forks.exit_code(task.pid)) is not None:
                task.pid = None
                ended = True
                if code == os.EX_TEMPFAIL and name == "recovery":
                    self._on_outage()
            elif task.pid and time.monotonic() - task.started_at > longest:
                logger.error("The maintenance task %s hangs, and is killed.", name)
                forks.kill(task.pid)
        return ended

    def is_idle(self) -> bool:
        return not any(task.pid for task in self._tasks.values())

    def close(self, patience: float = 2) -> None:
        deadline = time.monotonic() + patience
        while not self.is_idle() and time.monotonic() < deadline:
            time.sleep(0.01)
            self.reap()
        for task in self._tasks.values():
            if task.pid:
                forks.kill(task.pid)
                forks.reap(task.pid)


def _perform(name: str, work: Callable[[], object]) -> None:
    forks.die_with_parent()
    connections.keep_open()
    # Only the rounds have statements that take long.
    db.backend().limit_silence(LONGEST_SECONDS if work in ROUNDS else setting("LEASE_SECONDS"))
    try:
        work()
    except transactions.TRANSIENT as error:
        logger.warning("The maintenance task %s must wait for the database: %s", name, error)
        forks.exit_now(os.EX_TEMPFAIL)
    except Exception:
        logger.exception("The maintenance task %s failed.", name)
    transactions.disconnect()
