"""The statements that a batch's member and a bulk action cost."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue import enqueue, enqueue_batch, enqueue_many
from django_jobqueue.lifecycle import receivers
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueEntry, tracking
from django_jobqueue.runtime.worker import claimer as claimer_module
from tests.support import staging
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def listeners(monkeypatch):
    """They take the place of the test project's receiver, which has work to do after each commit."""
    added = []
    everyone = receivers.connected
    monkeypatch.setattr(
        receivers, "connected", lambda signal: [*filter(receivers.is_own, everyone(signal)), *added]
    )
    return added


def cost_of_five_more_jobs():
    """Round trips, and the prepared statements inside them."""
    worker = staging.claimer()
    run = staging.claim(worker)
    run = worker.record(run, Outcome(), and_claim=True)[1]
    with CaptureQueriesContext(connection) as queries:
        for _ in range(5):
            run = worker.record(run, Outcome(), and_claim=True)[1]
    assert worker.record(run, Outcome(), and_claim=True)[1] is None
    return len(queries), sum(query["sql"].count("EXECUTE") for query in queries)


def test_a_member_of_a_batch_costs_what_a_plain_entry_does(monkeypatch):
    monkeypatch.setattr(claimer_module, "SAME_LANE_SECONDS", 3600)
    enqueue_many(noop, [{}] * 7)
    plain = cost_of_five_more_jobs()
    batch = enqueue_batch(noop.prepare() for _ in range(7))
    assert cost_of_five_more_jobs() == plain
    assert batch.status == "succeeded"


def test_a_bulk_action_reads_each_whole_row_once(listeners):
    listeners.append(lambda **kwargs: None)
    enqueue_many(noop, [{}] * 3)
    with CaptureQueriesContext(connection) as queries:
        assert JobQueueEntry.objects.all().set_on_hold().done == 3
    assert sum("run_on_monday" in query["sql"] for query in queries) == 3


@pytest.mark.parametrize("fields", [{}, {"recurring": True, "cron": "0 7 * * *", "time_zone": "Asia/Tokyo"}])
def test_an_action_leaves_its_instance_as_the_row_is(fields):
    entry = enqueue(noop, unique_key="one", delay=600, **fields)
    for action in ("wake", "set_on_hold", "restart", "run_now", "cancel", "set_status_to_ready"):
        getattr(entry, action)()
        assert tracking.current(entry) == tracking.current(JobQueueEntry.objects.get()), action
        assert {
            start.utcoffset().total_seconds() for start in (entry.earliest_start, entry.scheduled_for)
        } == {0}
        assert not tracking.changes(entry)


def test_an_action_shows_what_a_receiver_then_did(listeners):
    entry = enqueue(noop)
    listeners.append(lambda instance, **kwargs: instance.status == "on_hold" and instance.cancel())
    entry.set_on_hold()
    assert (entry.status, entry.cancelled) == ("finished", True)
