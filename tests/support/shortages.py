"""Making a runner, or its database, short of something; and setting a process's clock."""

import os
import subprocess
from contextlib import suppress
from glob import glob

import psutil
import pytest
from django.db import connection

from tests.support.servers import program

_UNUSED_ID = "54321"


def without_root():
    """A command's prefix. Root is exempt from the process limit, so it keeps only its access to files."""
    if os.geteuid():
        return []
    user = ["--reuid", _UNUSED_ID, "--regid", _UNUSED_ID, "--clear-groups"]
    return [program("setpriv"), *user, "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]


def limit_processes(processes, reached):
    """Whether these processes, started `without_root`, can start no further process or thread."""
    soft = 1 if reached else psutil.Process().rlimit(psutil.RLIMIT_NPROC)[0]
    for process in processes:
        command = [program("prlimit"), "--pid", str(process.pid), f"--nproc={soft}:"]
        # One that has ended meanwhile needs no limit.
        subprocess.run([*without_root(), *command], capture_output=True)


class Hog:
    """Takes every connection that the server has left."""

    def __init__(self):
        self._taken = []

    def __enter__(self):
        self.take()
        return self

    def __exit__(self, *error):
        for each in self._taken:
            with suppress(connection.Database.Error):
                each.close()

    def take(self):
        with suppress(connection.Database.OperationalError):
            while True:
                self._taken.append(connection.Database.connect(**connection.get_connection_params()))


class Clock:
    """The wall clock of the processes that get `environment`, through libfaketime."""

    def __init__(self, directory):
        found = glob("/usr/lib/*/faketime/libfaketime.so.1") or pytest.skip("libfaketime is not installed")
        self._file = directory / "clock"
        self.offset = 0
        self.step(0)
        self.environment = {
            "LD_PRELOAD": found[0],
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def step(self, seconds):
        self.offset += seconds
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{self.offset:+d}\n")
        draft.replace(self._file)
