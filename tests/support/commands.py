"""Real management commands, in processes of their own, on the test's database."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil
from django.conf import settings
from django.db import connection

from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]


def database_settings(**changes):
    keys = ("ENGINE", "NAME", "HOST", "PORT", "USER", "PASSWORD")
    return {key: connection.settings_dict[key] for key in keys} | changes


class Command:
    def __init__(
        self,
        arguments,
        directory,
        jobqueue=None,
        overrides=None,
        env=None,
        checks=False,
        prefix=(),
        **streams,
    ):
        """`run_jobqueue` skips the system checks, a third of its start, unless `checks` is set."""
        if arguments[0] == "run_jobqueue" and not checks:
            arguments = [*arguments, "--skip-checks"]
        extra = {
            "DATABASES": {"default": database_settings()},
            "MEDIA_ROOT": settings.MEDIA_ROOT,
            "JOBQUEUE": {**settings.JOBQUEUE, **(jobqueue or {})},
            **(overrides or {}),
        }
        self._mark = uuid4().hex
        self._log = directory / f"{arguments[0]}-{self._mark}.log"
        environment = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "tests.settings",
            "JOBQUEUE_TEST_SETTINGS": json.dumps(extra, default=str),
            "JOBQUEUE_TEST_MARK": self._mark,
            "PYTHONUNBUFFERED": "1",
            **(env or {}),
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, "-m", "django", *map(str, arguments)],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                **{"stdout": log, "stderr": log} | streams,
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait(self, seconds=60):
        try:
            return self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"Still running after {seconds} s:\n{self.output}") from None

    def is_running(self):
        return self.process.poll() is None

    def signal_all(self, number):
        """As systemd does by default: to every process, whatever its group."""
        for process in self.processes():
            with suppress(psutil.Error):
                process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()

    def processes(self):
        """Every live process that came of this command, orphans included."""
        found = []
        # Not `process_iter()`, whose cache may hold an earlier process with the same ID.
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get("JOBQUEUE_TEST_MARK") == self._mark:
                    found.append(process)
        return found

    def kill(self):
        """Returns once none of its processes is left, frozen ones and those forked meanwhile included."""
        self.process.kill()
        killed = set()

        def is_gone():
            left = self.processes()
            killed.update(left)
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            # A dying process loses its environment before it lets go of its files and locks.
            return not left and all(map(is_dead, killed))

        wait_for(is_gone, what="the killed processes to end")
        self.process.wait()


def is_dead(process):
    """Takes a `psutil.Process` or an ID. An orphan may stay a zombie in a container."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
