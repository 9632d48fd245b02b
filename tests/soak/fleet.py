"""The runners, and the processes that they are made of."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import psutil

from tests.soak.journal import note
from tests.soak.workload import RECEIVERS, WORKERS
from tests.support.commands import ROOT
from tests.support.shortages import without_root


class Runner:
    def __init__(self, name, receiver, directory, database):
        self.name, self.receiver = name, receiver
        note("runner", runner=name, receiver=receiver)
        # By this name, the triggers know whose transaction it is.
        database = database | {"OPTIONS": {"application_name": name}}
        own = {"SOAK_RUNNER": name, "SOAK_RECEIVER": receiver, "SOAK_DATABASE": json.dumps(database)}
        with (directory / f"{name}.log").open("w") as log:
            self.dispatcher = psutil.Popen(
                [*without_root(), sys.executable, "-m", "django", "run_jobqueue", "--workers", str(WORKERS)],
                cwd=ROOT,
                env=os.environ | own,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def processes(self):
        """By role, which follows from the process tree. A helper is a pusher, a monitor or maintenance."""
        children = defaultdict(list)
        with suppress(psutil.Error):
            for process in self.dispatcher.children(recursive=True):
                with suppress(psutil.Error):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        children[process.ppid()].append(process)
        found, level = defaultdict(list, dispatcher=[self.dispatcher]), [self.dispatcher]
        for role in ("sentinel", "worker", "watchdog", "job"):
            level = [child for parent in level for child in children[parent.pid]]
            for process in level:
                is_helper = role in ("sentinel", "worker") and not children[process.pid]
                found["helper" if is_helper else role].append(process)
        return found


class Fleet:
    def __init__(self, directory, database):
        self._directory, self._database, self._started = directory, database, 0
        self._replaced = []
        self.runners = [self._start(receiver) for receiver in RECEIVERS]

    def _start(self, receiver):
        self._started += 1
        return Runner(f"runner-{self._started}", receiver, self._directory, self._database)

    def replace(self, runner):
        """The caller ends the old one."""
        note("runner ending", runner=runner.name)
        self._replaced.append(runner)
        self.runners[self.runners.index(runner)] = self._start(runner.receiver)

    def tend(self):
        self._replaced = [old for old in self._replaced if old.dispatcher.poll() is None]
        for runner in self.runners:
            if (code := runner.dispatcher.poll()) is not None:
                note("runner failed", runner=runner.name, how=f"exited by itself with code {code}")
                self.replace(runner)

    def shut_down(self):
        for runner in self.runners:
            note("runner ending", runner=runner.name)
            runner.dispatcher.terminate()
        for runner in self.runners:
            try:
                if code := runner.dispatcher.wait(30):
                    note("runner failed", runner=runner.name, how=f"answered SIGTERM with code {code}")
            except psutil.TimeoutExpired:
                note("runner failed", runner=runner.name, how="did not end on SIGTERM")

    def survivors(self):
        """Every live process that came of any of this soak's runners, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                environment = process.environ()
                if environment.get("SOAK_DIRECTORY") == str(self._directory) and "SOAK_RUNNER" in environment:
                    found.append(process)
        return found

    def kill(self):
        while left := self.survivors():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
