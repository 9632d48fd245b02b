"""A job's output: everything that it logs or writes, kept within bounds."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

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


class LogCapture(logging.Handler):
    """Copies log records into the job's output."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        super().__init__()
        self._write = write
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))

    @contextmanager
    def attached(self, *, root_is_configured: bool) -> Iterator[None]:
        root = logging.getLogger()
        with ExitStack() as stack:
            # A project that leaves logging alone gets its INFO lines.
            if root.level == logging.WARNING and not root_is_configured:
                root.setLevel(logging.INFO)
                stack.callback(root.setLevel, logging.WARNING)
            for logger in loggers():
                if logger is root or not logger.propagate:
                    logger.addHandler(self)
                    stack.callback(logger.removeHandler, self)
            yield

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._write(f"{self.format(record)}\n".encode(errors="replace"))
        except Exception:
            self.handleError(record)


class Capture:
    """In the job process: sends stdout, stderr and log records down one pipe, in order."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._is_active = False
        forks.flush_streams()
        _keep_console_handlers()
        # Kept for the life of the process, since dropping it would detach the handler.
        self._logging = ExitStack()
        has_handlers = bool(logging.getLogger().handlers)
        self._logging.enter_context(LogCapture(self._write).attached(root_is_configured=has_handlers))
        self._console = os.dup(1), os.dup(2)
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._stdin = sys.stdin
        self._streams = _text_stream(1), _text_stream(2)
        self._stream_state = self._state_of_streams()
        self._redirect(pipe, pipe)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Around a run. Afterwards the streams are whole again, whatever the job did to them."""
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False
            self._redirect(self._pipe, self._pipe)

    def release(self) -> None:
        """Send all output to the console again."""
        self._logging.close()
        self._redirect(*self._console)

    def _redirect(self, stdout: int, stderr: int) -> None:
        forks.flush_streams()
        for number, descriptor in enumerate((self._null, stdout, stderr)):
            os.dup2(descriptor, number)
        # A job's own wrapper closes the stream under it when it is dropped, so that one goes too.
        if (sys.stdout, sys.stderr) != self._streams or self._state_of_streams() != self._stream_state:
            self._streams = _text_stream(1), _text_stream(2)
        sys.stdin = self._stdin
        sys.stdout, sys.stderr = self._streams

    def _state_of_streams(self) -> object:
        try:
            return [(each.closed, each.encoding, each.errors, each.line_buffering) for each in self._streams]
        except ValueError:  # detached
            return None

    def _write(self, line: bytes) -> None:
        if self._is_active:
            forks.flush_streams()
            os.write(self._pipe, line)


def loggers() -> list[logging.Logger]:
    root = logging.getLogger()
    return [root, *(each for each in root.manager.loggerDict.values() if isinstance(each, logging.Logger))]


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    return open(descriptor, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)


def _keep_console_handlers() -> None:
    """The project's own handlers go on writing to the real console."""
    consoles = {descriptor: _text_stream(os.dup(descriptor)) for descriptor in (1, 2)}
    for handler in {handler for each in loggers() for handler in each.handlers}:
        if isinstance(handler, logging.StreamHandler):
            with suppress(AttributeError, OSError, ValueError, KeyError):
                handler.setStream(consoles[handler.stream.fileno()])
