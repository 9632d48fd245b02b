"""Open runs whose worker has fallen silent. Until a dispatcher recovers them, their rows say In Process."""

from collections.abc import Iterable
from typing import Any

from .. import db, processes
from ..models import JobQueueLogEntry


def mark(runs: Iterable[JobQueueLogEntry | None]) -> None:
    """Answers `is_silent` for all of them with one query."""
    unknown: list[Any] = [run for run in runs if run and run.open_for and "_is_silent" not in vars(run)]
    if not unknown:
        return
    # On SQLite a job's transaction keeps its living worker from renewing the lease.
    outlives_lease = db.backend().has_one_writer
    silent = {
        key
        for key, host, holder in JobQueueLogEntry.objects.lapsed().values_list("pk", "host", "holder")
        if not (outlives_lease and processes.lives(host, holder))
    }
    for run in unknown:
        run._is_silent = run.pk in silent


def is_silent(run: JobQueueLogEntry | None) -> bool:
    """As it was when this instance was first asked."""
    mark([run])
    return bool(run and run.open_for and vars(run)["_is_silent"])
