"""A TCP proxy in front of a throwaway server, which can stop forwarding without closing anything."""

import socket
import threading
from contextlib import suppress

from tests.support.servers import HOST


class Proxy:
    def __init__(self, database):
        """`database` is the server's entry for `DATABASES`."""
        self._database = database
        self._listener = socket.create_server((HOST, 0))
        self._sockets = []
        self._generation = 0
        self._trigger = None
        self._stalls_next_connect = False
        #: Set once `stall_after` or `stall_in_connect` has taken effect.
        self.has_stalled = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def database(self):
        return self._database | {"PORT": self._listener.getsockname()[1]}

    def stall(self):
        """The open connections still take data, and pass on nothing, not even their end. New ones work."""
        self._generation += 1

    def stall_after(self, text, once_sent=b""):
        """`stall`, just after a client's next message with these bytes has reached the server.

        It counts only on a connection that has carried `once_sent` since this call.
        """
        self._trigger = text, once_sent

    def route_to(self, database):
        """New connections go there."""
        self._database = database

    def stall_in_connect(self):
        """`stall`, just after the next connection has been accepted. It is one of those that stall."""
        self._stalls_next_connect = True

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection((HOST, self._database["PORT"]))
                except OSError:
                    client.close()
                    continue
                self._sockets = [each for each in self._sockets if each.fileno() >= 0] + [client, server]
                generation = self._generation
                if self._stalls_next_connect:
                    self._stalls_next_connect = False
                    self.stall()
                    self.has_stalled.set()
                for source, target in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = source, target, generation, source is client
                    threading.Thread(target=self._forward, args=arguments, daemon=True).start()

    def _forward(self, source, target, generation, from_client):
        armed = None
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if generation != self._generation:
                    continue
                if from_client and (trigger := self._trigger):
                    text, once_sent = trigger
                    if once_sent in data:
                        armed = trigger
                    if armed is trigger and text in data:
                        self._trigger = None
                        self.stall()
                        self.has_stalled.set()
                target.sendall(data)
        if generation == self._generation:
            # This ends the other direction's thread too, which closes its own source.
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)
            source.close()
