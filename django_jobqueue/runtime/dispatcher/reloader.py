"""`--reload`: a parent that restarts the real `run_jobqueue` whenever the code changes.

Django's reloader only lists the files: its own loop would run the dispatcher in a thread, and would not let
jobs finish.
"""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType

from django.apps import apps
from django.utils import autoreload

from .. import forks

#: Set for the child: the file in which it lists its code.
_VARIABLE = "DJANGO_JOBQUEUE_RELOAD"
_POLL_SECONDS = 0.5


def join_parent() -> bool:
    """Says whether this process is the child."""
    if not (listing := os.environ.pop(_VARIABLE, "")):
        return False
    forks.die_with_parent(signal.SIGTERM)
    code = _ProjectCode()
    Path(listing).write_text(json.dumps([*code.watched_files(), *code.directory_globs], default=str))
    return True


class _ProjectCode(autoreload.StatReloader):
    """The project's modules, and its apps' directories for what is new or imported late."""

    def __init__(self) -> None:
        super().__init__()
        self.watch(Path(app.path) for app in apps.get_app_configs())

    def watch(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.is_file():
                self.extra_files.add(path)
            elif not _is_installed_library(path):
                self.watch_dir(path, "**/*.py")

    def watched_files(self, include_globs: bool = True) -> Iterator[Path]:
        return (file for file in super().watched_files(include_globs) if not _is_installed_library(file))


@cache
def _is_installed_library(path: Path) -> bool:
    roots = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib"))
    return any(map(path.resolve().is_relative_to, roots))


class Reloader:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._code = _ProjectCode()
        self._stamps = dict(self._code.snapshot_files())
        self._child: subprocess.Popen[bytes] | None = None
        self._ending = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._pass_on)
        with tempfile.NamedTemporaryFile(prefix="jobqueue-reload-") as listing:
            while not self._ending:
                environment = {**os.environ, _VARIABLE: listing.name}
                child = self._child = subprocess.Popen(autoreload.get_child_arguments(), env=environment)
                if changed := self._wait_for_a_change(child, Path(listing.name)):
                    self._say(f"{changed} changed. Restarting once the running jobs have ended.")
                child.terminate()
                child.wait()

    def _wait_for_a_change(self, child: subprocess.Popen[bytes], listing: Path) -> Path | None:
        running = True
        while not self._ending:
            time.sleep(_POLL_SECONDS)
            before = self._stamps
            self._stamps = dict(self._code.snapshot_files())
            if differences := before.items() ^ self._stamps.items():
                return _forget_bytecode([file for file, _stamp in differences])
            with suppress(ValueError):
                # The child has imported more than this process, if the code has changed since its start.
                listed = set(map(Path, json.loads(listing.read_text())))
                if added := listed - {*self._code.extra_files, *self._code.directory_globs}:
                    self._code.watch(added)
                    self._stamps = dict(self._code.snapshot_files()) | self._stamps
            if running and child.poll() is not None and not self._ending:
                running = False
                self._say("The job queue is not running. It starts again when the code changes.")
        return None

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        self._ending = True
        if self._child:
            self._child.send_signal(number)


def _forget_bytecode(files: list[Path]) -> Path:
    """Python would trust it after an edit in the same second that kept the file's size."""
    for file in files:
        with suppress(OSError):
            (file.parent / "__pycache__" / f"{file.stem}.{sys.implementation.cache_tag}.pyc").unlink()
    return files[0]
