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
        (entry,), ((entry_id, log_id, outcome),) = fenced(recording), recording._ended
        if entry is None and (log := JobQueueLogEntry.objects.get(pk=log_id)).cause == "lost":
            return [finish._apply(status.lock(entry_id), log, outcome, clock.now())]
        return [entry]

    # mock refuses a name that is gone, so a refactoring cannot quietly leave the fencing in.
    mock.patch.object(finish.Recording, "apply", unfenced).start()
    mock.patch.object(Lease, "deadline", NEVER).start()
