"""What counts as a failure, and failures grouped by their error, for any set of runs or entries."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from itertools import compress
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet, TextChoices
from django.db.models.functions import Left
from django.utils.translation import gettext_lazy as _

from .. import db
from ..models import Cause, JobQueueEntry, JobQueueLogEntry, LogStatus, Status, Trigger
from ..models.choices import WAITING

#: The run's status is Error, but a person or a deploy ended it.
INTERRUPTIONS = (Cause.STOPPED, Cause.SHUTDOWN)
#: How many failures are grouped.
SAMPLE = 1000

_LONGEST_MESSAGE = 300
_MOST_EXAMPLES = 3
_VARYING = re.compile(
    r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]+|\d+[.:-][\d.:-]*\d|\d{4,})", re.I
)

#: An entry, and the time that a run was scheduled for.
_Occurrence = tuple[UUID | None, datetime | None]


class Fate(TextChoices):
    """What has become of the failed work since. Those that need a person come first."""

    GAVE_UP = "gave_up", _("Gave up")
    #: A Run Once, or the entry was since held, cancelled or deleted.
    NO_RETRY = "no_retry", _("No retry planned")
    RETRYING = "retrying", _("Retrying")
    SUCCEEDED = "succeeded", _("Succeeded later")


class Group(NamedTuple):
    #: The same for the same error and fate, so that a link can name the group.
    key: str
    #: With "…" wherever the messages differ.
    message: str
    #: Some of what stands for the "…". The last is "…" itself if there is more.
    variants: list[str]
    #: Some of the entries, in the same way.
    descriptions: list[str]
    fate: Fate
    #: Of the runs or entries.
    ids: list[Any]
    #: The start of the newest run. Entries have none.
    latest: datetime | None


class Failures(NamedTuple):
    groups: list[Group]
    #: How many were grouped, if that was not all of them; else 0.
    sampled: int


class _Failure(NamedTuple):
    id: Any
    message: str
    description: str
    fate: Fate
    at: datetime | None = None


def failed(runs: QuerySet[JobQueueLogEntry]) -> QuerySet[JobQueueLogEntry]:
    return runs.filter(status=LogStatus.ERROR).exclude(cause__in=INTERRUPTIONS)


def interrupted(runs: QuerySet[JobQueueLogEntry]) -> QuerySet[JobQueueLogEntry]:
    return runs.filter(status=LogStatus.ERROR, cause__in=INTERRUPTIONS)


def of_runs(runs: QuerySet[JobQueueLogEntry]) -> Failures:
    """The newest failures among the runs."""
    columns = ("pk", "entry_id", "description", "started_at", "scheduled_for", "trigger", "cause", "message")
    newest: Any = failed(runs).annotate(message=_message()).order_by("-started_at")
    rows = list(newest.values_list(*columns, named=True)[: SAMPLE + 1])
    entries = _entries({row.entry_id for row in rows})
    successes = _successes([row for row in rows if (e := entries.get(row.entry_id)) and e.recurring])
    return _grouped(
        [
            _Failure(
                row.pk,
                row.message or row.cause,
                row.description,
                _fate(entries.get(row.entry_id), row, successes),
                row.started_at,
            )
            for row in rows
        ]
    )


def of_entries(entries: QuerySet[JobQueueEntry]) -> Failures:
    """Those of the entries that are in Error, in the queryset's order."""
    rows = entries.filter(status=Status.ERROR).annotate(message=_message())
    found = rows.values_list("pk", "message", "description")[: SAMPLE + 1]
    return _grouped([_Failure(key, message, name, Fate.GAVE_UP) for key, message, name in found])


def _message() -> Left:
    return Left("error_message", _LONGEST_MESSAGE + 1)


def _entries(ids: set[UUID | None]) -> dict[UUID, JobQueueEntry]:
    rows = db.rows(JobQueueEntry).filter(pk__in=list(filter(None, ids)))
    return {entry.pk: entry for entry in rows.only("status", "succeeded_at", "recurring", "scheduled_for")}


def _successes(failures: Sequence[Any]) -> dict[_Occurrence, int]:
    """The ID of the last successful run for each of the failed runs' occurrences."""
    if not failures:
        return {}
    runs = db.rows(JobQueueLogEntry).filter(
        entry__in={run.entry_id for run in failures},
        pk__gt=min(run.pk for run in failures),
        scheduled_for__in={run.scheduled_for for run in failures},
        status=LogStatus.SUCCESS,
    )
    found = sorted(runs.values_list("pk", "entry_id", "scheduled_for", "snoozed"))
    return {(entry_id, due): key for key, entry_id, due, snoozed in found if not snoozed}


def _fate(entry: JobQueueEntry | None, run: Any, successes: dict[_Occurrence, int]) -> Fate:
    if entry is None:
        return Fate.NO_RETRY
    if entry.recurring:
        # A later occurrence does other work, and makes up for nothing.
        has_succeeded = successes.get((entry.pk, run.scheduled_for), 0) > run.pk
    else:
        has_succeeded = entry.succeeded_at is not None and entry.succeeded_at >= run.started_at
    if has_succeeded:
        return Fate.SUCCEEDED
    if run.trigger == Trigger.RUN_ONCE:
        return Fate.NO_RETRY
    if entry.status == Status.ERROR or (entry.recurring and entry.scheduled_for != run.scheduled_for):
        return Fate.GAVE_UP
    return Fate.RETRYING if entry.status in (*WAITING, Status.IN_PROCESS) else Fate.NO_RETRY


def _grouped(failures: Sequence[_Failure]) -> Failures:
    alike = defaultdict(list)
    for failure in failures[:SAMPLE]:
        fixed = _pieces(failure.message)[::2]
        alike[sha256(repr([failure.fate.value, fixed]).encode()).hexdigest()[:16]].append(failure)
    groups = [_group(key, members) for key, members in alike.items()]
    groups.sort(key=lambda group: (list(Fate).index(group.fate), -len(group.ids)))
    return Failures(groups, SAMPLE if len(failures) > SAMPLE else 0)


def _pieces(message: str) -> list[str]:
    """Of its first line: fixed text at the even places, and IDs, numbers or times at the odd ones."""
    return _VARYING.split(message[:_LONGEST_MESSAGE].partition("\n")[0])


def _group(key: str, members: list[_Failure]) -> Group:
    split = [_pieces(member.message) for member in members]
    differs = [len(set(values)) > 1 for values in zip(*split, strict=True)]
    message = "".join("…" if varies else piece for piece, varies in zip(split[0], differs, strict=True))
    if any(len(member.message) > len("".join(own)) for member, own in zip(members, split, strict=True)):
        message += " …"
    return Group(
        key,
        message,
        _some(" / ".join(compress(pieces, differs)) for pieces in split),
        _some(member.description for member in members),
        members[0].fate,
        [member.id for member in members],
        members[0].at,
    )


def _some(texts: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, texts)))
    return [*distinct[:_MOST_EXAMPLES], "…"] if len(distinct) > _MOST_EXAMPLES else distinct
