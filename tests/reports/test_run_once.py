"""What a Run Once of a report does to its entry depends on whose report it is."""

import pytest

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueEntry
from tests.support.driver import fresh
from tests.support.testapp.objects.outbox import bank_file


def run_once(queue, entry, actor):
    queue.complete(claim.start_foreground(entry.pk, actor, lanes.Claimant()))
    assert entry.last_run.status == "success"


def test_another_users_report_stays_as_it_was(queue, make_user):
    entry = enqueue(bank_file, user=make_user("ann"))
    before = JobQueueEntry.objects.values().get()
    run_once(queue, entry, make_user("bob", "operate_jobqueueentry"))
    assert JobQueueEntry.objects.values().get() == before
    assert queue.drain() == [entry]


@pytest.mark.parametrize("is_the_systems", [True, False])
def test_ones_own_report_and_the_systems_are_finished(queue, make_user, is_the_systems):
    bob = make_user("bob", "operate_jobqueueentry")
    entry = enqueue(bank_file, user=None if is_the_systems else bob)
    run_once(queue, entry, bob)
    assert fresh(entry).status == "finished"
