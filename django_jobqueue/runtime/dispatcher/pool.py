"""`run_jobqueue`'s own workers: counting the busy ones, and replacing a cluster that is broken."""

import gc
import logging
import os
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial

import psutil

from ... import trouble
from ...conf import setting
from ...lifecycle import lanes
from .. import forks
from ..cluster import members
from ..cluster.project_pool import ProjectPool
from ..shared_memory import JobMemory
from .troubles import Troubles


class ClusterFailed(Exception):
    pass


logger = logging.getLogger("django_jobqueue")

#: How long a ticket may go unanswered before the cluster counts as stuck.
ANSWER_SECONDS = 5.0
#: A new cluster gets longer, since the machine may be busy starting other things.
START_SECONDS = 15.0
#: This many clusters in a row that never answered end `run_jobqueue`.
FAILED_STARTS = 5
#: How often a cluster is started while the machine lacks processes.
_SHORTAGE_PACE_SECONDS = 2


def _pipe(far: ExitStack, own: ExitStack) -> tuple[int, int]:
    far_end, own_end = os.pipe()
    far.callback(os.close, far_end)
    own.callback(forks.close, forks.private(own_end))
    return far_end, own_end


class ClusterHandle:
    """One django-q2 cluster, from its start until none of its processes is left."""

    def __init__(self) -> None:
        """It counts as retired until it has started."""
        self.started_at = self.retired_at = time.monotonic()
        self.sentinel = 0
        self.answered = False
        self.members: list[psutil.Process] = []

    def start(self, pipes: Callable[..., members.ClusterPipes]) -> None:
        """`pipes` is called with the two pipes that are made here, and adds the rest."""
        with ExitStack() as own, ExitStack() as far:
            far_tickets, self._tickets = _pipe(far, own)
            far_exit_pipe, self._exit_pipe = _pipe(far, own)
            # A collection in a child would touch, and so copy, every page that it shares with this process.
            gc.freeze()
            self.sentinel = forks.start(
                lambda: members.run(pipes(tickets=far_tickets, cluster_exit_pipe=far_exit_pipe))
            )
            own.pop_all()
        self.retired_at = 0.0

    def add_member(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            self.members.append(psutil.Process(pid))

    def send_ticket(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._tickets, b"t")

    def retire(self) -> None:
        """Its processes exit, each worker once its present job has ended."""
        if not self.retired_at:
            self.retired_at = time.monotonic()
            forks.close(self._exit_pipe)
            forks.close(self._tickets)

    def is_gone(self) -> bool:
        return forks.has_ended(self.sentinel) and not any(
            member.is_running() and forks.state(member.pid) != "dead" for member in self.members
        )

    def kill(self, spare: Collection[int] = ()) -> None:
        for member in self.members:
            if member.pid not in spare:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        if not any(member.pid in spare for member in self.members) and not forks.has_ended(self.sentinel):
            forks.kill(self.sentinel)


class OwnPool:
    """Keeps one healthy cluster. The workers of a replaced one finish their jobs first."""

    def __init__(
        self,
        size: int,
        claimant: lanes.Claimant,
        troubles: Troubles,
        print_line: Callable[[str], None] | None,
    ) -> None:
        #: A turn is all that a worker does for one ticket. This many in a row found nothing to claim.
        self.empty_turns = 0
        self._failed_starts = 0
        self._size = size
        self._troubles = troubles
        self._replace_after = 0.0
        self._claimant = claimant
        self._print_line = print_line
        # Shared with the workers for its deadline alone, which a shutdown sets.
        self._memory = JobMemory()
        self._events, self._far_events = os.pipe()
        self._far_exit_pipe, self._exit_pipe = os.pipe()
        os.set_blocking(forks.private(self._events), False)
        os.set_blocking(self._far_events, False)
        forks.private(self._exit_pipe)
        self.descriptors = [self._events]
        self._unread = b""
        #: Workers in a turn, each with the time since which it has been frozen.
        self._busy: dict[int, float | None] = {}
        self._frozen: set[int] = set()
        self._ticket_sent_at: float | None = None
        self._claiming: int | None = None
        self._retired: list[ClusterHandle] = []
        self._stopping = False
        self._inspected_at = 0.0
        self._start()

    def has_room(self) -> bool:
        is_asked = self._ticket_sent_at is not None or self._claiming is not None
        return not (is_asked or self._cluster.retired_at) and len(self._busy) < self._size

    def is_idle(self) -> bool:
        return not self._busy and (self._ticket_sent_at is None or self._stopping)

    def send_ticket(self) -> None:
        if not self._cluster.retired_at:
            self._ticket_sent_at = time.monotonic()
            self._cluster.send_ticket()

    def stop_by(self, deadline: float) -> None:
        """Start nothing more, and end running jobs by then. Safe in a signal handler."""
        self._stopping = True
        self._memory.deadline = deadline

    def poll(self) -> bool:
        """Look after the workers. Says whether it is worth looking for work now."""
        news = self._read_events()
        now = time.monotonic()
        if now - self._inspected_at > 0.5:
            self._inspected_at = now
            news |= self._inspect(now)
        return news

    def close(self) -> None:
        self._retire()
        forks.close(self._exit_pipe)
        patience = time.monotonic() + (0 if self._busy else ANSWER_SECONDS)
        while self._retired and time.monotonic() < patience:
            self._read_events()
            self._remove_retired(time.monotonic())
            time.sleep(0.003)
        for old in self._retired:
            old.kill()
            forks.reap(old.sentinel)
        self._read_events()
        for descriptor in (self._events, self._far_events, self._far_exit_pipe):
            forks.close(descriptor)
        self._memory.close()

    def _start(self) -> None:
        self._replace_after = time.monotonic() + _SHORTAGE_PACE_SECONDS
        self._cluster = ClusterHandle()
        pipes = partial(
            members.ClusterPipes,
            events=self._far_events,
            dispatcher_exit_pipe=self._far_exit_pipe,
            memory=self._memory,
            claimant=self._claimant,
            size=self._size,
            prints_runs=self._print_line is not None,
        )
        try:
            self._cluster.start(pipes)
        except OSError as error:
            members.report_no_cluster(error)

    def _retire(self) -> None:
        if not self._cluster.retired_at:
            self._cluster.retire()
            self._retired.append(self._cluster)
        self._ticket_sent_at = self._claiming = None

    def _replace(self, reason: str) -> None:
        if self._stopping or self._cluster.retired_at:
            return
        young = not self._cluster.answered and time.monotonic() - self._cluster.started_at < 2 * START_SECONDS
        # Exiting would end the running jobs, and cure no shortage.
        is_shortage = trouble.CANNOT_START in self._troubles.present()
        self._failed_starts = (
            self._failed_starts + 1 if young and self._ticket_sent_at and not is_shortage else 0
        )
        if self._failed_starts >= FAILED_STARTS:
            raise ClusterFailed(f"The django-q2 cluster failed {FAILED_STARTS} times in a row: {reason}.")
        logger.error("Replacing the django-q2 cluster: %s.", reason)
        self._retire()
        if not is_shortage:
            self._start()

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
                    news |= self._handle_event(int(pid), kind, text)
            if printed and self._print_line:
                self._print_line("\n".join(printed))
        return news

    def _handle_event(self, pid: int, kind: str, text: str) -> bool:
        if kind == "member":
            for each in (self._cluster, *self._retired):
                if each.sentinel == pid:
                    each.add_member(int(text))
            return False
        if kind == "trouble":
            code, seconds, message = text.split(" ", 2)
            self._troubles.note(trouble.Trouble(code, message, float(seconds)))
            return False
        if kind == "busy":
            self._busy[pid] = None
            self._claiming = pid
            self._ticket_sent_at = None
            self._cluster.answered = True
            return False
        if kind == "broken" and pid == self._cluster.sentinel:
            self._replace("one of its processes died")
        if kind == "idle":
            self._busy.pop(pid, None)
            self.empty_turns = 0 if text else self.empty_turns + 1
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
                # Not killed: once it continues, it may have an outcome to record.
                del self._busy[pid]
                self._frozen.add(pid)
                self._replace(f"worker {pid} is frozen")
        # A claim that takes this long must not keep the other workers from theirs.
        self._claiming = None
        patience = ANSWER_SECONDS if self._cluster.members else START_SECONDS
        if self._cluster.retired_at:
            self.empty_turns += 1
            if now >= self._replace_after and not self._stopping:
                self._start()
        elif forks.has_ended(self._cluster.sentinel):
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


Pool = OwnPool | ProjectPool
