"""A local mail server and webhook. Each holds its port from the start, and is down until started."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


class _Server:
    def __init__(self):
        self.received = []
        self.socket = socket.socket()
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]

    def hang(self):
        """Accept connections, and never answer."""
        self.socket.listen()


class MailServer(_Server):
    _controller = None

    @property
    def settings(self):
        return {
            "EMAIL_BACKEND": "django.core.mail.backends.smtp.EmailBackend",
            "EMAIL_HOST": "127.0.0.1",
            "EMAIL_PORT": self.port,
        }

    def start(self, **options):
        self.socket.close()
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="test", **options
        )
        self._controller.start()

    def stop(self):
        self.socket.close()
        if self._controller:
            self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


class Webhook(_Server):
    SECRET = "s3cr3t"
    status = 200
    _server = None

    @property
    def url(self):
        return f"json://bot:{self.SECRET}@127.0.0.1:{self.port}/hooks/{self.SECRET}"

    def start(self):
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if webhook.status == 200:
                    webhook.received.append(message)
                self.send_response(webhook.status, self.path)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self.socket.close()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.socket.close()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
