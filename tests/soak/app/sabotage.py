"""Breaks the queue on purpose, inside the soak's own processes, to show that the checker notices."""

from unittest import mock

from django_jobqueue import clock
from django_jobqueue.lifecycle import finish, status
from django_jobqueue.models import JobQueueLogEntry
from django_jobqueue.runtime.shared_memory import NEVER
from django_jobqueue.runtime.worker.lease import Lease


def remove_fencing():
    """A job outlives its lease, and its outcome counts although its log row was closed."""
    fenced = finish.Recording.apply

    def unfenced(recording):
        entries = fenced(recording)
        for place, (entry_id, log_id, outcome) in enumerate(recording._ended):
            lost = JobQueueLogEntry.objects.filter(pk=log_id, cause="lost")
            if entries[place] is None and (log := lost.first()):
                entries[place] = finish._apply(status.lock(entry_id), log, outcome, clock.now())
        return entries

    # mock refuses a name that is gone, so a refactoring cannot quietly leave the fencing in.
    mock.patch.object(finish.Recording, "apply", unfenced).start()
    mock.patch.object(Lease, "deadline", NEVER).start()
