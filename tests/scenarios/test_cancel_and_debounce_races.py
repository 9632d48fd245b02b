"""Requests that the other side of a race cannot see in the database."""

import pytest
from django.db import transaction

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import actions, claim, lanes
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueEntry, JobQueueNotification
from django_jobqueue.runtime.worker import claimer
from tests.db.test_isolation import elsewhere, strict  # noqa: F401
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import noop


@pytest.mark.only_on("sqlite")
@pytest.mark.parametrize("cause", ["exception", "stopped"])
def test_a_run_that_ends_while_its_cancel_waits_for_the_write_lock_is_cancelled(
    queue, saves, monkeypatch, cause
):
    entry = queue.add()
    run = queue.claim()
    cancel = actions._cancel

    def lose_the_lock(*arguments):
        queue.record(run, Outcome(cause=cause))
        return cancel(*arguments)

    monkeypatch.setattr(actions, "_cancel", lose_the_lock)
    assert actions.cancel(entry, None)
    assert [save.status for save in saves] == ["ready", "in_process", "finished"]
    assert entry.cancelled and not JobQueueNotification.objects.exists()
    assert entry.events.filter(action="cancel").count() == 1


@pytest.mark.only_on("postgresql", "mysql")
@pytest.mark.parametrize("strict", ["repeatable read"], indirect=True)
@pytest.mark.usefixtures("strict")
def test_a_run_once_that_began_after_the_callers_snapshot_does_not_swallow_its_change():
    fields = {"unique_key": "k", "unique_until": "start"}
    holder = enqueue(noop, **fields)
    with transaction.atomic():
        Note.objects.count()
        run = elsewhere(lambda: claim.start_foreground(holder.pk, None, lanes.Claimant()))
        enqueue(noop, **fields)
    claimer.record(run, Outcome())
    assert JobQueueEntry.objects.filter(status="ready").count() == 1
