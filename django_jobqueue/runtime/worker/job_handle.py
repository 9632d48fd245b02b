"""A worker's handle on its watchdog and job process."""

import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import wait as ready_to_read
from typing import Any

from .. import forks
from ..channel import Channel
from ..job import watchdog
from ..job.output import OutputBuffer
from ..job.process import INTERRUPT, STOPPING_SECONDS, JobProcess
from ..job.watchdog import Death
from ..shared_memory import JobMemory

#: Starts the watchdog, given the far ends (control, channel, output) and shared memory. Returns its PID.
Launch = Callable[[socket.socket, socket.socket, int, JobMemory], int]

_KILL_PATIENCE = 3.0
_PIPE_CAPACITY = 1 << 20


def watchdog_main(control: socket.socket, channel: socket.socket, output: int, memory: JobMemory) -> None:
    watchdog.run(
        control, memory, lambda: JobProcess(channel, output, memory).serve(), [channel.fileno(), output]
    )


def fork_watchdog(control: socket.socket, channel: socket.socket, output: int, memory: JobMemory) -> int:
    return forks.start(lambda: watchdog_main(control, channel, output, memory))


def _channel(own: ExitStack, far: ExitStack) -> tuple[Channel, socket.socket]:
    near_end, far_end = socket.socketpair()
    own.callback(lambda: forks.close(near_end.detach()))
    return Channel(near_end), far.enter_context(far_end)


class JobHandle:
    def __init__(self, launch: Launch = fork_watchdog) -> None:
        """Raises `OSError`, and keeps nothing open, if the machine lacks a process or a descriptor."""
        self.death: Death | None = None
        self.output = OutputBuffer()
        self.has_run = False
        self._is_ending = False
        self._job_pid: int | None = None
        with ExitStack() as own, ExitStack() as far:
            self.memory = own.enter_context(closing(JobMemory()))
            self._control, far_control = _channel(own, far)
            self._channel, far_channel = _channel(own, far)
            self._output, far_output = os.pipe()
            own.callback(forks.close, self._output)
            far.callback(os.close, far_output)
            self._poller = select.poll()
            for descriptor in (self._control.socket.fileno(), self._channel.socket.fileno(), self._output):
                os.set_blocking(forks.private(descriptor), False)
                self._poller.register(descriptor, select.POLLIN)
            self._watchdog_pid = launch(far_control, far_channel, far_output, self.memory)
            self._descriptors = own.pop_all()

    def is_usable(self) -> bool:
        if self.death is None:
            self.wait(0)
        return not (self.death or self._is_ending or self._channel.closed or self.memory.signalled_at)

    def begin(self, request: object, deadline: float) -> None:
        self.has_run = True
        self.output = OutputBuffer()
        self.memory.stop = self.memory.received_at = self.memory.started_at = 0
        self.memory.deadline = deadline
        self._channel.send(request)

    def wait(self, seconds: float) -> list[Any]:
        """The job's messages, after at most this long. Collects output, and notices a death."""
        if self._channel.unsent:
            self._channel.flush()
            seconds = min(seconds, 0.002)
        messages: list[Any] = []
        for descriptor, _ in self._poller.poll(max(seconds, 0) * 1000):
            if descriptor == self._output:
                self.read_output()
            elif descriptor == self._control.socket.fileno():
                self._read_from_watchdog()
            else:
                messages += self._read_from_job()
        while self.death and not self._channel.closed and ready_to_read([self._channel.socket], 0):
            messages += self._read_from_job()
        return messages

    def read_output(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if data := os.read(self._output, _PIPE_CAPACITY):
                self.output.add(data)
            else:
                self._poller.unregister(self._output)

    def interrupt(self) -> None:
        if self._job_pid and self.death is None:
            forks.kill(self._job_pid, INTERRUPT)

    def kill(self) -> list[Any]:
        """Returns, with the job's last messages, once it and all its descendants are dead."""
        with suppress(OSError):
            self._control.socket.shutdown(socket.SHUT_WR)
        messages = []
        patience = time.monotonic() + _KILL_PATIENCE
        while self.death is None:
            messages += self.wait(0.1)
            if self.death is None and time.monotonic() > patience:
                forks.kill(self._watchdog_pid)
        return messages

    def end(self) -> None:
        """Let an idle job process exit by itself. The watchdog kills it if it does not."""
        if not self._is_ending:
            self._is_ending = True
            self.memory.deadline = time.monotonic() + STOPPING_SECONDS
            with suppress(OSError):
                self._channel.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.end()
        while self.death is None and time.monotonic() < self.memory.deadline:
            self.wait(0.1)
        self.kill()
        forks.reap(self._watchdog_pid)
        self._descriptors.close()

    def _read_from_job(self) -> list[Any]:
        messages = self._channel.receive()
        if self._channel.closed:
            self._poller.unregister(self._channel.socket)
        return messages

    def _read_from_watchdog(self) -> None:
        for message in self._control.receive():
            if isinstance(message, Death):
                self.death = message
            else:
                self._job_pid = message
        if self._control.closed and self.death is None:
            # The watchdog itself was killed, so the worker kills the job's processes.
            self.memory.is_abandoned = 1
            if self._job_pid:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._job_pid, signal.SIGKILL)
            self.death = Death(-signal.SIGKILL if self._job_pid else None)
