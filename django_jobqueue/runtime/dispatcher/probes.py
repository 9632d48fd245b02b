"""`--health-port`. A process of its own answers, so that a database which hangs cannot hang `/live`."""

from __future__ import annotations

import os
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

import psutil

from .. import forks
from ..shared_memory import Cell, SharedNumbers

_CLIENT_SECONDS = 5
_MOST_CLIENTS = 32


class ProbeDeadlines(SharedNumbers):
    """What the dispatcher has promised, in `time.monotonic()`: it renews both before they pass."""

    live_until = Cell(0)
    ready_until = Cell(1)


class ProbeServer:
    def __init__(self, listener: socket.socket, deadlines: ProbeDeadlines) -> None:
        self._listener, self._deadlines = listener, deadlines
        self._pid = 0
        forks.private(listener.fileno())

    def keep_running(self) -> None:
        """Start the process, or replace one that died."""
        if not self._pid or forks.has_ended(self._pid):
            dispatcher = os.getpid()
            with self._listener.dup() as listener:
                self._pid = forks.start(lambda: _serve(listener, self._deadlines, dispatcher))

    def close(self) -> None:
        forks.forget(self._listener.fileno())
        if self._pid:
            forks.kill(self._pid)
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)


def _serve(listener: socket.socket, deadlines: ProbeDeadlines, dispatcher: int) -> None:
    forks.die_with_parent()
    places = threading.Semaphore(_MOST_CLIENTS)

    def is_live() -> bool:
        frozen = forks.state(dispatcher) == psutil.STATUS_STOPPED
        return not frozen and time.monotonic() < deadlines.live_until

    probes = {"/live": is_live, "/ready": lambda: is_live() and time.monotonic() < deadlines.ready_until}

    def answer(client: socket.socket, address: Any) -> None:
        try:
            with client, suppress(OSError):
                _Request(client, address, probes)  # type: ignore[arg-type]
        finally:
            places.release()

    listener.settimeout(1)
    while os.getppid() == dispatcher:
        with suppress(OSError):
            accepted = listener.accept()
            places.acquire()
            threading.Thread(target=answer, args=accepted, daemon=True).start()


class _Request(BaseHTTPRequestHandler):
    #: The probes by path.
    server: Any
    timeout = _CLIENT_SECONDS

    def do_GET(self) -> None:
        path = self.path.partition("?")[0].rstrip("/")
        if path not in self.server:
            status, text = 404, "Ask for /live or /ready."
        else:
            status, text = (200, path[1:]) if self.server[path]() else (503, f"not {path[1:]}")
        self.send_response_only(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(text) + 1))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(f"{text}\n".encode())

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds."""
