"""`--reload`: a parent that restarts the real `run_jobqueue` whenever the code changes.

Django's reloader would run the dispatcher in a thread, and would not let jobs finish.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

from django.apps import apps
from django.utils import autoreload

from .. import forks

#: Set for the child: the file in which it lists its code.
_VARIABLE = "DJANGO_JOBQUEUE_RELOAD"
_GLANCE_SECONDS = 0.5


def join_parent() -> bool:
    """Says whether this process is the child."""
    if not (listing := os.environ.pop(_VARIABLE, "")):
        return False
    forks.die_with_parent(signal.SIGTERM)
    Path(listing).write_text(json.dumps(_code()))
    return True


def _code() -> list[str]:
    """The project's modules, and its apps' directories for what is new or imported late."""
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    paths = [*autoreload.iter_all_python_module_files(), *(app.path for app in apps.get_app_configs())]
    libraries = tuple(os.path.realpath(path) + os.sep for path in installed)
    real = (os.path.realpath(str(path)) for path in paths)
    return [path for path in real if not path.startswith(libraries)]


def _stamps(paths: set[str]) -> dict[Path, int]:
    stamps = {}
    for path in map(Path, paths):
        with suppress(OSError):
            for file in path.rglob("*.py") if path.is_dir() else [path]:
                with suppress(OSError):
                    stamps[file] = file.stat().st_mtime_ns
    return stamps


class Reloader:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._watched = say, set(_code())
        self._stamps = _stamps(self._watched)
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
            time.sleep(_GLANCE_SECONDS)
            before, self._stamps = self._stamps, _stamps(self._watched)
            if differences := before.items() ^ self._stamps.items():
                return _forget_bytecode([file for file, _stamp in differences])
            with suppress(ValueError):
                if added := set(json.loads(listing.read_text())) - self._watched:
                    self._watched |= added
                    self._stamps = _stamps(added) | self._stamps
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
