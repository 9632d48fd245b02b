"""Entries that code declares. Django imports this before models can load, so the rest imports late."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from ..conf import Actor
from ..entry_fields import DeclaredFields
from ..registry import ObjectReference

if TYPE_CHECKING:
    from ..models import JobQueueEntry


class Declaration(NamedTuple):
    key: str
    obj: ObjectReference
    fields: Mapping[str, Any]


#: As they were made. Mistakes in them are for the system checks, which can name them all at once.
declared: list[Declaration] = []


def schedule(key: str, obj: ObjectReference, **entry_fields: Unpack[DeclaredFields]) -> None:
    """Declare a Ready entry, in `jobs.py`. `migrate` and `jobqueue sync` apply it."""
    if (declaration := Declaration(key, obj, entry_fields)) not in declared:
        declared.append(declaration)


def differences(entry: JobQueueEntry) -> dict[str, tuple[Any, Any]]:
    """`{field name: (declared, actual)}` for what people changed since the declaration was applied.

    A category or calendar is given by its code, the owner by name, and `run_after` as a list of keys.
    """
    from . import set_up

    return set_up.differences(entry)


def reset(entry: JobQueueEntry, user: Actor = None) -> None:
    """Undo those changes, as an edit by `user`. The status stays.

    Only a superuser resets the owner. Anyone else who resets what the entry runs becomes its owner.
    """
    from . import set_up

    set_up.reset(entry, user)
