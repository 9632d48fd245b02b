"""Throwaway servers on free loopback ports, for tests that crash, freeze or restart one.

with PostgreSQL() as server:
    server.crash()
    server.start()
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from glob import glob
from pathlib import Path

import psutil
import pytest

from tests.support.commands import is_dead
from tests.support.memory import MEMORY
from tests.support.waiting import wait_for

HOST = "127.0.0.1"
#: PostgreSQL and PgBouncer refuse to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    places = [os.environ["PATH"], "/usr/sbin", *sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    return shutil.which(name, path=os.pathsep.join(places)) or pytest.skip(f"{name} is not installed")


class Server:
    #: Asks for an orderly end that does not wait for clients.
    STOP = signal.SIGTERM
    #: Where its directory is made; `None` is the usual place for temporary files.
    PARENT = None

    def __init__(self):
        self.port, self.process = free_port(), None

    def __enter__(self):
        # Not pytest's directory, which another user cannot enter.
        self.directory = Path(tempfile.mkdtemp(prefix="jobqueue-server-", dir=self.PARENT))
        try:
            if _USER:
                shutil.chown(self.directory, _USER)
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self.directory, ignore_errors=True)

    def prepare(self):
        """Write what the first start needs."""

    def start(self):
        """Returns once the server answers. Does nothing to one that runs."""
        if self.process is None:
            self.process = self._spawn(self.command())

        def answers():
            assert self.process.poll() is None, self.log
            return self.answers()

        wait_for(answers, 90, f"{type(self).__name__} to answer")

    def stop(self):
        self.process.send_signal(self.STOP)
        self.process.wait(90)
        self.process = None

    def crash(self):
        if self.process:
            processes = self.freeze()
            self._signal(processes, signal.SIGKILL)
            self.process.wait()
            wait_for(lambda: all(map(is_dead, processes)), what="the server's processes to end")
            self.process = None

    def freeze(self):
        """Connections stay open and nothing answers, as behind a broken network."""
        # The parent first, so that it starts no further child.
        self.process.send_signal(signal.SIGSTOP)
        return self._signal(self._processes(), signal.SIGSTOP)

    def thaw(self):
        self._signal(self._processes(), signal.SIGCONT)

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def _processes(self):
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def _signal(self, processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    def _spawn(self, command):
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(
                list(map(str, command)),
                cwd=self.directory,
                user=_USER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _run(self, *command):
        assert self._spawn(command).wait(120) == 0, self.log


class PostgreSQL(Server):
    STOP = signal.SIGINT

    def database(self):
        """An entry for `DATABASES`."""
        engine = "django.db.backends.postgresql"
        return {"ENGINE": engine, "NAME": "postgres", "HOST": HOST, "PORT": self.port, "USER": "postgres"}

    def prepare(self):
        self._run(program("initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def command(self):
        # Killing the server loses nothing that it has written, even without fsync.
        options = ["-c", "fsync=off", "-c", "shared_buffers=32MB"]
        return [program("postgres"), "-D", "data", "-h", HOST, "-p", self.port, "-k", "", *options]

    def answers(self):
        import psycopg

        database = self.database()
        with suppress(psycopg.OperationalError):
            psycopg.connect(host=HOST, port=self.port, user=database["USER"], dbname=database["NAME"]).close()
            return True
        return False


class PgBouncer(PostgreSQL):
    """In transaction mode, in front of the database that `behind`, an entry of `DATABASES`, names."""

    STOP = signal.SIGQUIT

    def __init__(self, behind):
        super().__init__()
        self._behind = behind

    def database(self):
        own = {"HOST": HOST, "PORT": self.port, "USER": self._user(), "DISABLE_SERVER_SIDE_CURSORS": True}
        return self._behind | own

    def _user(self):
        return self._behind.get("USER") or os.environ.get("PGUSER") or getpass.getuser()

    def prepare(self):
        host = self._behind.get("HOST") or os.environ.get("PGHOST", HOST)
        port = self._behind.get("PORT") or os.environ.get("PGPORT", 5432)
        lines = [
            "[databases]",
            f"{self._behind['NAME']} = host={host} port={port} user={self._user()}",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "default_pool_size = 4",
            # Each transaction on another connection, so that whatever relies on a session shows.
            "server_round_robin = 1",
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]


class MariaDB(Server):
    PROGRAM = "mariadbd"
    # No setting stops it from waiting for the disk at each change of the schema.
    PARENT = MEMORY

    def database(self):
        """An entry for `DATABASES`."""
        engine = "django.db.backends.mysql"
        return {"ENGINE": engine, "NAME": "jobqueue", "HOST": HOST, "PORT": self.port, "USER": "root"}

    def _options(self):
        sizes = ["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M"]
        return ["--no-defaults", f"--datadir={self.directory / 'data'}", *sizes]

    def prepare(self):
        accounts = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        self._run(program("mariadb-install-db"), *self._options(), *accounts)

    def command(self):
        network = [f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.directory / 'socket'}"]
        return [program(self.PROGRAM), *self._options(), *network, "--innodb-flush-log-at-trx-commit=2"]

    def answers(self):
        import MySQLdb

        with (
            suppress(MySQLdb.OperationalError),
            MySQLdb.connect(host=HOST, port=self.port, user="root") as db,
        ):
            db.query("CREATE DATABASE IF NOT EXISTS jobqueue CHARACTER SET utf8mb4")
            return True
        return False


class MySQL(MariaDB):
    """Oracle's. Its `mysqld` must be on the PATH, ahead of MariaDB's link of that name."""

    PROGRAM = "mysqld"

    def _options(self):
        sizes = ["--innodb-redo-log-capacity=32M", "--innodb-buffer-pool-size=64M"]
        unused = ["--skip-log-bin", "--performance-schema=off", "--loose-mysqlx=off"]
        return ["--no-defaults", f"--datadir={self.directory / 'data'}", *sizes, *unused]

    def prepare(self):
        self._run(program(self.PROGRAM), *self._options(), "--initialize-insecure")


def like(connection):
    """A server of the same make as the connection's."""
    if connection.vendor == "postgresql":
        return PostgreSQL()
    return MariaDB() if connection.mysql_is_mariadb else MySQL()


class Redis(Server):
    def command(self):
        return [program("redis-server"), "--bind", HOST, "--port", self.port, "--save", ""]

    def client(self):
        import redis

        return redis.Redis(HOST, self.port)

    def answers(self):
        with suppress(OSError), socket.create_connection((HOST, self.port), 5) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
        return False
