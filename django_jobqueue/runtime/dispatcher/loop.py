"""The `run_jobqueue` process: it sleeps until something is due, then starts a worker or maintenance."""

import logging
import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial

from django.db import Error

from ... import clock, db, notifications, trouble
from ...conf import setting
from ...db import transactions
from ...lifecycle import lanes, maintenance, partitions
from ...models import JobQueueState
from .. import connections
from ..cluster.project_pool import ProjectPool
from ..shared_memory import NEVER
from .blocked_entries import BlockedEntries
from .console import Console
from .heartbeat import Heartbeat
from .listener import Listener
from .maintenance import MaintenanceProcesses, plan_again
from .pool import ClusterFailed, OwnPool, Pool
from .probes import ProbeDeadlines, ProbeServer
from .running_batches import RunningBatches
from .shutdown import Shutdown
from .troubles import Troubles

logger = logging.getLogger("django_jobqueue")

MAINTENANCE_SECONDS = 2.0
#: A burst ends after this many turns in a row found nothing that they could claim.
BURST_EMPTY_TURNS = 4
#: It waits this long for a rate limit's next start.
BURST_RATE_SECONDS = 10
#: `/live` fails once the dispatcher has been stuck this long; far later if it waits for the database.
STUCK_SECONDS = 30
STUCK_IN_DATABASE_SECONDS = 600
#: `/ready` fails once the database has not answered for this long.
READY_SECONDS = 8
#: A look for work that takes longer is given up, and left to the workers for the second of these times.
LOOK_SECONDS = 1.5
_WITHOUT_LOOKING_SECONDS = 30


