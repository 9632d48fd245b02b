"""Naming a process so that another one can tell whether it still lives."""

import os
import socket
from contextlib import suppress
from functools import cache

import psutil


def host() -> str:
    return socket.gethostname()[:255]


def identity(pid: int | None = None) -> str:
    """The process ID, its start (IDs are reused) and its namespace (containers may share a host name)."""
    pid = pid or os.getpid()
    return f"{pid}:{_start(pid)}:{_namespace()}"


def lives(on_host: str, process: str) -> bool | None:
    """`None` if that cannot be seen from here."""
    pid, _, rest = process.partition(":")
    if on_host != host() or not pid.isdigit() or rest.partition(":")[2] != _namespace():
        return None
    try:
        return identity(int(pid)) == process and psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None


def _start(pid: int) -> str:
    # psutil's start time moves when the clock is set; the kernel's tick count does not.
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[19].decode()
    return f"{psutil.Process(pid).create_time():.0f}"


@cache
def _namespace() -> str:
    # Machines may share a host name too, and the first namespace has the same number on all of them.
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{os.stat('/proc/self/ns/pid').st_ino}-{boot.read(8)}"
    return ""
