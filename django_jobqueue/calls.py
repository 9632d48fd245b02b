"""The methods of a registered function: `.enqueue()`, `.aenqueue()`, `.prepare()` and `.using()`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack

from asgiref.sync import sync_to_async

from .entry_fields import EntryFields
from .job import Job
from .registry import PreparedCall, RegisteredObject

if TYPE_CHECKING:
    from .models import JobQueueEntry

P = ParamSpec("P")
Result = TypeVar("Result", covariant=True)

_METHODS = ("enqueue", "aenqueue", "prepare", "using")


class Caller(Generic[P]):
    """Makes entries of one object. Django imports this before models can load, so it imports late."""

    def __init__(self, obj: RegisteredObject, fields: Mapping[str, Any]) -> None:
        self._obj = obj
        self._reference = (obj.type, obj.id)
        self._fields = fields

    def using(self, **entry_fields: Unpack[EntryFields]) -> Caller[P]:
        """The same four methods, for entries with these fields."""
        return Caller(self._obj, {**self._fields, **entry_fields})

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> JobQueueEntry:
        """Make a Ready entry with these arguments, in the caller's transaction."""
        from .lifecycle import enqueue

        return enqueue.enqueue(self._reference, enqueue.fields_of_call(self._obj, self._fields, args, kwargs))

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> JobQueueEntry:
        return await sync_to_async(lambda: self.enqueue(*args, **kwargs))()

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> PreparedCall:
        """Check the call as `enqueue` would, and store nothing."""
        from .lifecycle import enqueue

        fields = enqueue.fields_of_call(self._obj, self._fields, args, kwargs)
        return enqueue.prepare(self._obj, fields)


class JobFunction(Caller[P], Generic[P, Result]):
    """What type checkers see of a registered function. At run time it is still the plain function."""

    __name__: str
    __qualname__: str

    if TYPE_CHECKING:

        def __call__(self, job: Job, *args: P.args, **kwargs: P.kwargs) -> Result: ...


def attach(function: Callable[..., Any], obj: RegisteredObject) -> None:
    caller: Caller[...] = Caller(obj, {})
    for name in _METHODS:
        other = getattr(getattr(function, name, None), "__self__", None)
        # `functools.wraps` copies them from an inner function. A callable's own attribute stays.
        is_copied = isinstance(other, Caller) and other._obj.function is not function
        if is_copied or not hasattr(function, name):
            with suppress(AttributeError):  # a bound method takes no attributes
                setattr(function, name, getattr(caller, name))
