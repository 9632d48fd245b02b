"""Whichever django-q2 process dies or freezes, work goes on."""

import pytest

from tests.support import evidence
from tests.support.commands import is_dead
from tests.support.faults import cluster_of, line_of, order, state, wait_until_drained
from tests.support.waiting import wait_for, wait_for_status

ROLES = {
    "first worker": lambda cluster: cluster["workers"][0],
    "second worker": lambda cluster: cluster["workers"][1],
    "monitor": lambda cluster: cluster["monitor"],
    "pusher": lambda cluster: cluster["pusher"],
    "sentinel": lambda cluster: cluster["sentinel"],
}


def members(cluster):
    return [role(cluster) for role in ROLES.values()]


def test_each_idle_process_may_be_killed(runner):
    """One of the idle workers holds the lock of django-q2's shared queue."""
    command = runner()
    for role in ROLES.values():
        wait_for_status(order("nothing"), "finished")
        cluster = cluster_of(command)
        wait_until_drained()
        role(cluster).kill()
        wait_for(lambda: all(map(is_dead, members(cluster))))  # noqa: B023
    both = [order("wait"), order("wait")]
    assert len({line_of(entry).worker for entry in both}) == 2
    evidence.open_gate()
    assert (command.stop(), command.processes()) == (0, [])
    assert command.output.count("Replacing the django-q2 cluster") == len(ROLES)


@pytest.mark.parametrize("role", ["pusher", "sentinel"])
def test_a_running_job_outlives_its_cluster(runner, role):
    running = order("wait")
    command = runner()
    line, cluster = line_of(running), cluster_of(command)
    cluster[role].kill()
    wait_for(lambda: "Replacing" in command.output)
    wait_for_status(order("nothing"), "finished")
    evidence.open_gate()
    assert state(wait_for_status(running, "finished"))[2] == [""]
    wait_for(lambda: is_dead(line.worker))
    assert (command.stop(), command.processes()) == (0, [])


def test_a_cluster_that_does_not_answer_is_replaced(runner):
    command = runner()
    wait_for_status(order("nothing"), "finished")
    cluster = cluster_of(command)
    cluster["pusher"].suspend()
    # The worker that is still in its turn may take one more without a ticket.
    wait_for(lambda: wait_for_status(order("nothing"), "finished") and "does not answer" in command.output)
    wait_for(lambda: all(map(is_dead, members(cluster))))


def test_workers_that_cannot_start_end_the_runner_with_an_error(runner):
    entry = order("nothing")
    command = runner(env={"FAULTS_WORKERS_DIE": "1"})
    assert command.wait() == 1
    assert "cluster failed 5 times in a row" in command.output
    assert (state(entry), command.processes()) == (("ready", 0, []), [])
