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

ROOT = Path(__file__).parents[2]


class Command:
    def __init__(self, arguments, directory, jobqueue=None, overrides=None, env=None):
        database = {key: connection.settings_dict[key] for key in ("ENGINE", "NAME", "HOST", "PORT", "USER")}
        extra = {
            "DATABASES": {"default": database},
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
            **(env or {}),
        }
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "django", *map(str, arguments)],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self._log.read_text()

    def wait(self, seconds=60):
        return self.process.wait(seconds)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()

    def processes(self):
        """Every live process that came of this command, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("JOBQUEUE_TEST_MARK") == self._mark:
                    found.append(process)
        return found

    def kill(self):
        self.process.kill()
        while left := self.processes():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
        self.process.wait()
