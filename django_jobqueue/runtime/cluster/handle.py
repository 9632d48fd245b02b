"""The dispatcher's handle on one django-q2 cluster of its own, from its start until no process is left."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import psutil

from .. import forks
from . import members


class ClusterHandle:
    def __init__(self, pipes: Callable[..., members.ClusterPipes]) -> None:
        """`pipes` lacks only this cluster's own pipes."""
        self.started_at, self.retired_at = time.monotonic(), 0.0
        self.answered = False
        self.members: list[psutil.Process] = []
        far_tickets, self._tickets = os.pipe()
        far_lifeline, self._lifeline = os.pipe()
        forks.private(self._tickets)
        forks.private(self._lifeline)
        # A collection in a child would touch, and so copy, every page that it shares with this process.
        gc.freeze()
        self.sentinel = forks.start(
            lambda: members.run(pipes(tickets=far_tickets, cluster_lifeline=far_lifeline))
        )
        os.close(far_tickets)
        os.close(far_lifeline)

    def add_member(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            self.members.append(psutil.Process(pid))

    def send_ticket(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._tickets, b"t")

    def retire(self) -> None:
        """Its processes leave, each worker after the job that it has."""
        if not self.retired_at:
            self.retired_at = time.monotonic()
            forks.close(self._lifeline)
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
