"""The inside of `run_jobqueue`'s own django-q2 cluster: its broker, its sentinel and its workers."""

from __future__ import annotations

import logging
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from django_q.brokers import Broker
from django_q.cluster import Sentinel
from django_q.conf import Conf
from django_q.monitor import monitor
from django_q.pusher import pusher
from django_q.signals import post_spawn
from django_q.signing import SignedPackage

from ... import db, processes, trouble
from ...conf import setting
from ...lifecycle import lanes, receiver_timeout
from ...lifecycle.claim import Run
from ...lifecycle.finish import Outcome
from ...models import JobQueueEntry
from .. import connections, forks
from ..shared_memory import NEVER, JobMemory
from ..worker.loop import Worker
from . import run_lines, task_signals

_LINE_DELAY_SECONDS = 0.2
_WATCH_SECONDS = 5


@dataclass(frozen=True)
class ClusterPipes:
    """The cluster's ends of the pipes to and from the dispatcher, and what else it inherits."""

    tickets: int
    events: int
    #: Nothing is written to these two. The first closes when the cluster is retired, which tells its
    #: processes to exit. The second closes when the dispatcher has gone.
    cluster_exit_pipe: int
    dispatcher_exit_pipe: int
    #: Once a shutdown has begun, its deadline is when running jobs must have ended.
    memory: JobMemory
    claimant: lanes.Claimant
    size: int
    prints_runs: bool


def is_closed(exit_pipe: int, seconds: float | None = 0) -> bool:
    poller = select.poll()
    poller.register(exit_pipe, select.POLLIN)
    return bool(poller.poll(None if seconds is None else seconds * 1000))


