"""Faults in the queue's own writes."""

from collections import Counter
from contextlib import suppress

import psutil
import pytest
from django.db import OperationalError, connection

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.lifecycle import maintenance
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification, tracking
from django_jobqueue.runtime.worker.job_handle import JobHandle
from tests.support import evidence
from tests.support.staging import claim, claimer
from tests.support.testapp.objects.basic import gated, noop
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_deadlock_on_the_notification_does_not_cost_the_alert(settings):
    settings.JOBQUEUE = {"ALERT_EMAILS": ["operations@example.com"]}
    entry, worker, faults = enqueue(noop), claimer(), []

    def deadlock_once(execute, sql, *arguments):
        if sql.startswith("INSERT") and "notification" in sql and not faults:
            faults.append(sql)
            raise OperationalError("deadlock detected")
        return execute(sql, *arguments)

    run = claim(worker)
    with connection.execute_wrapper(deadlock_once):
        worker.record(run, Outcome(cause="exception", message="No."), and_claim=False)
    assert faults
    assert JobQueueNotification.objects.filter(entry=entry, kind="final_failure").count() == 1


def test_more_entries_than_one_batch_expire_together(monkeypatch):
    monkeypatch.setattr(maintenance, "_PORTION", 2)
    entries = enqueue_many(noop, [{}] * 5)
    JobQueueEntry.objects.update(expiration=entries[0].created_at)
    maintenance.expire_and_resume()
    assert JobQueueEntry.objects.filter(expired=True).count() == 5


def test_an_order_that_arrives_after_its_lease_starts_nothing():
    enqueue(gated)
    run, job = claim(), JobHandle()
    try:
        job.begin((tracking.stored(run.entry), run.info), deadline=0)
        wait_for(lambda: job.wait(0.1) or job.death)
    finally:
        job.close()
    assert evidence.notes("started") == []


@pytest.mark.only_on("postgresql")
def test_without_receivers_killed_workers_repeat_no_job(runner):
    """The soak's runners have a receiver, so they never take the path without a transaction."""
    evidence.open_gate()
    enqueue_many(gated, [{}] * 1500)
    command = runner(jobqueue={"LEASE_SECONDS": 3}, env={"JOBQUEUE_TEST_NO_RECEIVERS": "yes"})
    log, killed = JobQueueLogEntry.objects, 0
    for done in (100, 500, 900):
        wait_for(lambda: log.count() > done, 60)  # noqa: B023
        with suppress(psutil.NoSuchProcess):
            psutil.Process(int(log.latest("pk").holder.partition(":")[0])).kill()
            killed += 1
    wait_for(lambda: not JobQueueEntry.objects.filter(status__in=["ready", "in_process"]).exists(), 90)
    assert command.stop() == 0

    starts = Counter(note["entry"] for note in evidence.notes("started"))
    finished = {
        str(pk) for pk in JobQueueEntry.objects.filter(status="finished").values_list("pk", flat=True)
    }
    assert killed
    assert max(starts.values()) == 1
    assert finished <= {note["entry"] for note in evidence.notes("ended")}
    assert log.count() == 1500
    assert log.filter(cause="lost").count() == 1500 - len(finished) <= killed


def test_a_maintenance_step_that_fails_is_named_and_holds_up_no_other(monkeypatch, caplog):
    broken, sound = enqueue_many(noop, [{}] * 2)
    JobQueueEntry.objects.update(expiration=broken.created_at)
    store = maintenance.status.store
    monkeypatch.setattr(maintenance.status, "store", lambda entry: 1 / 0 if entry == broken else store(entry))
    maintenance.expire_and_resume()
    assert set(caplog.messages) == {f"Maintenance failed to expire {broken.pk}."}
    assert JobQueueEntry.objects.get(expired=True) == sound
