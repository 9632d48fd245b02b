"""Starting the watchdog and job process in a fresh interpreter, because a web server must not be forked."""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import django
from django.conf import settings
from django.db import connections

from ... import registry
from ..shared_memory import JobMemory

if TYPE_CHECKING:
    from ...models import JobQueueEntry
    from ..worker.job_handle import Launch

_BOOT = """
import pickle, sys
plan = pickle.load(sys.stdin.buffer)
sys.path[:] = plan["path"]
from django_jobqueue.runtime.run_once.interpreter import main
main(plan)
"""


def launcher(entry: JobQueueEntry) -> Launch:
    obj = registry.find(entry.object_type, entry.object_id)

    def launch(control: socket.socket, channel: socket.socket, output: int, memory: JobMemory) -> int:
        descriptors = (control.fileno(), channel.fileno(), output, memory.descriptor)
        plan = {
            "path": sys.path,
            "descriptors": descriptors,
            "settings": _settings_set_at_run_time(),
            # A module that registers the object without being any app's `jobs.py`.
            "module": getattr(obj and obj.function, "__module__", None),
        }
        process = subprocess.Popen([_python(), "-c", _BOOT], stdin=subprocess.PIPE, pass_fds=descriptors)
        with suppress(BrokenPipeError), process.stdin as pipe:  # type: ignore[union-attr]
            pickle.dump(plan, pipe)
        # `JobHandle.close` reaps it, so `Popen` must not.
        process.returncode = 0
        return process.pid

    return launch


def _python() -> str:
    """Under uWSGI or mod_wsgi, `sys.executable` is the server."""
    if os.path.basename(sys.executable or "").startswith(("python", "pypy")):
        return sys.executable
    return os.path.join(sys.exec_prefix, "bin", "python3")


def _settings_set_at_run_time() -> dict[str, bytes]:
    """What the settings module would not say: overrides, `settings.configure()`, a test database's name."""
    values: dict[str, Any] = {
        "DATABASES": {connection.alias: connection.settings_dict for connection in connections.all()}
    }
    holder = vars(settings)["_wrapped"]
    while hasattr(holder, "default_settings"):
        values = {name: value for name, value in vars(holder).items() if name.isupper()} | values
        holder = holder.default_settings
    pickled = {}
    for name, value in values.items():
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            pickled[name] = pickle.dumps(value)
    return pickled


def main(plan: dict[str, Any]) -> None:
    if not os.environ.get("DJANGO_SETTINGS_MODULE"):
        settings.configure()
    for name, value in plan["settings"].items():
        setattr(settings, name, pickle.loads(value))
    django.setup()
    if plan["module"] not in (None, "__main__"):
        import_module(plan["module"])

    from ..worker.job_handle import watchdog_main

    for descriptor in plan["descriptors"]:
        os.set_inheritable(descriptor, False)
    control, channel, output, memory = plan["descriptors"]
    watchdog_main(socket.socket(fileno=control), socket.socket(fileno=channel), output, JobMemory(memory))
    os._exit(0)
