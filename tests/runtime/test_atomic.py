"""An atomic job's writes and its success commit together or not at all."""

import pytest

from django_jobqueue.runtime.job import call
from tests.support import evidence
from tests.support.faults import SHORT_LEASE, line_of, order, state
from tests.support.staging import claim, recover
from tests.support.testapp.models import Note
from tests.support.testapp.objects.faults import write_once
from tests.support.waiting import wait_for, wait_for_status


def written():
    return list(Note.objects.values_list("text", flat=True))


@pytest.mark.parametrize(("victim", "cause"), [("job", "crash"), ("worker", "lost")])
def test_a_kill_between_the_last_write_and_the_commit_leaves_nothing(runner, victim, cause):
    entry = order("nothing", obj=write_once, description="linger", max_attempts=2)
    runner(jobqueue=SHORT_LEASE)
    wait_for(lambda: evidence.notes("lingering"))
    getattr(line_of(entry), victim).kill()
    assert state(wait_for_status(entry, "finished"))[2] == [cause, ""]
    assert written() == ["attempt 2"]


def test_a_kill_after_the_commit_repeats_nothing(runner):
    entry = order("hang_after_the_commit", obj=write_once, max_attempts=2)
    command = runner()
    wait_for_status(entry, "finished")
    line_of(entry).job.kill()
    wait_for(lambda: "Write once" in command.output)
    assert (state(entry), written()) == (("finished", 0, [""]), ["attempt 1"])
    assert " ok " in command.output


def test_a_run_that_was_closed_meanwhile_commits_nothing(transactional_db):
    entry = order("nothing", obj=write_once)
    run = claim()
    recover(run)
    outcome, _ = call.perform(run.entry, run.info, supervision=None)
    assert evidence.notes("ended")
    assert (outcome.cause, state(entry), written()) == ("lost", ("error", 1, ["lost"]), [])


def test_failures_roll_back_and_a_failing_callback_does_not(burst):
    failing = [
        order("fail", {"text": "no"}, obj=write_once),
        order("point_at_nothing", obj=write_once),
        order("close_the_connection", obj=write_once),
        order("leave_a_transaction_open", {"how": "atomic"}, obj=write_once),
    ]
    committed = order("break_after_the_commit", obj=write_once)
    burst("--workers", 1)
    assert [state(entry) for entry in failing] == [("error", 1, ["exception"])] * 4
    assert (state(committed), written()) == (("finished", 0, [""]), ["attempt 1"])


def test_a_receiver_that_violates_a_deferred_constraint_does_not_undo_the_job(burst):
    entry = order("nothing", obj=write_once, description="dangle")
    burst()
    assert (state(entry), written()) == (("finished", 0, [""]), ["attempt 1"])