class Dispatcher:
    def __init__(
        self,
        claimant: lanes.Claimant,
        workers: int,
        *,
        burst: bool,
        console: Console,
        print_line: Callable[[str], None] | None,
        probe_socket: socket.socket | None = None,
    ) -> None:
        self._claimant = claimant
        self._workers = workers
        self._burst = burst
        self._print_line = print_line
        self._console = console
        self._troubles = Troubles()
        self._heartbeat = Heartbeat(claimant, workers, self._troubles, brief=burst)
        self._maintenance = MaintenanceProcesses(self._heartbeat.give_workers_time)
        self._blocked = BlockedEntries(self._maintenance)
        self._batches = RunningBatches(self._maintenance)
        self._listener = Listener()
        self._pool: Pool | None = None
        self._shutdown = Shutdown(self._stop_by)
        self._deadlines = ProbeDeadlines()
        self._probes = ProbeServer(probe_socket, self._deadlines) if probe_socket else None
        self._look_at = self._maintenance_at = self._ticket_at = self._without_looking_until = 0.0
        self._work_is_due = self._maintenance_is_due = True
        self._rate_allows_soon = self._warned_of_environment = False

    def run(self) -> None:
        with ExitStack() as stack:
            signals = stack.enter_context(self._shutdown.handling_signals())
            stack.enter_context(connections.kept_open())
            db.backend().limit_silence(min(setting("LEASE_SECONDS"), 10))
            trouble.listener = self._troubles.note
            stack.callback(setattr, trouble, "listener", None)
            stack.callback(self._deadlines.close)
            if self._probes:
                stack.callback(self._probes.close)
            stack.callback(transactions.disconnect)
            stack.callback(self._heartbeat.record_stop)
            stack.callback(self._listener.close)
            stack.callback(self._maintenance.close)
            pool = self._pool = (
                OwnPool(self._workers, self._claimant, self._troubles, self._print_line)
                if self._workers
                else ProjectPool(self._claimant)
            )
            stack.callback(pool.close)
            if self._shutdown.has_begun:
                pool.stop_by(self._shutdown.grace_ends)
            self._step(pool)
            while not self._is_done(pool):
                self._sleep([signals, *pool.descriptors, *self._listener.descriptors], signals)
                self._step(pool)
            if self._work_is_due and not self._shutdown.has_begun and (shortage := self._shortage()):
                raise ClusterFailed(shortage)

    def _shortage(self) -> str | None:
        return self._troubles.present().get(trouble.CANNOT_START)

    def _is_done(self, pool: Pool) -> bool:
        if self._shutdown.has_begun:
            return pool.is_idle() or self._shutdown.is_overdue()
        nothing_due = not self._work_is_due or pool.empty_turns >= BURST_EMPTY_TURNS
        return (
            self._burst
            and nothing_due
            and not self._rate_allows_soon
            and not self._maintenance_is_due
            and pool.is_idle()
            and self._maintenance.is_idle()
        )

    def _step(self, pool: Pool) -> None:
        woken = self._listener.heard()
        turn_changed = pool.poll()
        maintenance_ended = self._maintenance.reap()
        now = time.monotonic()
        if woken and self._workers and pool.is_idle() and not (self._burst or self._shutdown.has_begun):
            # The worker looks for itself; looking here first would only delay the start.
            pool.send_ticket()
        if woken or turn_changed or maintenance_ended:
            self._look_at = 0
            self._work_is_due = True
            # Not at once, because this can happen thousands of times a second.
            self._maintenance_at = min(
                self._maintenance_at, now + (0 if self._burst or maintenance_ended else 0.2)
            )
        if woken or maintenance_ended:
            pool.empty_turns = 0
        if maintenance_ended:
            self._without_looking_until = 0
        self._deadlines.live_until = now + STUCK_IN_DATABASE_SECONDS
        self._console.keep_running()
        if self._probes:
            self._probes.keep_running()
        try:
            with db.backend().lock_timeout(200):
                self._dispatch(pool, now)
        except Error as error:
            self._look_again_after(error)
        self._deadlines.live_until = time.monotonic() + STUCK_SECONDS

    def _look_again_after(self, error: Error) -> None:
        self._maintenance_is_due = True
        self._look_at = self._maintenance_at = time.monotonic() + 0.25
        if transactions.is_busy(error):
            self._be_ready()
        elif self._burst and not self._heartbeat.has_had_contact:
            raise error
        else:
            self._deadlines.ready_until = 0
            self._heartbeat.note_outage(error)
            # If it has stalled too, nothing else would tell.
            self._listener.close()

    def _be_ready(self) -> None:
        self._deadlines.ready_until = time.monotonic() + READY_SECONDS
        if self._shutdown.has_begun or self._troubles.stop_work():
            self._deadlines.ready_until = 0

    def _dispatch(self, pool: Pool, now: float) -> None:
        stopping = self._shutdown.has_begun
        if now >= self._look_at and not stopping:
            self._offer_work(pool, now)
        if now >= self._maintenance_at:
            self._maintenance_at = now + MAINTENANCE_SECONDS
            self._heartbeat.beat()
            if not stopping:
                if self._listener.connect():
                    # Nothing has announced the work that came while it was not listening.
                    self._look_at = 0
                self._start_maintenance(pool)

    def _offer_work(self, pool: Pool, now: float) -> None:
        poll = setting("POLL_SECONDS")
        self._look_at = now + poll
        if not self._heartbeat.has_had_contact:
            self._heartbeat.beat()
            self._listener.connect()
        if not pool.has_room():
            if not self._workers:
                self._look_at = now + ProjectPool.PACE_SECONDS
            return
        wait = self._seconds_until_work()
        self._work_is_due = wait <= 0
        if not self._work_is_due:
            pool.empty_turns = 0
            self._look_at = now + min(poll, wait + time.monotonic() - now)
            return
        # What is due but cannot be claimed, such as a row that someone has locked, must not make us spin.
        not_before = self._ticket_at + (
            min(0.01 * 2 ** min(pool.empty_turns, 12), poll) if pool.empty_turns else 0
        )
        if self._burst and pool.empty_turns >= BURST_EMPTY_TURNS and self._shortage():
            return
        if now < not_before:
            self._look_at = not_before
            return
        self._ticket_at = now
        pool.send_ticket()
        if not self._workers:
            self._look_at = now + ProjectPool.PACE_SECONDS

    def _seconds_until_work(self) -> float:
        began = time.monotonic()
        self._rate_allows_soon = False
        if began < self._without_looking_until:
            return 0
        try:
            due = self._lanes_with_room()
        except Error as error:
            if not transactions.is_timeout(error):
                raise
            self._heartbeat.note_contact()
            self._without_looking_until = time.monotonic() + _WITHOUT_LOOKING_SECONDS
            message = (
                f"Looking for work takes more than {LOOK_SECONDS} s, so jobs start late. Is a table locked, "
                "or are many entries due whose object this dispatcher does not know?"
            )
            trouble.report(trouble.SLOW_LOOK, message, next_try_in=_WITHOUT_LOOKING_SECONDS)
            return 0
        finally:
            self._blocked.last_look_seconds = time.monotonic() - began
        self._rate_allows_soon = any(
            lane.waits_for_rate and _seconds_until(lane.head) <= BURST_RATE_SECONDS for lane in due
        )
        return _seconds_until(min((lane.head for lane in due), default=None))

    def _lanes_with_room(self) -> list[lanes.Lane]:
        now = clock.now()
        return [
            lane
            for lane in lanes.due_lanes(self._claimant, now, lanes.HORIZON, timeout=LOOK_SECONDS)
            if not partitions.is_saturated(self._claimant, lane, now, timeout=LOOK_SECONDS)
        ]

    def _start_maintenance(self, pool: Pool) -> None:
        asked_at = time.monotonic()
        due = maintenance.read_due()
        self._heartbeat.note_contact()
        self._heartbeat.note_database_time(due.database_time, asked_at)
        self._be_ready()
        self._maintenance_is_due = False
        if due.is_other_environment:
            if not self._warned_of_environment:
                logger.error("%s", JobQueueState.current().environment_mismatch())
            self._warned_of_environment = True
            return
        self._warned_of_environment = False
        if due.has_lapsed_leases:
            self._maintenance_is_due = self._heartbeat.has_only_begun
            if lost := self._heartbeat.lost_runs():
                recover = partial(maintenance.recover_runs, lost, self._heartbeat.lapsed_by)
                self._maintenance_is_due |= self._maintenance.start("recovery", recover, lost)
        self._repair_after_clock_steps()
        self._at(due.transition_at, "transitions", maintenance.expire_and_resume)
        self._at(due.delivery_at, "delivery", notifications.deliver_due)
        self._maintenance.start_rounds()
        self._blocked.note_if_many(is_busy=not pool.is_idle())
        may_exit = self._burst and pool.is_idle()
        if due.has_blocked:
            self._maintenance_is_due |= self._blocked.clear_if_outdated(at_once=may_exit)
        if due.has_running_batches:
            self._maintenance_is_due |= self._batches.settle_if_due(at_once=may_exit)
        if self._maintenance_is_due or due.has_lapsed_leases:
            self._maintenance_at = min(self._maintenance_at, time.monotonic() + 0.5)

    def _repair_after_clock_steps(self) -> None:
        clocks = self._heartbeat.clocks
        if clocks.own_was_set_back:
            clocks.own_was_set_back = False
            self._maintenance.start("planning", plan_again, time.monotonic())
        if clocks.databases_was_set_back:
            clocks.databases_was_set_back = False
            shorten = partial(maintenance.shorten_leases, setting("LEASE_SECONDS"))
            self._maintenance.start("leases", shorten, time.monotonic())

    def _at(self, due: datetime | None, name: str, work: Callable[[], object]) -> None:
        if (wait := _seconds_until(due)) <= 0:
            self._maintenance_is_due |= self._maintenance.start(name, work, due)
        else:
            self._maintenance_at = min(self._maintenance_at, time.monotonic() + wait)

    def _sleep(self, descriptors: list[int], signals: int) -> None:
        stopping = self._shutdown.has_begun
        until = time.monotonic() + 0.1 if stopping else min(self._look_at, self._maintenance_at)
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        poller.poll(min(max(until - time.monotonic(), 0), 1) * 1000)
        with suppress(BlockingIOError):
            os.read(signals, 4096)

    def _stop_by(self, deadline: float) -> None:
        self._deadlines.ready_until = 0
        if self._pool:
            self._pool.stop_by(deadline)


def _seconds_until(moment: datetime | None) -> float:
    return NEVER if moment is None else (moment - clock.now()).total_seconds()
