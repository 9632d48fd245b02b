import _thread
import logging
import os
import socket
import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any
from uuid import uuid4

from django.core.management import BaseCommand, CommandError
from django.db import Error
from django.template.defaultfilters import pluralize

from ... import db
from ...conf import OPTIONS, setting
from ...lifecycle import lanes
from ...runtime import forks
from ...runtime.cluster.host import is_used_by_project


class Command(BaseCommand):
    help = "Runs the job queue until Ctrl-C or SIGTERM."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--workers", type=int, help="Jobs at once. 0 only dispatches, to the project's own qcluster."
        )
        for flag, text in (("--category", "Run only"), ("--exclude-category", "Run all but")):
            parser.add_argument(
                flag, action="extend", nargs="+", default=[], metavar="CODE", help=f"{text} these categories."
            )
        parser.add_argument("--burst", action="store_true", help="Run what is due, then exit.")
        parser.add_argument(
            "--reload", action="store_true", help="Restart on a code change, for development."
        )
        parser.add_argument(
            "--health-port",
            metavar="[HOST:]PORT",
            help="Answer /live and /ready over HTTP, on loopback unless a host is given.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        workers = setting("WORKERS") if options["workers"] is None else options["workers"]
        _check_can_run(workers, options)
        # These import only where jobs can run.
        from ...runtime.dispatcher import reloader

        if options["reload"] and not reloader.join_parent():
            reloader.Reloader(self._say).run()
        elif options["health_port"] is None:
            self._dispatch(workers, options, None)
        else:
            with _listen(str(options["health_port"])) as listener:
                self._dispatch(workers, options, listener)

    def _dispatch(self, workers: int, options: dict[str, Any], listener: socket.socket | None) -> None:
        from ...runtime.dispatcher.console import Console
        from ...runtime.dispatcher.heartbeat import NotMigrated
        from ...runtime.dispatcher.loop import Dispatcher
        from ...runtime.dispatcher.pool import ClusterFailed

        _show_problems_on_stderr()
        claimant = lanes.Claimant(
            runner_id=uuid4(),
            categories=tuple(options["category"]),
            excluded_categories=tuple(options["exclude_category"]),
        )
        talks = options["verbosity"] > 0
        burst = options["burst"]
        say = self._say if talks else None
        with Console(outlives=burst) as console:
            if talks and not burst:
                self._say(f"Job queue started with {workers} worker{pluralize(workers)}. Ctrl-C stops it.")
            dispatcher = Dispatcher(
                claimant, workers, burst=burst, console=console, print_line=say, probe_socket=listener
            )
            try:
                dispatcher.run()
            except (ClusterFailed, NotMigrated, Error) as error:
                raise CommandError(str(error)) from error
            if talks and not burst:
                self._say("Job queue stopped.")

    def _say(self, text: str) -> None:
        # A closed or narrow console must not stop the queue.
        encoding = getattr(self.stdout, "encoding", None) or "utf-8"
        with suppress(OSError):
            self.stdout.write(text.encode(encoding, "replace").decode(encoding))
            self.stdout.flush()


def _check_can_run(workers: int, options: dict[str, Any]) -> None:
    if not forks.can_run_jobs():
        raise CommandError(forks.UNSUPPORTED)
    _check_not_monkey_patched()
    if not OPTIONS["WORKERS"].accepts(workers):
        raise CommandError(f"--workers must be {OPTIONS['WORKERS'].expected}.")
    if db.connection().in_atomic_block or db.backend().is_in_memory():
        raise CommandError(
            "Workers are other processes: they see neither an open transaction nor an in-memory database. "
            "In tests, use django_jobqueue.testing.run_due()."
        )
    if options["burst"] and options["reload"]:
        raise CommandError(
            "--burst exits when the work is done, so there is nothing for --reload to restart."
        )
    if both := set(options["category"]) & set(options["exclude_category"]):
        raise CommandError(f"The category {min(both)} is both asked for and excluded.")
    if workers:
        return
    if options["category"] or options["exclude_category"]:
        raise CommandError("The category flags need workers: with --workers 0, any cluster takes any entry.")
    if options["burst"]:
        raise CommandError("--burst needs workers: with --workers 0 it cannot tell when the work is done.")
    if not is_used_by_project():
        raise CommandError("--workers 0 sends work to the project's own qcluster, and Q_CLUSTER is not set.")


def _check_not_monkey_patched() -> None:
    """django-q2's queues need real threads, and a patched `waitpid` may never see a child end."""
    for function in (_thread.get_ident, os.waitpid):
        library = function.__module__.partition(".")[0]
        if library in ("gevent", "eventlet"):
            raise CommandError(
                f"The queue cannot run in a process that {library} has monkey-patched: it needs real threads "
                "and child processes. Patch only in the web server, for example in wsgi.py, or skip the "
                "patch in manage.py for run_jobqueue."
            )


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
        raise CommandError(f"--health-port takes a port from 1 to 65535, or HOST:PORT, not {address!r}.")
    host = host.strip("[]") or "127.0.0.1"
    try:
        return socket.create_server(
            (host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise CommandError(f"--health-port cannot listen on {host}, port {port}: {error}") from error


def _show_problems_on_stderr() -> None:
    """Unless the project has handlers of its own. A job's failure already has its line."""
    logger = logging.getLogger("django_jobqueue")
    if not logger.hasHandlers():
        handler = logging.StreamHandler(sys.stderr)
        handler.setLevel(logging.WARNING)
        handler.setFormatter(
            logging.Formatter("%(asctime)s  %(levelname)-8s %(message)s", "%Y-%m-%d %H:%M:%S")
        )
        handler.addFilter(lambda record: getattr(record, "jobqueue_cause", "lost") == "lost")
        logger.addHandler(handler)
