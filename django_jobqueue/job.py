"""What a running job is handed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from . import limits
from .exceptions import StopRequested

if TYPE_CHECKING:
    from .models import JobQueueBatch, JobQueueEntry

_LARGEST_COUNT = 2**63 - 1


class Progress(NamedTuple):
    done: int
    total: int | None
    message: str


class Supervision(Protocol):
    """How a job reports its progress, and learns that it should stop."""

    def report(self, progress: Progress) -> None: ...

    def stop_requested(self) -> bool: ...


class Checkpoints(Protocol):
    def read(self) -> Any: ...

    def write(self, state: Any) -> None: ...

    def is_committed(self) -> bool: ...


class _Loaded:
    """A field that is loaded at first use, so that middleware can select a tenant before."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, job: Job | None, owner: type) -> Any:
        if job is None:
            return self
        if self._name not in vars(job):
            vars(job)[self._name] = job._load(self._name)
        return vars(job)[self._name]

    def __set__(self, job: Job, value: object) -> None:
        if value is not self:
            vars(job)[self._name] = value


@dataclass(kw_only=True)
class Job:
    entry: JobQueueEntry
    parameter_string: str
    #: The cleaned data of the object's form or, without one, the stored JSON object.
    parameters: dict[str, Any] = field(default=cast(Any, _Loaded()), repr=False)
    record: Any = field(default=_Loaded(), repr=False)
    #: The owner, or the actor of a Run Once. `None` is the system.
    user: Any
    attempt: int
    scheduled_for: datetime | None
    #: What `ENQUEUE_HOOKS` noted.
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    _load: Callable[[str], Any] = field(repr=False)
    _log_entry_id: int = field(repr=False)
    _supervision: Supervision = field(repr=False)
    _checkpoints: Checkpoints = field(repr=False)
    _idle: bool = field(default=False, repr=False)

    def progress(self, done: int, total: int | None = None, message: str = "") -> None:
        """Show how far the job is. Visible at once, even from inside a transaction."""
        text = limits.bounded(str(message), limits.PROGRESS_MESSAGE)
        self._supervision.report(Progress(_count(done), None if total is None else _count(total), text))

    @property
    def batch(self) -> JobQueueBatch | None:
        """The batch of which the entry is a member or a callback."""
        return self.entry.batch

    @property
    def state(self) -> Any:
        """The last checkpoint of this cycle, or `None`. Each use reads it from the database."""
        return self._checkpoints.read()

    def checkpoint(self, state: Any) -> None:
        """Keep this JSON for a later attempt. It commits with the job's own writes."""
        self._checkpoints.write(state)
        if self._checkpoints.is_committed():
            self.check_stop()

    def nothing_to_do(self) -> None:
        """Let a recurring entry sleep for its inactivity timeout, if this run succeeds."""
        self._idle = True

    def check_stop(self) -> None:
        """Raise `StopRequested` once a stop, timeout or shutdown was asked for."""
        if self._supervision.stop_requested():
            raise StopRequested


def _count(value: int) -> int:
    return min(max(int(value), 0), _LARGEST_COUNT)
