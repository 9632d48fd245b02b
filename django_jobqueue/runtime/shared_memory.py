"""A few numbers in shared memory, which cost no system call to read or set."""

from __future__ import annotations

import math
import mmap
import os
import tempfile

NEVER = math.inf


class Cell:
    def __init__(self, index: int) -> None:
        self._index = index

    def __get__(self, numbers: SharedNumbers, owner: type) -> float:
        return numbers.cells[self._index]

    def __set__(self, numbers: SharedNumbers, value: float) -> None:
        numbers.cells[self._index] = value


class SharedNumbers:
    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _memory_file() if descriptor is None else descriptor
        self.cells = memoryview(mmap.mmap(self.descriptor, mmap.PAGESIZE)).cast("d")

    def close(self) -> None:
        os.close(self.descriptor)


class JobMemory(SharedNumbers):
    """Times are by `time.monotonic()`, which all processes of a machine share."""

    #: When whatever runs must be dead.
    deadline = Cell(0)
    #: Non-zero once the job is asked to stop.
    stop = Cell(1)
    #: When the job process received SIGTERM or SIGINT, and which.
    signalled_at = Cell(2)
    signal_number = Cell(3)

    def __init__(self, descriptor: int | None = None) -> None:
        super().__init__(descriptor)
        if descriptor is None:
            self.deadline = NEVER


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("django_jobqueue")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, mmap.PAGESIZE)
    return descriptor
