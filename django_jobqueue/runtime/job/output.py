"""A job's output: everything that it logs or writes, kept within bounds."""

from __future__ import annotations

import io
import logging
import os
import sys
from contextlib import suppress

from ... import limits
from .. import forks

_HALF = limits.OUTPUT // 2 - 100


class OutputBuffer:
    """Keeps the head and the tail of any amount of output."""

    def __init__(self) -> None:
        self.size = 0
        self._head = self._tail = b""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = _HALF - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_HALF:]

    def text(self) -> str:
        cut = self.size - len(self._head) - len(self._tail)
        marker = f"\n{limits.cut_marker(cut, 'bytes')}\n".encode() if cut else b""
        return (self._head + marker + self._tail).decode(errors="replace")


class Capture(logging.Handler):
    """In the job process: sends stdout, stderr and log records down one pipe, in order."""

    def __init__(self, pipe: int) -> None:
        super().__init__()
        self.active = False
        self._pipe = pipe
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
        forks.flush_streams()
        root = logging.getLogger()
        named = [each for each in root.manager.loggerDict.values() if isinstance(each, logging.Logger)]
        _keep_console_handlers([root, *named])
        if not root.handlers and root.level == logging.WARNING:
            root.setLevel(logging.INFO)
        for each in (root, *(each for each in named if not each.propagate)):
            each.addHandler(self)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(pipe, 1)
        os.dup2(pipe, 2)
        self._streams = _text_stream(1), _text_stream(2)

    def begin(self) -> None:
        if any(stream.closed for stream in self._streams):
            self._streams = _text_stream(1), _text_stream(2)
        sys.stdout, sys.stderr = self._streams
        self.active = True

    def end(self) -> None:
        self.active = False
        forks.flush_streams()

    def emit(self, record: logging.LogRecord) -> None:
        if self.active:
            try:
                forks.flush_streams()
                os.write(self._pipe, f"{self.format(record)}\n".encode(errors="replace"))
            except Exception:
                self.handleError(record)


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    return open(descriptor, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)


def _keep_console_handlers(loggers: list[logging.Logger]) -> None:
    """The project's own handlers go on writing to the real console."""
    consoles = {descriptor: _text_stream(os.dup(descriptor)) for descriptor in (1, 2)}
    for handler in {handler for each in loggers for handler in each.handlers}:
        if isinstance(handler, logging.StreamHandler):
            with suppress(AttributeError, OSError, ValueError, KeyError):
                handler.setStream(consoles[handler.stream.fileno()])
