"""Where the dispatcher's tickets go: to a cluster of its own, or to the project's."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

import psutil

from ...conf import setting
from ...lifecycle import lanes
from .. import forks
from ..cluster import members
from ..cluster.handle import ClusterHandle
from ..shared_memory import JobMemory


class ClusterFailed(Exception):
    pass


class Pool(Protocol):
    descriptors: list[int]
    #: Turns in a row that found nothing to claim.
    fruitless: int

    def poll(self) -> bool:
        """Look after the workers. Says whether it is worth looking for work now."""

    def has_room(self) -> bool: ...

    def is_idle(self) -> bool: ...

    def send_ticket(self) -> None: ...

    def stop_by(self, deadline: float) -> None:
        """Start nothing more, and end running jobs by then. Safe in a signal handler."""

    def close(self) -> None: ...


logger = logging.getLogger("django_jobqueue")

#: How long a ticket may go unanswered before the cluster counts as stuck.
ANSWER_SECONDS = 5.0
#: A new cluster gets longer, since the machine may be busy starting other things.
START_SECONDS = 15.0
#: This many clusters in a row that never answered end `run_jobqueue`.
FAILED_STARTS = 5


class OwnPool:
    """Keeps one healthy cluster. The workers of a replaced one finish their jobs first."""

    def __init__(self, size: int, claimant: lanes.Claimant, print_line: Callable[[str], None] | None) -> None:
        self.fruitless = self._failed_starts = 0
        self._size, self._claimant, self._print_line = size, claimant, print_line
        self._memory = JobMemory()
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
        self._retired: list[ClusterHandle] = []
        self._stopping, self._inspected_at = False, 0.0
        self._cluster = self._start()

    def has_room(self) -> bool:
        return self._ticket_sent_at is None and self._claiming is None and len(self._busy) < self._size

    def is_idle(self) -> bool:
        return not self._busy and (self._ticket_sent_at is None or self._stopping)

    def send_ticket(self) -> None:
        self._ticket_sent_at = time.monotonic()
        self._cluster.send_ticket()

    def stop_by(self, deadline: float) -> None:
        self._stopping, self._memory.deadline = True, deadline

    def poll(self) -> bool:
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
            self._remove_retired(time.monotonic())
            time.sleep(0.003)
        for old in self._retired:
            old.kill()
            with suppress(ChildProcessError):
                os.waitpid(old.sentinel, 0)
        self._read_events()
        for descriptor in (self._events, self._far_events, self._far_lifeline):
            forks.close(descriptor)
        self._memory.close()

    def _start(self) -> ClusterHandle:
        return ClusterHandle(
            partial(
                members.ClusterPipes,
                events=self._far_events,
                dispatcher_lifeline=self._far_lifeline,
                memory=self._memory,
                claimant=self._claimant,
                size=self._size,
                prints_runs=self._print_line is not None,
            )
        )

    def _retire(self) -> None:
        self._cluster.retire()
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
                    each.add_member(int(text))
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
        self._remove_retired(now)
        return before != (self._cluster, len(self._busy), self._claiming)

    def _remove_retired(self, now: float) -> None:
        for old in list(self._retired):
            if old.is_gone():
                self._retired.remove(old)
            elif now - old.retired_at > ANSWER_SECONDS:
                old.kill(spare=self._busy.keys() | self._frozen)
