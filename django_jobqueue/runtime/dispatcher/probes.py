"""`--health-port`. A process of its own answers, so that a database which hangs cannot hang `/live`."""

import os
import socket
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import psutil

from .. import forks
from ..shared_memory import Cell, SharedNumbers

_CLIENT_SECONDS = 5


class ProbeDeadlines(SharedNumbers):
    """Each probe passes until its time, by `time.monotonic()`. A healthy dispatcher keeps moving both."""

    live_until = Cell(0)
    ready_until = Cell(1)


class ProbeServer:
    def __init__(self, listener: socket.socket, deadlines: ProbeDeadlines) -> None:
        self._listener = listener
        self._deadlines = deadlines
        self._pid = 0
        forks.private(listener.fileno())

    def keep_running(self) -> None:
        """Start the process, or replace one that died."""
        if not self._pid or forks.has_ended(self._pid):
            dispatcher = os.getpid()
            # At the process limit it is tried again.
            with suppress(OSError), self._listener.dup() as listener:
                self._pid = forks.start(lambda: _Server(listener, self._deadlines, dispatcher).run())

    def close(self) -> None:
        forks.forget(self._listener.fileno())
        if self._pid:
            forks.kill(self._pid)
            forks.reap(self._pid)


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, deadlines: ProbeDeadlines, dispatcher: int) -> None:
        super().__init__(listener.getsockname(), _Request, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self._deadlines = deadlines
        self._dispatcher = dispatcher
        self.probes = {"/live": self._is_live, "/ready": self._is_ready}

    def run(self) -> None:
        forks.die_with_parent()
        self.serve_forever()

    def service_actions(self) -> None:
        # Only Linux kills this process together with its parent.
        if os.getppid() != self._dispatcher:
            forks.exit_now(0)

    def process_request(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request(request, client_address)
        except RuntimeError:  # no thread, at the process limit
            self.process_request_thread(request, client_address)

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is no news."""

    def _is_live(self) -> bool:
        is_frozen = forks.state(self._dispatcher) == psutil.STATUS_STOPPED
        return not is_frozen and time.monotonic() < self._deadlines.live_until

    def _is_ready(self) -> bool:
        return self._is_live() and time.monotonic() < self._deadlines.ready_until


class _Request(BaseHTTPRequestHandler):
    server: _Server
    timeout = _CLIENT_SECONDS

    def do_GET(self) -> None:
        path = self.path.partition("?")[0].rstrip("/")
        if path not in self.server.probes:
            status = 404
            text = "Ask for /live or /ready."
        else:
            status, text = (200, path[1:]) if self.server.probes[path]() else (503, f"not {path[1:]}")
        self.send_response_only(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(text) + 1))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(f"{text}\n".encode())

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds."""
