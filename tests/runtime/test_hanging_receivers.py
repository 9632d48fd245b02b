"""`RECEIVER_TIMEOUT_SECONDS`: a receiver that hangs is left out, and holds up nothing for longer."""

import pytest

from tests.support import evidence
from tests.support.faults import SHORT_LEASE, final_failures, findings, order, state
from tests.support.staging import claim, lapse
from tests.support.testapp.models import Note
from tests.support.testapp.objects.faults import write_once
from tests.support.waiting import wait_for, wait_for_status

LIMIT = {"RECEIVER_TIMEOUT_SECONDS": 1, **SHORT_LEASE}


def test_one_hanging_receiver_does_not_keep_other_lost_runs_from_recovery(runner):
    entries = [order("nothing", description="hang error asleep"), order("nothing")]
    for _ in entries:
        lapse(claim())
    command = runner(jobqueue=LIMIT)
    for entry in entries:
        assert state(wait_for_status(entry, "error")) == ("error", 1, ["lost"])
    # The project's other receivers are still heard.
    wait_for(lambda: [final_failures(entry) for entry in entries] == [1, 1])
    assert not Note.objects.exists()
    assert "RECEIVER_TIMEOUT_SECONDS" in command.output
    assert "hang_in_a_receiver" in command.output


def test_a_worker_goes_on_however_and_wherever_a_receiver_hangs(burst):
    hangs = ["in_process asleep", "finished querying", "finished stubborn", "finished after_commit"]
    succeeding = [order("nothing", description=f"hang {hang}") for hang in hangs]
    succeeding.append(order("nothing", obj=write_once, description="hang finished asleep"))
    failing = order("leave", {"code": 1}, description="hang finally")
    retried = order("leave", {"code": 1}, description="hang error asleep", max_attempts=2)
    burst(jobqueue=LIMIT)
    assert [state(entry) for entry in succeeding] == [("finished", 0, [""])] * 5
    assert (state(failing), state(retried)) == (("error", 1, ["exception"]), ("error", 2, ["exception"] * 2))
    assert list(Note.objects.values_list("text", flat=True)) == ["attempt 1"]


@pytest.mark.only_on("postgresql", "mysql")
def test_at_the_end_of_an_atomic_job_the_lease_bounds_the_receivers_too(burst):
    entry = order("nothing", obj=write_once, description="hang finished asleep")
    burst(jobqueue=SHORT_LEASE)
    assert state(entry) == ("finished", 0, [""])


@pytest.mark.only_on("postgresql", "mysql")
def test_health_names_a_receiver_that_cannot_be_interrupted(runner):
    entry = order("nothing", description="hang finished deaf")
    runner(jobqueue=LIMIT)
    assert "hang_in_a_receiver" in wait_for(lambda: findings().get("receiver_hangs"))
    evidence.open_gate()
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])
