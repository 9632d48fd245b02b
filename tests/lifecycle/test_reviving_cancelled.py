"""Which actions bring a cancelled entry back, and which leave a requested cancel standing."""

from contextlib import suppress

import pytest

from django_jobqueue import InvalidTransition, enqueue
from django_jobqueue.testing import run_due
from tests.support.driver import START, fail, fresh
from tests.support.testapp.objects import rules


@pytest.mark.parametrize("action", ["set_status_to_ready", "run_now"])
def test_an_action_that_makes_it_ready_clears_the_flag(queue, action):
    entry = queue.add()
    entry.cancel()
    getattr(entry, action)()
    assert (fresh(entry).cancelled, queue.drain()) == (False, [entry])


@pytest.mark.parametrize("action", ["restart", "run_now", "stop"])
def test_no_action_withdraws_a_requested_cancel(queue, action):
    entry = queue.add(max_attempts=2)
    run = queue.claim()
    entry.cancel()
    with suppress(InvalidTransition):
        getattr(entry, action)()
    queue.complete(run, fail)
    assert (fresh(entry).status, fresh(entry).cancelled) == ("finished", True)


def test_under_run_due_a_job_hears_of_its_cancel(db, monkeypatch):
    monkeypatch.setitem(rules.script, "step", lambda job: (job.entry.cancel(), job.check_stop()))
    entry = enqueue(rules.scripted, max_attempts=2)
    assert ([run.cause for run in run_due()], fresh(entry).cancelled) == (["stopped"], True)


def test_a_dependent_says_that_its_prerequisite_has_expired(queue):
    needed = queue.add(description="Post", expiration=START.replace(hour=10))
    waiting = queue.add(run_after=needed)
    queue.wait(hours=2)
    assert queue.drain() == []
    assert "“Post” (Expired)" in fresh(waiting).why_not_starting()
