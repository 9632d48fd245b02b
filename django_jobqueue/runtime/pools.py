"""Where the dispatcher's tickets go: to a cluster of its own, or to the project's."""

from __future__ import annotations

import gc
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

import psutil
from django_q.brokers import get_broker
from django_q.tasks import async_task

from ..conf import setting
from ..models import lanes
from . import cluster, forks
from .board import Board

logger = logging.getLogger("django_jobqueue")

#: How long a ticket may go unanswered before the cluster counts as stuck.
ANSWER_SECONDS = 5.0
#: A new cluster gets longer, since the machine may be busy starting other things.
START_SECONDS = 15.0
#: This many clusters in a row that never answered end `run_jobqueue`.
FAILED_STARTS = 5


class ClusterFailed(Exception):
    pass


class Pool(Protocol):
    descriptors: list[int]
    #: Turns in a row that found nothing to claim.
    fruitless: int

    def tend(self) -> bool:
        """Look after the workers. Says whether it is worth looking for work now."""

    def has_room(self) -> bool: ...

    def is_idle(self) -> bool: ...

    def send_ticket(self) -> None: ...

    def stop_by(self, deadline: float) -> None:
        """Start nothing more, and end running jobs by then. Safe in a signal handler."""

    def close(self) -> None: ...


@dataclass
class _Cluster:
    sentinel: int
    tickets: int
    lifeline: int
    started_at: float = field(default_factory=time.monotonic)
    retired_at: float = 0
    answered: bool = False
    members: list[psutil.Process] = field(default_factory=list)


class OwnPool:
    """Keeps one healthy cluster. The workers of a replaced one finish their jobs first."""

    def __init__(self, size: int, taker: lanes.Taker, print_line: Callable[[str], None] | None) -> None:
        self.fruitless = self._failed_starts = 0
        self._size, self._taker, self._print_line = size, taker, print_line
        self._board = Board()
        self._events, self._far_events = os.pipe()
        self._far_lifeline, self._lifeline = os.pipe()
        os.set_blocking(forks.private(self._events), False)
        os.set_blocking(self._far_events, False)
        forks.private(self._lifeline)
        self.descriptors = [self._events]
        self._unread = b""
        #: Workers in a turn, each with the time since which it has been frozen.
        self._busy: dict[int, float | None] = {}
        self._frozen: set[int] = set()
        self._ticket_sent_at: float | None = None
        self._claiming: int | None = None
        self._retired: list[_Cluster] = []
        self._stopping, self._inspected_at = False, 0.0
        self._cluster = self._start()

    def has_room(self) -> bool:
        return self._ticket_sent_at is None and self._claiming is None and len(self._busy) < self._size

    def is_idle(self) -> bool:
        return not self._busy and (self._ticket_sent_at is None or self._stopping)

    def send_ticket(self) -> None:
        self._ticket_sent_at = time.monotonic()
        with suppress(BrokenPipeError):
            os.write(self._cluster.tickets, b"t")

    def stop_by(self, deadline: float) -> None:
        self._stopping, self._board.deadline = True, deadline

    def tend(self) -> bool:
        news, now = self._read_events(), time.monotonic()
        if now - self._inspected_at > 0.5:
            self._inspected_at = now
            news |= self._inspect(now)
        return news

    def close(self) -> None:
        self._retire()
        forks.close(self._lifeline)
        patience = time.monotonic() + (0 if self._busy else ANSWER_SECONDS)
        while self._retired and time.monotonic() < patience:
            self._read_events()
            self._bury(time.monotonic())
            time.sleep(0.01)
        for old in self._retired:
            self._kill(old, spare=set())
            with suppress(ChildProcessError):
                os.waitpid(old.sentinel, 0)
        self._read_events()
        for descriptor in (self._events, self._far_events, self._far_lifeline):
            forks.close(descriptor)
        self._board.close()

    def _start(self) -> _Cluster:
        far_tickets, tickets = os.pipe()
        far_lifeline, lifeline = os.pipe()
        wiring = cluster.Wiring(
            tickets=far_tickets,
            events=self._far_events,
            cluster_lifeline=far_lifeline,
            dispatcher_lifeline=self._far_lifeline,
            board=self._board,
            taker=self._taker,
            size=self._size,
            prints_runs=self._print_line is not None,
        )
        forks.private(tickets)
        forks.private(lifeline)
        # A collection in a child would touch, and so copy, every page that it shares with this process.
        gc.freeze()
        sentinel = forks.start(lambda: cluster.run(wiring))
        os.close(far_tickets)
        os.close(far_lifeline)
        return _Cluster(sentinel, tickets, lifeline)

    def _retire(self) -> None:
        forks.close(self._cluster.lifeline)
        forks.close(self._cluster.tickets)
        self._cluster.retired_at = time.monotonic()
        self._retired.append(self._cluster)
        self._ticket_sent_at = self._claiming = None

    def _replace(self, reason: str) -> None:
        if self._stopping:
            return
        young = not self._cluster.answered and time.monotonic() - self._cluster.started_at < 2 * START_SECONDS
        self._failed_starts = self._failed_starts + 1 if young and self._ticket_sent_at else 0
        if self._failed_starts >= FAILED_STARTS:
            raise ClusterFailed(f"The django-q2 cluster failed {FAILED_STARTS} times in a row: {reason}.")
        logger.error("Replacing the django-q2 cluster: %s.", reason)
        self._retire()
        self._cluster = self._start()

    def _read_events(self) -> bool:
        news = False
        with suppress(BlockingIOError):
            *lines, self._unread = (self._unread + os.read(self._events, 1 << 16)).split(b"\n")
            printed = []
            for line in lines:
                pid, kind, text = line.decode(errors="replace").split(" ", 2)
                if kind == "line":
                    printed.append(text)
                else:
                    news |= self._hear(int(pid), kind, text)
            if printed and self._print_line:
                self._print_line("\n".join(printed))
        return news

    def _hear(self, pid: int, kind: str, text: str) -> bool:
        if kind == "member":
            for each in (self._cluster, *self._retired):
                if each.sentinel == pid:
                    with suppress(psutil.NoSuchProcess):
                        each.members.append(psutil.Process(int(text)))
            return False
        if kind == "busy":
            self._busy[pid], self._claiming = None, pid
            self._ticket_sent_at, self._cluster.answered = None, True
            return False
        if kind == "broken" and pid == self._cluster.sentinel:
            self._replace("one of its processes died")
        if kind == "idle":
            self._busy.pop(pid, None)
            self.fruitless = 0 if text else self.fruitless + 1
        if self._claiming == pid:
            self._claiming = None
        return True

    def _inspect(self, now: float) -> bool:
        before = (self._cluster, len(self._busy), self._claiming)
        for pid, frozen_since in list(self._busy.items()):
            state = forks.state(pid)
            self._busy[pid] = (frozen_since or now) if state == psutil.STATUS_STOPPED else None
            if state == "dead":
                del self._busy[pid]
            elif frozen_since and now - frozen_since > setting("LEASE_SECONDS"):
                # Left to thaw by itself: it may have an outcome to record.
                del self._busy[pid]
                self._frozen.add(pid)
                self._replace(f"worker {pid} is frozen")
        # A claim that takes this long must not keep the other workers from theirs.
        self._claiming = None
        patience = ANSWER_SECONDS if self._cluster.members else START_SECONDS
        if forks.has_ended(self._cluster.sentinel):
            self._replace("its sentinel died")
        elif self._ticket_sent_at and now - self._ticket_sent_at > patience:
            self._replace("it does not answer")
        self._bury(now)
        return before != (self._cluster, len(self._busy), self._claiming)

    def _bury(self, now: float) -> None:
        for old in list(self._retired):
            if forks.has_ended(old.sentinel) and not any(map(_lives, old.members)):
                self._retired.remove(old)
            elif now - old.retired_at > ANSWER_SECONDS:
                self._kill(old, spare=self._busy.keys() | self._frozen)

    def _kill(self, old: _Cluster, spare: set[int]) -> None:
        for member in old.members:
            if member.pid not in spare:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        if not any(member.pid in spare for member in old.members) and not forks.has_ended(old.sentinel):
            forks.kill(old.sentinel)


