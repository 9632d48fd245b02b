"""`job.checkpoint()` and `job.state`."""

from contextlib import suppress

import pytest
from django.db import transaction

from django_jobqueue import Snooze, StopRequested, enqueue
from django_jobqueue.lifecycle import checkpoints
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCheckpoint
from tests.support.driver import edit, fresh, logged
from tests.support.testapp.objects import rules

HOURLY = {"recurring": True, "minutes_between_runs": 60}


def note_and_fail(job):
    job.checkpoint({"row": 7})
    raise RuntimeError("No paper.")


def next_state(queue):
    seen = []
    queue.run(lambda job: seen.append(job.state))
    return seen[0]


def note_and_snooze(job):
    job.checkpoint({"row": 7})
    raise Snooze(after=0)


@pytest.mark.parametrize("fields", [{}, HOURLY], ids=["one-off", "recurring"])
@pytest.mark.parametrize(
    ("attempts", "step", "then"),
    [
        (2, note_and_fail, lambda entry: None),
        (2, note_and_fail, lambda entry: edit(entry, description="Other", priority=3)),
        (1, note_and_fail, lambda entry: entry.restart()),
        (1, note_and_snooze, lambda entry: None),
    ],
    ids=["retry", "edit", "restart", "snooze"],
)
def test_the_state_lasts_for_the_cycle(queue, fields, attempts, step, then):
    entry = queue.add(max_attempts=attempts, **fields)
    queue.run(step)
    queue.wait(minutes=1)
    then(entry)
    checkpoints.prune()
    assert checkpoints.state_of(fresh(entry)) == {"row": 7}
    assert next_state(queue) == {"row": 7}


@pytest.mark.parametrize(
    "clear",
    [
        lambda queue, entry, user: (queue.run(), entry.run_now()),
        lambda queue, entry, user: (entry.cancel(), entry.run_now()),
        lambda queue, entry, user: (edit(entry, parameter_string="b"), edit(entry, parameter_string="")),
        lambda queue, entry, user: edit(entry, user=user),
    ],
    ids=["success", "cancel", "what runs", "owner"],
)
def test_what_clears_it(queue, make_user, clear):
    entry = queue.add(max_attempts=2)
    queue.run(note_and_fail)
    clear(queue, entry, make_user("ann"))
    assert checkpoints.state_of(fresh(entry)) is None
    assert next_state(queue) is None
    checkpoints.prune()
    assert not JobQueueCheckpoint.objects.exists()


def test_a_new_occurrence_starts_without_it(queue):
    queue.add(**HOURLY)
    queue.run(note_and_fail)
    queue.wait(hours=1)
    assert next_state(queue) is None


def test_a_run_that_goes_on_after_an_edit_leaves_nothing_to_the_next(queue):
    entry = queue.add(max_attempts=2)
    run = queue.claim()
    edit(entry, parameter_string="other")
    queue.complete(run, note_and_fail)
    assert next_state(queue) is None


def test_it_commits_with_the_jobs_transaction(queue):
    def step(job):
        job.checkpoint(1)
        with suppress(ZeroDivisionError), transaction.atomic():
            job.checkpoint(2)
            return job.state / 0
        return job.state

    entry = queue.add()
    queue.run(step)
    assert logged(entry, "result") == [1]


def test_a_run_that_was_closed_writes_nothing(queue):
    def step(job):
        job.checkpoint(1)
        queue.record(run, Outcome(cause="lost"))
        with pytest.raises(StopRequested):
            job.checkpoint(2)

    queue.add(max_attempts=2)
    queue.complete(run := queue.claim(), step)
    assert next_state(queue) == 1


def test_outside_a_transaction_it_checks_for_a_stop(queue):
    def step(job):
        queue.watcher.stopping = True
        with transaction.atomic():
            job.checkpoint(1)
        job.checkpoint(2)

    entry = queue.add()
    queue.run(step)
    assert (logged(entry, "cause"), checkpoints.state_of(fresh(entry))) == (["stopped"], 2)


@pytest.mark.parametrize(
    ("obj", "state", "message"),
    [
        (rules.scripted_atomic, 1, "atomic job"),
        (rules.scripted, {1, 2}, "must be JSON"),
        (rules.scripted, "x" * 1_000_001, "1 MB"),
    ],
    ids=["atomic", "not JSON", "too large"],
)
def test_what_is_refused(queue, obj, state, message):
    entry = enqueue(obj)
    queue.run(lambda job: job.checkpoint(state))
    assert message in fresh(entry).error_message


def test_it_goes_with_its_entry(queue):
    entry = queue.add()
    queue.run(note_and_fail)
    entry.delete()
    assert not JobQueueCheckpoint.objects.exists()
