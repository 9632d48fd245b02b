"""`run_jobqueue`'s stdout and stderr, which must not hold up the queue when nobody reads them.

All of its processes, with the project's log handlers, write to a pipe instead. A relay process reads that
at once, passes the lines on, and drops them while too many wait.
"""

from __future__ import annotations

import os
import select
import stat
import threading
import time
from contextlib import suppress
from typing import BinaryIO, Self

from django.template.defaultfilters import pluralize

from .. import forks

_BUFFER_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16
#: A reader that takes no chunk for this long counts as not reading.
_PATIENCE_SECONDS = 1.0
_CHUNK_BYTES = 1 << 16
#: At the end, the dispatcher waits this long for the reader to take what is left.
_LAST_SECONDS = 2.0


class Console:
    def __init__(self, *, outlives: bool) -> None:
        """If it `outlives` the command, what is left at the end waits for its reader, as for a pager."""
        self._outlives = outlives
        self._relays: list[_Relay] = []

    def __enter__(self) -> Self:
        forks.flush_streams()
        by_file: dict[tuple[int, int], list[int]] = {}
        for number in (1, 2):
            with suppress(OSError):
                file = os.fstat(number)
                if stat.S_ISFIFO(file.st_mode) or stat.S_ISSOCK(file.st_mode) or os.isatty(number):
                    by_file.setdefault((file.st_dev, file.st_ino), []).append(number)
        self._relays = [_Relay(numbers) for numbers in by_file.values()]
        self.keep_running()
        return self

    def __exit__(self, *error: object) -> None:
        forks.flush_streams()
        for relay in self._relays:
            relay.close(self._outlives)

    def keep_running(self) -> None:
        for relay in self._relays:
            relay.keep_running()


class _Relay:
    """For descriptors that lead to one reader, so that their lines stay in order."""

    def __init__(self, numbers: list[int]) -> None:
        self._numbers = numbers
        self._pid = 0
        self._target = forks.private(os.dup(numbers[0]))
        self._source, writing = os.pipe()
        forks.private(self._source)
        for number in numbers:
            os.dup2(writing, number)
        os.close(writing)

    def keep_running(self) -> None:
        if not self._pid or forks.has_ended(self._pid):
            with (
                suppress(OSError),  # at the process limit it is tried again
                open(os.dup(self._source), "rb") as source,
                open(os.dup(self._target), "wb", buffering=0) as target,
            ):
                self._pid = forks.start(lambda: _relay(source, target.fileno()))

    def close(self, outlives: bool) -> None:
        with open(os.devnull, "wb") as null:
            self._point_at(null.fileno())
        patience = time.monotonic() + _LAST_SECONDS
        while self._pid and not forks.has_ended(self._pid) and time.monotonic() < patience:
            time.sleep(0.005)
        if self._pid and not outlives and not forks.has_ended(self._pid):
            forks.kill(self._pid)
            forks.reap(self._pid)
        # Otherwise a last message would keep this process from exiting.
        if select.select([], [self._target], [], 0.1)[1]:
            self._point_at(self._target)
        forks.close(self._source)
        forks.close(self._target)

    def _point_at(self, descriptor: int) -> None:
        for number in self._numbers:
            os.dup2(descriptor, number)


def _relay(source: BinaryIO, target: int) -> None:
    """Ends when the last process that can write has, which may be long after the dispatcher."""
    with open(os.devnull, "wb") as null:
        for number in (1, 2):
            os.dup2(null.fileno(), number)
    backlog = _Backlog()
    writer = threading.Thread(target=backlog.write_to, args=[target], daemon=True)
    writer.start()
    while line := source.readline(_LONGEST_LINE):
        backlog.add(line)
    backlog.add(b"")
    writer.join()


class _Backlog:
    def __init__(self) -> None:
        self._waiting = bytearray()
        #: Lines that came after those that wait.
        self._dropped = 0
        self._has_ended = False
        self._changed = threading.Condition()

    def add(self, line: bytes) -> None:
        """An empty line is the end."""
        with self._changed:
            self._has_ended = not line
            # Once dropping, until the reader has caught up, so that there is one gap and not many.
            if self._dropped or not self._changed.wait_for(self._has_room, _PATIENCE_SECONDS):
                self._dropped += line.count(b"\n")
            else:
                self._waiting += line
            self._changed.notify_all()

    def write_to(self, target: int) -> None:
        while text := self._take():
            # A closed console must not stop the queue either.
            with suppress(OSError):
                while text:
                    select.select([], [target], [])
                    text = text[os.write(target, text) :]

    def _has_room(self) -> bool:
        return len(self._waiting) < _BUFFER_BYTES

    def _take(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._dropped or self._has_ended)
            self._changed.notify_all()
            text = bytes(self._waiting[:_CHUNK_BYTES])
            del self._waiting[:_CHUNK_BYTES]
            if self._dropped and not text:
                were = pluralize(self._dropped, "line was,lines were")
                text = f"{self._dropped} {were} dropped, because nothing read this output.\n".encode()
                self._dropped = 0
            return text