def _lives(process: psutil.Process) -> bool:
    return process.is_running() and forks.state(process.pid) != "dead"


class ProjectPool:
    """The project's own clusters. They never answer, so tickets are paced instead."""

    #: Tickets that may wait in the broker.
    BACKLOG = 8
    PACE_SECONDS = 0.1

    def __init__(self, taker: lanes.Taker) -> None:
        self.descriptors: list[int] = []
        self.fruitless = 0
        self._runner_id, self._sent_at, self._failing = str(taker.runner_id), 0.0, False
        self._next_regardless = 0.0
        logging.getLogger("django-q").setLevel(logging.WARNING)

    def tend(self) -> bool:
        return False

    def has_room(self) -> bool:
        return time.monotonic() - self._sent_at >= self.PACE_SECONDS

    def is_idle(self) -> bool:
        return True

    def send_ticket(self) -> None:
        self._sent_at = time.monotonic()
        try:
            broker = get_broker()
            if (broker.queue_size() or 0) < self.BACKLOG or time.monotonic() > self._next_regardless:
                # The backlog may be the project's own tasks, behind which a ticket must still line up.
                self._next_regardless = time.monotonic() + ANSWER_SECONDS * 6
                options = {"timeout": -1, "save": False, "ack_failure": True, "sync": False, "cached": False}
                task = "django_jobqueue.runtime.worker.take_ticket"
                async_task(task, self._runner_id, q_options={**options, "broker": broker})
        except Exception as error:
            if not self._failing:
                logger.error("The django-q2 broker takes no tickets: %s", error)
            self._failing, self._sent_at = True, time.monotonic() + 1
        else:
            self._failing = False

    def stop_by(self, deadline: float) -> None:
        """The clusters' shutdown is their own business."""

    def close(self) -> None:
        """Nothing was started."""
