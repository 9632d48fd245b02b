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
        try:
            self._map = mmap.mmap(self.descriptor, mmap.PAGESIZE)
        except OSError:
            os.close(self.descriptor)
            raise
        self.cells = memoryview(self._map).cast("d")

    def close(self) -> None:
        """The numbers can still be read and set, here alone."""
        shared, self.cells = self.cells, memoryview(bytearray(self.cells)).cast("d")
        shared.release()
        self._map.close()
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
    #: When the job process got the present run, and when it was about to call the project's code; else 0.
    received_at = Cell(4)
    started_at = Cell(5)
    #: Non-zero once the watchdog has died. Each side sets its own cell before it reads the other's, so a job
    #: process that the worker could not kill never starts a run that the worker takes for unstarted.
    is_abandoned = Cell(6)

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
