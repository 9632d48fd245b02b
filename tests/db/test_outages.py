"""The database goes away and comes back."""

import pytest
from django.db import connection

from tests.support import evidence
from tests.support.commands import is_dead
from tests.support.faults import LEASE, SHORT_LEASE, line_of, order, outlast, probe, started, state
from tests.support.servers import free_port
from tests.support.testapp.models import Note
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("postgresql", "mysql")


def bring_back(server):
    server.start()
    connection.close()


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_a_restart_costs_nothing(server, runner, how):
    port = free_port()
    command = runner("--workers", 3, "--health-port", port)
    wait_for_status(order("write", {"text": "before"}), "finished")
    ends_during, ends_after = order("wait", {"gate": "during"}), order("wait", {"gate": "after"})
    started(ends_during), started(ends_after)
    getattr(server, how)()
    evidence.open_gate("during")
    wait_for(lambda: probe(port, "/ready") == 503 and evidence.notes("ended", ends_during))
    assert probe(port, "/live") == 200
    bring_back(server)
    wait_for(lambda: probe(port, "/ready") == 200)
    evidence.open_gate("after")
    # Whichever job process takes one has a connection that the restart broke.
    later = [order("write", {"text": "after"}) for _ in range(6)]
    for entry in (ends_during, ends_after, *later):
        assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])
    assert Note.objects.count() == 7
    assert (command.output.count("database is away"), command.output.count("database is back")) == (1, 1)
    assert command.stop() == 0
    assert "Traceback" not in command.output


@pytest.mark.parametrize("how", ["crash", "freeze"])
def test_a_long_outage_loses_only_the_job_that_outran_its_lease(server, runner, how):
    done, endless = order("wait"), order("hang_once", max_attempts=2)
    port = free_port()
    command = runner("--health-port", port, jobqueue=SHORT_LEASE)
    started(done)
    line = line_of(endless)
    # On a busy machine, the whole crash may take longer than the first job's lease lasts.
    server.freeze()
    evidence.open_gate()
    getattr(server, how)()
    wait_for(lambda: is_dead(line.job), LEASE + 5)
    wait_for(lambda: probe(port, "/ready") == 503)
    assert probe(port, "/live") == 200
    outlast(1)
    server.thaw() if how == "freeze" else bring_back(server)
    assert state(wait_for_status(done, "finished"))[2] == [""]
    assert state(wait_for_status(endless, "finished"))[2] == ["lost", ""]
    assert command.is_running()


def test_recovery_waits_one_lease_for_an_outcome_that_the_outage_held_up(server, runner):
    entry = order("wait")
    command = runner(jobqueue={"LEASE_SECONDS": 6})
    worker = line_of(entry).worker
    server.crash()
    evidence.open_gate()
    wait_for(lambda: "to record an outcome" in command.output)
    outlast(6)
    worker.suspend()
    bring_back(server)
    wait_for(lambda: "database is back" in command.output)
    outlast(2)
    worker.resume()
    assert state(wait_for_status(entry, "finished"))[2] == [""]


def test_a_runner_waits_for_a_database_that_is_not_up_yet_and_a_burst_does_not(server, runner):
    entry = order("nothing")
    server.stop()
    command, burst = runner(), runner("--burst")
    assert (burst.wait(), "Traceback" in burst.output) == (1, False)
    wait_for(lambda: "database is away" in command.output)
    bring_back(server)
    wait_for_status(entry, "finished")


def test_a_shutdown_ends_although_the_database_hangs(server, runner):
    entry = order("wait")
    command = runner(jobqueue={"SHUTDOWN_GRACE_SECONDS": 0})
    started(entry)
    server.freeze()
    assert command.stop() == 0
    wait_for(lambda: not command.processes(), 5)
