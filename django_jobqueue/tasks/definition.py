"""The class of our tasks, which takes entry fields from `@task(...)`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .framework import Task

_DJANGOS_FIELDS = frozenset(field.name for field in dataclasses.fields(Task))


@dataclasses.dataclass(frozen=True, kw_only=True, init=False)
class JobQueueTask(Task):  # type: ignore[misc, unused-ignore]
    #: A field, so that `using()` and pickling keep it.
    entry_fields: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __init__(self, *, entry_fields: Mapping[str, Any] | None = None, **options: Any) -> None:
        djangos = {name: options.pop(name) for name in _DJANGOS_FIELDS.intersection(options)}
        # First, because Django's constructor has the backend validate the task.
        object.__setattr__(self, "entry_fields", {**(entry_fields or {}), **options})
        super().__init__(**djangos)


def entry_fields_of(task: Any) -> Mapping[str, Any]:
    """A task that was defined for another backend has none."""
    return task.entry_fields if isinstance(task, JobQueueTask) else {}
