"""A run's open log row while the job runs: renewing its lease, showing progress, hearing of a Stop."""

import time

from django.db import Error
from django.db.models import F

from ... import db, limits
from ...conf import setting
from ...db import run_notes, transactions
from ...db.base import Values
from ...job import Progress
from ...lifecycle.finish import trace_columns
from ...models import JobQueueLogEntry, LogStatus
from ..job.output import OutputBuffer
from ..shared_memory import NEVER

_CHECK_SECONDS = 0.5
_PROGRESS_SECONDS = 0.1
_OUTPUT_SECONDS = 1.0


def extend(log_id: int, columns: Values) -> bool:
    """Says whether the run is still open."""
    lease_until = db.DatabaseClock() + float(setting("LEASE_SECONDS"))
    return bool(JobQueueLogEntry.objects.open().filter(pk=log_id).update(lease_until=lease_until, **columns))


class Lease:
    def __init__(self, log_id: int, granted_after: float) -> None:
        """`granted_after` is a monotonic time from before the database granted the lease."""
        self.stop_requested = False
        #: Someone else closed the row.
        self.revoked = False
        self._log_id = log_id
        self._length = float(setting("LEASE_SECONDS"))
        self._renewed = self._checked = self._output_shown_at = granted_after
        self._progress_shown: Progress | None = None
        self._output_shown = self._output_noted = 0
        self._shows_output = True
        self._unwritten: Progress | None = None
        # On SQLite a job may keep everyone from writing, so a run lasts while its worker lives.
        self._endless = db.backend().has_one_writer

    @property
    def deadline(self) -> float:
        """When the job must be dead: shortly before anyone else may start it."""
        return NEVER if self._endless else self._renewed + self._length - min(self._length / 6, 2)

    def is_fresh(self, now: float) -> bool:
        return now - self._renewed < self._length / 4

    def update(self, progress: Progress | None, output: OutputBuffer) -> bool:
        """Do what is due, without raising. Says whether anything new was shown."""
        now = time.monotonic()
        progressed = progress != self._progress_shown
        if now - self._checked < (_PROGRESS_SECONDS if progressed else _CHECK_SECONDS):
            return False
        self._checked = now
        printed = output.size != self._output_shown and now - self._output_shown_at >= _OUTPUT_SECONDS
        printed &= self._shows_output
        if progress and progressed:
            run_notes.write_progress(self._log_id, progress)
            self._unwritten = progress
        noted = printed and self._note_output(output)
        self.stop_requested |= run_notes.stop_requested(self._log_id)
        try:
            with db.backend().lock_timeout():
                # By itself, so that it does not fail with output for which there is no room.
                if self._read_row() or not self.is_fresh(now):
                    self.renew({})
                if progressed or printed:
                    self.renew(trace_columns(output.text() if printed else None, self._unwritten))
                    self._unwritten = None
        except Error as error:
            if not transactions.is_busy(error):
                transactions.disconnect()
                if transactions.is_full(error) or not transactions.is_transient(error):
                    # What cannot be stored must not hold up the next renewal.
                    self._progress_shown = progress
                    self._unwritten = None
                    self._shows_output = False
                return False
            printed = False
        self._progress_shown = progress
        if printed:
            self._output_shown = output.size
            self._output_shown_at = now
        return progressed or printed or noted

    def _note_output(self, output: OutputBuffer) -> bool:
        """Also while the job keeps the row from being written. Says whether there was anything new."""
        if output.size == self._output_noted or not db.backend().has_one_writer:
            return False
        self._output_noted = output.size
        return run_notes.write_output(self._log_id, limits.bounded(output.text(), limits.OUTPUT))

    def renew(self, columns: Values) -> None:
        asked = time.monotonic()
        if extend(self._log_id, columns):
            self._renewed = asked
        else:
            self._read_row()

    def _read_row(self) -> bool:
        """Says whether the database's clock has cut the lease short, by being set forward."""
        row = db.rows(JobQueueLogEntry).filter(pk=self._log_id)
        found = row.values_list("status", "stop_requested", F("lease_until") - db.DatabaseClock()).first()
        status, stop_requested, seconds_left = found or (None, False, None)
        self.stop_requested |= stop_requested
        self.revoked = status not in (LogStatus.IN_PROCESS, LogStatus.SUCCESS)
        # An atomic job has recorded its own success, and is in its after-commit callbacks.
        self._endless |= status == LogStatus.SUCCESS
        return seconds_left is not None and time.monotonic() + seconds_left < self.deadline < NEVER
