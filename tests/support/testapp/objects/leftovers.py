"""Jobs that leave something in their process or session, and one that says what it finds."""

import asyncio
import atexit
import contextvars
import decimal
import fcntl
import gc
import io
import locale
import logging
import multiprocessing
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings

from django.conf import settings
from django.core.cache import cache
from django.db import connection, transaction
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.test import override_settings
from django.urls import get_script_prefix, set_script_prefix
from django.utils import timezone, translation

from django_jobqueue import codeunit, signals
from tests.support import evidence
from tests.support.testapp.models import Note

CUSTOMER = contextvars.ContextVar("customer", default=None)
KEPT = []


def _sql(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def _lock_file():
    KEPT.append(open(evidence._path("lock"), "w"))  # noqa: SIM115
    fcntl.flock(KEPT[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)


def _leak_all_sockets():
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    while True:
        KEPT.append(socket.socket())


def _leave_playwright_running():
    from playwright.sync_api import sync_playwright

    Note.objects.count()
    KEPT.append(sync_playwright().start())
    raise RuntimeError("The page did not load.")


def _talk_for_a_while():
    for _ in range(20):
        time.sleep(0.01)
        print("from another job")


def _leave_an_iterator():
    rows = Note.objects.iterator(chunk_size=1)
    raise ValueError(next(rows))


def _lock_on(other):
    other.cursor().execute("SELECT pg_advisory_lock(7)" if other.vendor == "postgresql" else "SELECT 1")


def _change_the_session():
    _sql("CREATE TEMPORARY TABLE scratch (n integer)", *_SESSION[connection.vendor][0])


#: Statements that change the session, and a query that shows it.
_SESSION = {
    "postgresql": (
        ["SET TIME ZONE 'Asia/Tokyo'", "SELECT pg_advisory_lock(7)", "SET search_path = pg_catalog"],
        "SELECT current_setting('TimeZone') || current_setting('client_connection_check_interval')"
        " || (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database ="
        " (SELECT oid FROM pg_database WHERE datname = current_database()))",
    ),
    "mysql": (["SET @customer = 7", "SET sql_mode = ''"], "SELECT CONCAT(IFNULL(@customer, ''), @@sql_mode)"),
    "sqlite": (["PRAGMA foreign_keys = OFF"], "PRAGMA foreign_keys"),
}

#: What is reset, in the same process.
RESET = {
    "nothing": lambda: None,
    "a query": lambda: Note.objects.count(),
    "the cache": lambda: cache.get("key"),
    "a context variable": lambda: CUSTOMER.set("alpha"),
    "language and zone": lambda: (translation.activate("de"), timezone.activate("Asia/Tokyo")),
    "the script prefix": lambda: set_script_prefix("/alpha/"),
    "decimals": lambda: setattr(decimal.getcontext(), "prec", 3),
    "warnings": lambda: warnings.simplefilter("error"),
    "the directory": lambda: os.chdir("/"),
    "a detached stdout": lambda: setattr(sys, "stdout", io.TextIOWrapper(sys.stdout.detach())),
    "a wrapped stdout": lambda: setattr(sys, "stdout", io.TextIOWrapper(sys.stdout.buffer)),
    "an ASCII stdout": lambda: sys.stdout.reconfigure(encoding="ascii", errors="strict"),
    "a redirected descriptor": lambda: (os.dup2(null := os.open(os.devnull, os.O_WRONLY), 1), os.close(null)),
    "the session": _change_the_session,
    "an execute wrapper": lambda: connection.execute_wrappers.append(lambda *arguments: 1 / 0),
    "another database": lambda: (connection.settings_dict.update(NAME="nowhere"), connection.close()),
    "an unfinished iterator": _leave_an_iterator,
    "a connection of its own": lambda: _lock_on(connection.copy()),
    "a field of ours in a log record": lambda: logging.warning("mine", extra={"jobqueue_entry": "mine"}),
}

#: What costs the process.
REPLACED = {
    "an open transaction": lambda: transaction.atomic().__enter__(),
    "a new logger's handler": lambda: logging.getLogger("shop.new").addHandler(logging.StreamHandler()),
    "the environment": lambda: os.environ.update(CUSTOMER="alpha"),
    "the path": lambda: sys.path.insert(0, "/alpha"),
    "the umask": lambda: os.umask(0o777),
    "the recursion limit": lambda: sys.setrecursionlimit(500),
    "the socket timeout": lambda: socket.setdefaulttimeout(5),
    "the locale": lambda: locale.setlocale(locale.LC_NUMERIC, "C.UTF-8"),
    "garbage collection": gc.disable,
    "an alarm": lambda: signal.alarm(600),
    "a blocked signal": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]),
    "logging": lambda: logging.disable(logging.CRITICAL),
    "a logger's level": lambda: logging.getLogger().setLevel(logging.ERROR),
    "settings": lambda: override_settings(DEFAULT_FROM_EMAIL="alpha@example.com").enable(),
    "a receiver": lambda: pre_save.connect(lambda **kwargs: 1 / 0, Note, weak=False),
    "a closed event loop": lambda: asyncio.run(asyncio.sleep(0)),
    "a running event loop": _leave_playwright_running,
    "a thread": lambda: threading.Thread(target=_talk_for_a_while).start(),
    "a child": lambda: KEPT.append(subprocess.Popen(["sh", "-c", "sleep 0.2; echo from another job"])),
    "a locked file": _lock_file,
    "some sockets": lambda: KEPT.extend(socket.socket() for _ in range(50)),
    "all descriptors": _leak_all_sockets,
}


