"""The dispatcher's contact with the database: its heartbeat, and what an outage means for recovery."""

import logging
import time
from contextlib import suppress
from datetime import timedelta

from django.core.management.base import SystemCheckError
from django.db import Error

from ... import clock, db, processes
from ...conf import setting
from ...db import checks, transactions
from ...lifecycle import lanes
from ...models import JobQueueCategory, JobQueueLogEntry, JobQueueRunner, JobQueueState
from ...models.runner import HEARTBEAT_SECONDS, SILENT_AFTER_SECONDS
from .clocks import Clocks
from .troubles import Troubles

logger = logging.getLogger("django_jobqueue")

_REMEMBERED = timedelta(hours=1)
#: A live worker renews within this long a lease that the database's clock has cut short.
_RENEWAL_SECONDS = 2


class NotMigrated(Exception):
    pass


def _check_server() -> None:
    """A command's own system checks leave out those that need a connection."""
    for message in checks.of_server():
        if message.is_silenced():
            continue
        if message.is_serious():
            raise SystemCheckError(str(message))
        logger.warning("%s", message)


class Heartbeat:
    def __init__(self, claimant: lanes.Claimant, workers: int, troubles: Troubles, *, brief: bool) -> None:
        """A `brief` dispatcher, as under `--burst`, may exit before a whole lease has passed."""
        self._claimant = claimant
        self._workers = workers
        self._brief = brief
        self._troubles = troubles
        self._troubles_shown: dict[str, str] = {}
        self.clocks = Clocks()
        #: The database's time at the last `lost_runs`.
        self.lapsed_by = 0.0
        self._started_at = clock.stored_now()
        self._beaten_at = -float("inf")
        self._registered = False
        self._away = False
        self._contact_since: float | None = None
        self._last_contact = 0.0

    @property
    def has_had_contact(self) -> bool:
        return bool(self._last_contact)

    def beat(self) -> None:
        troubles = self._troubles.present()
        is_new = troubles.keys() != self._troubles_shown.keys()
        if time.monotonic() - self._beaten_at < HEARTBEAT_SECONDS and not is_new:
            return
        dispatchers = db.rows(JobQueueRunner)
        try:
            own = dispatchers.filter(pk=self._claimant.runner_id)  # type: ignore[misc]
            if not (self._registered and own.update(heartbeat=db.DatabaseClock())):
                self._register()
            if troubles or is_new:
                JobQueueRunner.note_troubles(self._claimant.runner_id, troubles, SILENT_AFTER_SECONDS)
                self._troubles_shown = troubles
            self._beaten_at = time.monotonic()
        except Error as error:
            if not transactions.is_busy(error):
                raise

    def _register(self) -> None:
        connection = db.connection()
        dispatchers = db.rows(JobQueueRunner)
        claimant = self._claimant
        if JobQueueRunner._meta.db_table not in connection.introspection.table_names():
            raise NotMigrated("The job queue's tables are missing. Run: manage.py migrate")
        _check_server()
        # A step of the clock is noticed only after a first reading.
        asked_at = time.monotonic()
        self.note_database_time(db.backend().time(), asked_at)
        dispatchers.filter(heartbeat__lt=db.DatabaseClock() - _REMEMBERED.total_seconds()).delete()
        JobQueueRunner(
            id=claimant.runner_id,
            host=claimant.host,
            process=claimant.holder,
            workers=self._workers,
            categories=list(claimant.categories),
            excluded_categories=list(claimant.excluded_categories),
            known_objects=claimant.objects,
            started_at=self._started_at,
            heartbeat=db.DatabaseClock(),
        ).save(using=connection.alias)
        JobQueueState.remember_environment()
        existing = db.rows(JobQueueCategory).values_list("pk", flat=True)
        if unknown := {*claimant.categories, *claimant.excluded_categories}.difference(existing):
            logger.warning("No such category, so far: %s.", ", ".join(sorted(unknown)))
        self._registered = True

    def record_stop(self) -> None:
        if self._registered and not self._away:
            with suppress(Error), db.backend().lock_timeout(2000):
                own = db.rows(JobQueueRunner).filter(pk=self._claimant.runner_id)  # type: ignore[misc]
                own.update(stopped_at=clock.stored_now(), heartbeat=db.DatabaseClock())

    def note_contact(self) -> None:
        now = time.monotonic()
        if self._away:
            logger.warning("The database is back.")
        # A long silence may have been an outage in which a query merely hung.
        silent = now - self._last_contact > max(setting("LEASE_SECONDS") / 2, 2.5)
        if self._contact_since is None or silent:
            self._contact_since = now
        self._away = False
        self._last_contact = now

    def note_database_time(self, database_time: float, asked_at: float) -> None:
        if step := self.clocks.step(database_time, asked_at):
            logger.warning("The database's clock was set by %+.1f s.", step)
            self._beaten_at = -float("inf")
            self.give_workers_time()

    def give_workers_time(self) -> None:
        """They may not be to blame for a lapsed lease, so recovery waits for a whole one from now."""
        self._contact_since = time.monotonic()

    def note_outage(self, error: Exception) -> None:
        if not self._away:
            logger.error("The database is away; waiting for it: %s", str(error).strip())
        self._away = True
        self._contact_since = None
        transactions.disconnect()

    @property
    def _watched_seconds(self) -> float:
        return 0 if self._contact_since is None else time.monotonic() - self._contact_since

    @property
    def has_only_begun(self) -> bool:
        """Too lately in contact to tell a dead worker's lease from one that is about to be renewed."""
        return self._watched_seconds < _RENEWAL_SECONDS

    def lost_runs(self) -> tuple[int, ...]:
        """The lapsed runs whose workers are dead, or have had a whole lease to report since an outage."""
        lease = setting("LEASE_SECONDS")
        asked_at = time.monotonic()
        lapsed = JobQueueLogEntry.objects.lapsed()
        runs = list(lapsed.values_list("pk", "host", "holder", "lease_until", db.DatabaseClock()))
        if runs:
            self.lapsed_by = runs[-1][-1]
            self.note_database_time(self.lapsed_by, asked_at)
        one_machine = db.backend().has_one_writer
        lost = []
        for pk, host, holder, lease_until, now in runs:
            # `claimer.disown` blanks the holder of a run whose job is over.
            lives = bool(holder) and processes.lives(host, holder)
            if lives and one_machine:
                continue
            is_long_over = self._brief and now - lease_until > lease and not self.has_only_begun
            if lives is False or self._watched_seconds >= lease or is_long_over:
                lost.append(pk)
        return tuple(sorted(lost))
