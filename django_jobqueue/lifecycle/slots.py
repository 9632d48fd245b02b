"""A run's slot in its category, in its partition and under its keys. Unique columns decide races."""

import hashlib
import random
from collections.abc import Sequence
from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from .. import clock, db
from ..db.pipelines import Pipeline, Select
from ..models.choices import UniqueUntil
from ..models.entry import JobQueueEntry
from ..models.log_entry import JobQueueLogEntry


class NoSlot(Exception):
    """The category or the partition is full, or a key is in use."""


_OPEN_RUNS = f"{JobQueueLogEntry._meta.db_table} e WHERE open_for >= '{UUID(int=0).hex}'"
OPEN_FOR_SQL = f"SELECT e.open_for FROM {_OPEN_RUNS}"
OPEN_PARTITIONS_SQL = f"SELECT e.category_code, e.partition FROM {_OPEN_RUNS}"


def of_keys(entry: JobQueueEntry) -> dict[str, str | None]:
    """The columns of its run's log row."""
    unique_key = entry.unique_key if entry.unique_until == UniqueUntil.START else ""
    return {"key_slot": entry.concurrency_key or None, "unique_slot": unique_key or None}


def open_runs_sql(category: str) -> str:
    """SQL for their number. In WHERE, the category would lead the database through all its runs."""
    return f"(SELECT COUNT(CASE WHEN category_code = {category} THEN 1 END) FROM {_OPEN_RUNS})"


def count_open_runs(pipeline: Pipeline, category: str, closing: int) -> Select:
    """Without the run `closing`."""
    return pipeline.select(f"SELECT {open_runs_sql('%s AND id <> %s')}", [category, closing], pinned=True)


def own(freed: Sequence[str], category: str) -> str | None:
    """A slot that this transaction has freed. To all others it is still taken, so there is no race for it."""
    return next((slot for slot in freed if slot.partition(":")[2] == category), None)


def take(log: JobQueueLogEntry, entry: JobQueueEntry, limit: int | None, per_partition: int | None) -> None:
    """Insert the row. Unique columns give each slot in a category, and each key, to one run."""
    vars(log).update(of_keys(entry))
    per_partition = per_partition if log.partition else None
    may_race = limit or per_partition or log.key_slot or log.unique_slot
    open_runs = JobQueueLogEntry.objects.open()
    lease = log.lease_until
    while True:
        if log.key_slot and open_runs.filter(key_slot=log.key_slot).exists():
            raise NoSlot(key_is_in_use("key_slot", log.key_slot))
        if log.unique_slot and open_runs.filter(unique_slot=log.unique_slot).exists():
            raise NoSlot(key_is_in_use("unique_slot", log.unique_slot))
        if limit:
            in_use = open_runs.values_list("category_code", "category_slot")
            taken = [slot for category, slot in in_use if category == log.category_code]
            if len(taken) >= limit:
                raise NoSlot(category_is_full(log.category_code, limit))
            log.category_slot = _free_slot(log.category_code, limit, taken)
        if per_partition:
            taken = of_partition(log.category_code, log.partition)
            if len(taken) >= per_partition:
                raise NoSlot(partition_is_full(log.category_code, log.partition, per_partition))
            # A digest, so that letter case counts on MySQL too.
            name = hashlib.sha256(repr((log.category_code, log.partition)).encode()).hexdigest()[:40]
            log.partition_slot = _free_slot(name, per_partition, taken)
        try:
            with transaction.atomic(db.alias()):
                log.lease_until = lease
                log.save(using=db.alias(), force_insert=True)
                if may_race:
                    # Only now, or the log would show this run overlapping the one that freed the slot.
                    log.started_at = clock.stored_now()
                    open_runs.filter(pk=log.pk).update(started_at=log.started_at)
                return
        except IntegrityError:
            if JobQueueLogEntry.objects.open_for(entry.pk).exists():
                raise NoSlot(_("The entry is already running.")) from None
            if not may_race:
                raise
            free_those_of_closed_runs()


def free_those_of_closed_runs() -> None:
    """Release 1 closes a lost run without knowing of these columns."""
    runs = db.rows(JobQueueLogEntry)
    for column in ("partition_slot", "unique_slot"):
        # Filtered here, or the database might search the closed runs instead of the slots.
        held = runs.filter(**{f"{column}__gt": ""}).values_list("pk", "open_for")
        if closed := [key for key, open_for in held if open_for is None]:
            runs.filter(pk__in=closed).update(**{column: None})


def of_partition(category: str, partition: str) -> list[str | None]:
    """One for each open run. `None` if it began before there was a limit."""
    in_use = JobQueueLogEntry.objects.open().values_list("category_code", "partition", "partition_slot")
    return [slot for code, name, slot in in_use if (code, name) == (category, partition)]


def key_is_in_use(column: str, key: str) -> str:
    if column == "key_slot":
        return _("Another entry with the concurrency key “%s” is running.") % key
    return _("Another entry with the unique key “%s” is running.") % key


def category_is_full(category: str, limit: int) -> str:
    values = {"category": category, "limit": limit}
    return _("Its category %(category)s is full: it runs at most %(limit)d at once.") % values


def partition_is_full(category: str, partition: str, limit: int) -> str:
    message = _(
        "Its partition “%(partition)s” is full: %(category)s runs at most %(limit)d at once for each."
    )
    return message % {"partition": partition, "category": category, "limit": limit}


def _free_slot(name: str, limit: int, taken: list[str | None]) -> str:
    room = limit - len(taken)
    # Racing workers choose among the same `room` slots, so together they cannot pass even a lowered limit.
    slots = (f"{number}:{name}" for number in range(len(taken) + min(room, 32)))
    return random.choice([slot for slot in slots if slot not in taken][:room])
