"""Unfinished entries whose object no code registers, as a rename without `aliases` leaves them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple
from uuid import UUID

from django.utils.translation import ngettext

from .. import db, registry
from ..declarations import set_up
from ..models import JobQueueEntry, JobQueueRunner, Status

_MOST_NAMED = 3


class Unknown(NamedTuple):
    object_type: str
    object_id: str
    entry_ids: list[UUID]

    @property
    def message(self) -> str:
        count = len(self.entry_ids)
        named = ", ".join(map(str, self.entry_ids[:_MOST_NAMED])) + (", …" if count > _MOST_NAMED else "")
        entries = ngettext(
            "%(count)d unfinished entry needs it: %(ids)s.",
            "%(count)d unfinished entries need it: %(ids)s.",
            count,
        )
        reason = registry.not_registered(self.object_type, self.object_id)
        return f"{reason} {entries % {'count': count, 'ids': named}}"


def find(*, most: int | None = None, dispatchers: Sequence[JobQueueRunner] = ()) -> list[Unknown]:
    """No index leads to them, so `most` limits the entries that are read of each status.

    An object that one of the `dispatchers` knows counts as registered.
    """

    @cache
    def is_known(*name: str) -> bool:
        return bool(registry.find(*name)) or any(dispatcher.knows(*name) for dispatcher in dispatchers)

    found: dict[tuple[str, str], list[UUID]] = {}
    for status in set(Status) - {Status.FINISHED}:
        rows = JobQueueEntry.objects.with_status(status).order_by()
        # Without the IDs at first: they cost the most to read, and usually none is needed.
        names = rows.values_list("object_type", "object_id")
        if all(is_known(*name) for name in (names.distinct() if most is None else names[:most])):
            continue
        for entry_id, key, *name in rows.values_list("pk", "key", "object_type", "object_id")[:most]:
            if not is_known(*name) and not (key and _is_retired(entry_id)):
                found.setdefault((name[0], name[1]), []).append(entry_id)
    return [Unknown(*name, sorted(entry_ids)) for name, entry_ids in sorted(found.items())]


def _is_retired(entry_id: UUID) -> bool:
    """Its `schedule()` was removed, and `sync` holds it. It is not meant to run."""
    entry = db.rows(JobQueueEntry).only("declaration").filter(pk=entry_id, status=Status.ON_HOLD).first()
    return entry is not None and set_up.is_removed(entry)
