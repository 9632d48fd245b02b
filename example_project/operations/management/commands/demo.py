import signal
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command

from .seed import PASSWORD, USERNAME

HOST = "127.0.0.1"


class Command(BaseCommand):
    help = "Sets the example up, then runs the site and the job queue until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="If it is taken, a free one is used.")

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        if not 0 <= port <= 65535:
            raise CommandError("--port must be from 0 to 65535.")
        call_command("migrate", verbosity=0)
        call_command("seed")
        port = _free_port(port)
        self.stdout.write(
            f"\n  Open http://{HOST}:{port}/ and log in as {USERNAME}, password {PASSWORD}.\n"
            "  Codeunit 70101 fails five times, ten seconds apart, and raises one alert.\n"
            "  Restart it in the list to watch that again.\n"
            "  Three jobs of the billing batch fail. Correct their subscribers and press Restart Failed.\n"
            f"  The database, the mail and the EDI inbox are in {settings.DATA_DIR}.\n\n"
        )
        self.stdout.flush()
        _run_until_signalled(port)


def _run_until_signalled(port: int) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: signals.append(number))
    django = [sys.executable, "-m", "django"]
    site = subprocess.Popen([*django, "runserver", "--noreload", f"{HOST}:{port}"], stdout=subprocess.DEVNULL)
    queue = subprocess.Popen([*django, "run_jobqueue"])
    while not signals and site.poll() is None and queue.poll() is None:
        time.sleep(0.1)
    ended = "site" if site.poll() is not None else "job queue"
    for process in (site, queue):
        process.terminate()
    for process in (site, queue):
        process.wait()
    if not signals:
        raise CommandError(f"The {ended} ended by itself.")


def _free_port(wanted: int) -> int:
    try:
        server = socket.create_server((HOST, wanted))
    except OSError:
        server = socket.create_server((HOST, 0))
    with server:
        return int(server.getsockname()[1])
