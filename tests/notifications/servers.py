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
    #: The reply to a mail with the word "casino" in it.
    filter_reply = "550 5.7.1 Looks like spam"
    #: A mail of more bytes than this gets `size_reply`; with `None`, the server hangs up.
    largest = 10**9
    size_reply = "554 Message too big"

    def __init__(self):
        super().__init__()
        #: By stage, the reply that every mail gets there.
        self.replies = {}
        self.offered = 0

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

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        return [self.replies["HELO"]] if "HELO" in self.replies else responses

    async def handle_HELO(self, server, session, envelope, hostname):
        return self.replies["HELO"]

    async def handle_MAIL(self, server, session, envelope, address, options):
        if "MAIL" in self.replies:
            return self.replies["MAIL"]
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 No such user"
        if "RCPT" in self.replies:
            return self.replies["RCPT"]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.offered += 1
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if "DATA" in self.replies:
            return self.replies["DATA"]
        if len(envelope.content) > self.largest:
            if self.size_reply is None:
                server.transport.close()
            return self.size_reply
        if self.filter_reply and any("casino" in str(part.get_payload(decode=True)) for part in mail.walk()):
            return self.filter_reply
        self.received.append(mail)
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
                status = 400 if "casino" in message["message"] else webhook.status
                if status == 200:
                    webhook.received.append({**message, "path": self.path})
                self.send_response(status, self.path)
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
