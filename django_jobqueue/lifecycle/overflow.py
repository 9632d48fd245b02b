"""Keeping the parameters of a large `enqueue_many` in a temporary file between their check and their insert.

Inserting them as they come would run the caller's generator inside our transaction, and could not take
unique keys in a fixed order.
"""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO
from uuid import UUID

from .. import limits
from ..models import JobQueueEntry, tracking

_FIELDS = ("parameters", "parameter_string")
#: Less than this is small beside the instance itself, and always stays in it.
_SMALL_BYTES = 2000
#: Of the larger ones, this much stays in memory.
KEPT_BYTES = 8_000_000


class Overflow:
    """Past the first few megabytes, entries are left with their parameters deferred."""

    def __init__(self) -> None:
        self._room = KEPT_BYTES
        self._sizes: dict[UUID, int] = {}
        self._offsets: dict[UUID, int] = {}
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def add(self, entry: JobQueueEntry) -> None:
        if (size := _size(entry)) < _SMALL_BYTES:
            return
        self._sizes[entry.pk] = size
        if not self._has_room_for(size):
            self._file = self._file or TemporaryFile()  # noqa: SIM115
            self._offsets[entry.pk] = self._file.tell()
            pickle.dump({name: getattr(entry, name) for name in _FIELDS}, self._file)
            _defer(entry)

    def add_stored(self, entry: JobQueueEntry) -> None:
        """For an entry whose row has the values already."""
        if (size := _size(entry)) >= _SMALL_BYTES and not self._has_room_for(size):
            _defer(entry)

    def size_of(self, entry: JobQueueEntry) -> int:
        """0 for a small one."""
        return self._sizes.get(entry.pk, 0) if self._sizes else 0

    @contextmanager
    def restored(self, entries: Iterable[JobQueueEntry]) -> Iterator[None]:
        """Inside, these entries are whole. Call it only after the last `add`."""
        moved = [entry for entry in entries if entry.pk in self._offsets] if self._offsets else []
        for entry in moved:
            assert self._file
            self._file.seek(self._offsets[entry.pk])
            for name, value in pickle.load(self._file).items():
                tracking.set_stored(entry, name, value)
        yield
        for entry in moved:
            _defer(entry)

    def _has_room_for(self, size: int) -> bool:
        self._room -= size
        return self._room >= 0


def _size(entry: JobQueueEntry) -> int:
    return len(entry.parameter_string) + (limits.json_size(entry.parameters) if entry.parameters else 0)


def _defer(entry: JobQueueEntry) -> None:
    for name in _FIELDS:
        delattr(entry, name)
    tracking.mark_stored(entry)