class Events:
    """Lines to the dispatcher. Each write is atomic, so no lock is shared that a kill could leave held."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._waiting: list[bytes] = []

    def add(self, kind: str, text: str = "") -> None:
        line = f"{os.getpid()} {kind} {text}".encode(errors="replace")
        self._waiting.append(line[: select.PIPE_BUF - 1] + b"\n")

    def send(self, kind: str, text: str = "") -> None:
        self.add(kind, text)
        while not self.flush():
            time.sleep(0.01)

    def send_trouble(self, report: trouble.Trouble) -> None:
        """From any thread. It is dropped if the pipe is full, and comes again."""
        alone = Events(self._pipe)
        alone.add("trouble", f"{report.code} {report.seconds} {report.message}")
        alone.flush()

    def flush(self) -> bool:
        """Never blocks. Says whether everything went out."""
        while self._waiting:
            count = size = 0
            while (
                count < len(self._waiting) and (size := size + len(self._waiting[count])) <= select.PIPE_BUF
            ):
                count += 1
            try:
                with suppress(BrokenPipeError):
                    os.write(self._pipe, b"".join(self._waiting[:count]))
            except BlockingIOError:
                return False
            del self._waiting[:count]
        return True


class TicketBroker(Broker):  # type: ignore[misc]
    """Each byte in the pipe is one ticket. All tickets are alike, so one is signed for all."""

    def __init__(self, tickets: int) -> None:
        super().__init__("django_jobqueue")
        self._tickets = tickets
        task = {"id": uuid4().hex, "name": "ticket", "func": take_ticket, "args": (), "kwargs": {}}
        self._ticket = SignedPackage.dumps({**task, "timeout": -1, "save": False}, compressed=False)

    @staticmethod
    def get_cache() -> None:
        return None

    def dequeue(self) -> list[tuple[None, str]]:
        if not (tickets := os.read(self._tickets, 64)):
            forks.exit_now(0)
        return [(None, self._ticket)] * len(tickets)


class ClusterWorker(Worker):
    """A worker of this cluster. It goes on while there is work, and tells the dispatcher."""

    current: ClusterWorker

    def __init__(self, pipes: ClusterPipes) -> None:
        super().__init__(replace(pipes.claimant, holder=processes.identity()))
        self._pipes = pipes
        self._events = Events(pipes.events)
        self._in_turn = threading.Lock()
        self._retired = False
        self._announced = False
        self._orphan_deadline = NEVER
        self._flushed_at = 0.0
        trouble.listener = self._events.send_trouble
        # Forked first: the thread below makes forking less safe, and the first job starts sooner.
        self.prepare_job_process()
        _when_closed(pipes.cluster_exit_pipe, self._retire, receiver_timeout.report_if_stuck)

    def answer(self) -> None:
        with self._in_turn:
            self._announced = False
            self._events.send("busy")
            while self.may_start() and time.monotonic() < self.backs_off_until:
                time.sleep(0.02)
            self._events.send("idle", "worked" if self.take_turn() else "")

    def may_start(self) -> bool:
        return not self._retired and self._pipes.memory.deadline == NEVER

    def shutdown_deadline(self) -> float:
        if self._retired and self._orphan_deadline == NEVER and is_closed(self._pipes.dispatcher_exit_pipe):
            self._orphan_deadline = time.monotonic() + setting("SHUTDOWN_GRACE_SECONDS")
        return min(self._pipes.memory.deadline, self._orphan_deadline)

    def on_start(self) -> None:
        if not self._announced:
            self._announced = True
            self._events.add("claimed")
            self._flushed_at = 0
        if time.monotonic() - self._flushed_at > _LINE_DELAY_SECONDS:
            self.on_tick(False)

    def on_tick(self, changed: bool) -> None:
        self._flushed_at = time.monotonic()
        self._events.flush()

    def on_end(self, run: Run, outcome: Outcome, entry: JobQueueEntry | None, seconds: float) -> None:
        if self._pipes.prints_runs:
            self._events.add("line", run_lines.describe(run, outcome, entry, seconds))

    def _retire(self) -> None:
        self._retired = True
        with self._in_turn:
            self.close()
            forks.exit_now(0)


def take_ticket() -> None:
    with task_signals.unmuted():
        ClusterWorker.current.answer()


def _when_closed(
    exit_pipe: int, then: Callable[[], object], meanwhile: Callable[[], None] | None = None
) -> None:
    def wait() -> None:
        while not is_closed(exit_pipe, _WATCH_SECONDS if meanwhile else None):
            if meanwhile:
                meanwhile()
        then()

    try:
        threading.Thread(target=wait, daemon=True).start()
    except RuntimeError as error:  # at the process limit
        report_no_cluster(error)
        forks.exit_now(1)


class OwnSentinel(Sentinel):  # type: ignore[misc]
    """Gives up at the first death: a killed member may have left the cluster's shared queues locked."""

    def __init__(self, pipes: ClusterPipes) -> None:
        self._pipes = pipes
        broker = TicketBroker(pipes.tickets)
        super().__init__(threading.Event(), threading.Event(), uuid4(), broker, start=False)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def spawn_pusher(self) -> Any:
        return self.spawn_process(
            self._run_until_retired, pusher, self.task_queue, self.event_out, self.broker
        )

    def spawn_monitor(self) -> Any:
        return self.spawn_process(self._run_until_retired, monitor, self.result_queue, self.broker)

    def _run_until_retired(self, target: Callable[..., None], *args: Any) -> None:
        task_signals.mute()
        _when_closed(self._pipes.cluster_exit_pipe, lambda: forks.exit_now(0))
        target(*args)

    def guard(self) -> None:
        members = [*self.pool, self.monitor, self.pusher]
        events = Events(self._pipes.events)
        for member in members:
            events.send("member", str(member.pid))
        while not is_closed(self._pipes.cluster_exit_pipe, 0.5):
            if not all(member.is_alive() for member in members):
                events.send("broken")
                break
        for member in members:
            member.join()


def run(pipes: ClusterPipes) -> None:
    """The sentinel process."""
    connections.keep_open()
    db.backend().limit_silence(setting("LEASE_SECONDS"))
    trouble.listener = Events(pipes.events).send_trouble
    logging.getLogger("django-q").setLevel(logging.WARNING)
    Conf.WORKERS = pipes.size
    Conf.QUEUE_LIMIT = 0
    Conf.RECYCLE = Conf.MAX_RSS = Conf.CPU_AFFINITY = 0

    def start_worker(**kwargs: object) -> None:
        # A task with `sync` sends this signal too, in the job or receiver that runs it.
        post_spawn.disconnect(start_worker)
        ClusterWorker.current = ClusterWorker(pipes)
        task_signals.mute()

    post_spawn.connect(start_worker, weak=False)
    # django-q2 briefly restores SIGTERM's default, under which a signal to the group would kill it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    sentinel = OwnSentinel(pipes)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    try:
        sentinel.start()
    except OSError as error:
        report_no_cluster(error)


def report_no_cluster(error: Exception) -> None:
    trouble.report(trouble.CANNOT_START, f"Jobs cannot start. The workers could not be started: {error}")
