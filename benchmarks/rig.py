"""One queue on a database of its own: its workers, its client and the times that its jobs noted."""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import psycopg

from .queues import QUEUES

MYSQL = {"host": os.environ.get("MYSQL_HOST", "127.0.0.1"), "user": os.environ.get("MYSQL_USER", "root")}


def postgresql(sql: str) -> list[Any]:
    with psycopg.connect(dbname="postgres", autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []


def mysql(sql: str) -> None:
    import MySQLdb

    with MySQLdb.connect(**MYSQL) as connection:
        connection.query(sql)


class Rig:
    def __init__(self, queue: str, engine: str, name: str, directory: Path) -> None:
        self._queue, self._stamps = queue, directory / "stamps"
        database = {"ENGINE": f"django.db.backends.{engine}", "NAME": name}
        if engine == "mysql":
            database |= {key.upper(): value for key, value in MYSQL.items()}
        self._environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "benchmarks.settings",
            "BENCH_QUEUE": queue,
            "BENCH_DATABASE": json.dumps(database),
            "BENCH_STAMPS": str(self._stamps),
        }
        self.name = name
        self._running: list[subprocess.Popen[bytes]] = []

    def migrate(self) -> None:
        subprocess.run([sys.executable, "-m", "django", "migrate", "-v0"], env=self._environment, check=True)

    def client(self, function: str, count: int, module: str = "benchmarks.client", **environment: str) -> Any:
        command = [sys.executable, "-m", module, function, str(count)]
        return json.loads(subprocess.check_output(command, env=self._environment | environment))

    @contextmanager
    def workers(self, count: int = 2, **environment: str) -> Iterator[None]:
        self._stamps.write_bytes(b"")
        self._running = [
            subprocess.Popen(
                [sys.executable, "-m", "django", *command.split()],
                env=self._environment | environment,
                stdout=subprocess.DEVNULL,
            )
            for command in QUEUES[self._queue].commands(count)
        ]
        try:
            yield
        finally:
            everyone = self.processes()
            for process in self._running:
                process.terminate()
            for left in psutil.wait_procs(everyone, timeout=3)[1]:
                with suppress(psutil.NoSuchProcess):
                    left.kill()

    def processes(self) -> list[psutil.Process]:
        parents = [psutil.Process(process.pid) for process in self._running if process.poll() is None]
        return [each for parent in parents for each in (parent, *parent.children(recursive=True))]

    def total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total

    def stamps(self, at_least: int = 0) -> list[float]:
        deadline = time.monotonic() + 900
        while self._stamps.stat().st_size < 8 * at_least:
            if time.monotonic() > deadline or any(process.poll() is not None for process in self._running):
                raise RuntimeError(f"{self._queue} did not run its {at_least} jobs.")
            time.sleep(0.1)
        return sorted(array("d", self._stamps.read_bytes()))


@contextmanager
def empty_rig(queue: str, engine: str, options: str = "") -> Iterator[Rig]:
    server = {"postgresql": postgresql, "mysql": mysql}.get(engine)
    with tempfile.TemporaryDirectory() as directory:
        name = f"jobqueue_bench_{Path(directory).name.lower()}" if server else f"{directory}/db.sqlite3"
        if server:
            server(f"CREATE DATABASE {name} {options}")
        try:
            yield Rig(queue, engine, name, Path(directory))
        finally:
            if server:
                server(f"DROP DATABASE {name}{' (FORCE)' if engine == 'postgresql' else ''}")


@cache
def _template(queue: str) -> str:
    """A migrated PostgreSQL database, since copying it is quicker than migrating each trial's."""
    stack = ExitStack()
    atexit.register(stack.close)
    made = stack.enter_context(empty_rig(queue, "postgresql"))
    made.migrate()
    return made.name


@contextmanager
def rig(queue: str, engine: str = "postgresql") -> Iterator[Rig]:
    copied = engine == "postgresql"
    with empty_rig(queue, engine, f"TEMPLATE {_template(queue)}" if copied else "") as made:
        if not copied:
            made.migrate()
        yield made
