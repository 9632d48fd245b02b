"""Each race is staged: the second step begins when the first has done all but commit."""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from django_jobqueue import InvalidTransition
from django_jobqueue.lifecycle import batch_actions, status
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueBatch, JobQueueLogEntry
from django_jobqueue.runtime.worker.claimer import record
from tests.lifecycle.test_batches import batch_of, called, counts, kinds, member, members, sweep
from tests.support import staging
from tests.support.waiting import wait_for

FAILURE = {"cause": "exception", "message": "No paper."}

pytestmark = pytest.mark.usefixtures("transactional_db")


@pytest.mark.parametrize(
    ("outcome", "callbacks", "alerts"),
    [({}, ["complete", "success"], []), (FAILURE, ["complete"], ["final_failure"])],
)
def test_the_last_two_members_end_at_once(outcome, callbacks, alerts):
    batch = batch_of(2)
    runs = [staging.claim(staging.claimer(name)) for name in "ab"]
    staging.race(*(partial(record, run, Outcome(**outcome)) for run in runs))
    staging.race(sweep, sweep) if batch.status == "running" else sweep()
    assert (called(batch), kinds()) == (callbacks, alerts)


def test_the_dispatcher_completes_what_the_last_members_missed(runner):
    batch = batch_of(1)
    batch.entries.update(status="finished")
    runner()
    wait_for(lambda: called(batch))
    assert batch.status == "succeeded"


def decide_cancel(batch):
    return lambda: batch_actions.cancel(batch, None, seconds=-1)


def test_a_claim_behind_a_cancel_starts_nothing():
    batch = batch_of(3)
    _nothing, run = staging.race(decide_cancel(batch), staging.claim)
    assert run is None or not run.entry.is_batch_member
    assert not JobQueueLogEntry.objects.filter(entry__in=members(batch)).exists()


def test_a_cancel_behind_a_claim_allows_no_retry():
    batch = batch_of(2, max_attempts=3)
    run, _nothing = staging.race(staging.claim, batch.cancel)
    record(run, Outcome(**FAILURE))
    assert (batch.status, counts(batch)["cancelled"]) == ("cancelled", 2)


@pytest.mark.parametrize("cancel_first", [True, False])
@pytest.mark.parametrize("other", ["retry", "restart", "add"])
def test_nothing_becomes_ready_past_a_cancel(other, cancel_first):
    batch = batch_of(2, max_attempts=2)
    running, failed = staging.claim(staging.claimer("a")), staging.claim(staging.claimer("b"))
    record(failed, Outcome(give_up=True, **FAILURE))
    steps = {
        "retry": partial(record, running, Outcome(**FAILURE)),
        "restart": failed.entry.restart,
        "add": partial(batch.add, [member()]),
    }

    def step():
        try:
            steps[other]()
        except InvalidTransition:
            assert cancel_first

    staging.race(*[decide_cancel(batch), step][:: 1 if cancel_first else -1])
    run = staging.claim()
    assert run is None or not run.entry.is_batch_member
    assert "waiting" not in counts(batch)


def test_a_restart_beside_the_last_members_end_keeps_it_running():
    batch = batch_of(2)
    failed, last = staging.claim(staging.claimer("a")), staging.claim(staging.claimer("b"))
    record(failed, Outcome(**FAILURE))
    staging.race(failed.entry.restart, partial(record, last, Outcome()))
    sweep()
    assert (batch.status, called(batch)) == ("running", [])


def test_members_that_follow_each_other_do_not_touch_the_batchs_row(no_project_receivers, monkeypatch):
    monkeypatch.setattr("django_jobqueue.runtime.worker.claimer.SAME_LANE_SECONDS", 600)
    batch_of(5)
    worker = staging.claimer()
    run = staging.claim(worker)
    with CaptureQueriesContext(connection) as queries:
        for _ in range(4):
            _entry, run = worker.record(run, Outcome(), and_claim=True)
    assert run
    assert not [query for query in queries if JobQueueBatch._meta.db_table in query["sql"]]


@pytest.mark.only_on("postgresql", "mysql")
def test_restart_failed_waits_for_a_members_restart_without_a_deadlock():
    batch = batch_of(1)
    run = staging.claim()
    record(run, Outcome(**FAILURE))
    with ThreadPoolExecutor(1) as thread, transaction.atomic():
        status.lock(run.entry.pk)
        other = thread.submit(lambda: (batch.restart_failed(), connection.close()))
        wait([other], timeout=0.5)
        run.entry.restart()
    assert (other.result()[0].done, batch.status) == (0, "running")