@codeunit("leftovers.leave")
def leave(job):
    evidence.note("left", entry=job.entry.pk, pid=os.getpid())
    (RESET | REPLACED)[job.parameter_string]()


@codeunit("leftovers.look")
def look(job):
    evidence.note("looked", entry=job.entry.pk, pid=os.getpid())
    print("größer")
    logging.getLogger("shop").warning("logged")
    warnings.warn("only a warning", ResourceWarning, stacklevel=1)
    with transaction.atomic():
        Note.objects.create(text="looked")
        if job.parameter_string == "an unfinished iterator":
            gc.collect()
        Note.objects.count()
    _sql("CREATE TEMPORARY TABLE scratch (n integer)")
    with open(evidence._path("lock"), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.umask(mask := os.umask(0))
    return [
        str(each)
        for each in (
            CUSTOMER.get(),
            translation.get_language(),
            timezone.get_current_timezone_name(),
            get_script_prefix(),
            decimal.Decimal(1) / 3,
            os.getcwd(),
            os.environ.get("CUSTOMER"),
            sys.path[0],
            mask,
            sys.getrecursionlimit(),
            socket.getdefaulttimeout(),
            locale.setlocale(locale.LC_ALL),
            gc.isenabled(),
            signal.alarm(0),
            signal.pthread_sigmask(signal.SIG_BLOCK, []),
            settings.DEFAULT_FROM_EMAIL,
            threading.active_count(),
            len(KEPT),
            _sql(_SESSION[connection.vendor][1]),
        )
    ]


@codeunit("leftovers.pid")
def pid(job):
    return os.getpid()


@codeunit("leftovers.reactor", fresh_process=True)
def run_the_reactor(job):
    from twisted.internet import reactor

    reactor.callLater(0, reactor.stop)
    reactor.run()
    return os.getpid()


@codeunit("leftovers.fresh", fresh_process=True)
def fresh(job):
    return os.getpid()


def _text_of(key):
    return Note.objects.get(pk=key).text


@codeunit("leftovers.pool")
def map_over_a_pool(job):
    keys = job.parameters["keys"]
    if job.parameters["query_first"]:
        Note.objects.count()
    with multiprocessing.get_context("fork").Pool(4) as pool:
        texts = pool.map(_text_of, keys, 1)
    return [*texts, _text_of(keys[0])]


@codeunit("leftovers.threads")
def query_from_threads(job):
    def query():
        Note.objects.count()
        # As a reference cycle does, this keeps the connection from being collected.
        KEPT.append(connection.cursor().db)

    still_open = sum(each.connection is not None for each in KEPT)
    for _ in range(3):
        (thread := threading.Thread(target=query)).start()
        thread.join()
    return [still_open, len(KEPT)]


@codeunit("leftovers.client")
async def use_a_cached_client(job):
    import httpx

    if not KEPT:
        KEPT.append(httpx.AsyncClient(trust_env=False))
    response = await KEPT[0].get(job.parameter_string)
    await Note.objects.acreate(text="async")
    await asyncio.to_thread(time.sleep, 0)
    return [response.status_code, os.getpid()]


@codeunit("leftovers.task")
async def leave_a_task(job):
    async def linger():
        try:
            await asyncio.sleep(600)
        finally:
            evidence.note("cancelled")

    KEPT.append(asyncio.create_task(linger()))
    return os.getpid()


@codeunit("leftovers.random")
def draw(job):
    import numpy

    drawn = [random.random(), numpy.random.random()]
    random.seed(1)
    numpy.random.seed(1)
    return drawn


@codeunit("leftovers.mail")
def finish_in_a_thread(job):
    for daemon in (False, True):
        timer = threading.Timer(0.3 + daemon / 4, evidence.note, ["sent"])
        timer.daemon = daemon
        timer.start()
    atexit.register(evidence.note, "sent")


if os.environ.get("LEFTOVERS_SIGNALS"):

    @receiver(signals.job_process_started)
    def start_a_client(**kwargs):
        evidence.note("process", event="started", pid=os.getpid())
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()

    @receiver(signals.job_process_stopping)
    def stop_the_client(**kwargs):
        evidence.note("process", event="stopping", pid=os.getpid())
        if os.environ["LEFTOVERS_SIGNALS"] == "hang":
            time.sleep(600)
