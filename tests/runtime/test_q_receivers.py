"""A project's own receivers of django-q2's signals."""

import psutil

from tests.support import evidence
from tests.support.faults import order, started, state
from tests.support.testapp.objects.q_receivers import TASK_SIGNALS, run_a_task
from tests.support.waiting import wait_for, wait_for_status

TICKET = "django_jobqueue.runtime.worker.take_ticket"
PROJECT = {
    "Q_CLUSTER": {"name": "shop", "workers": 1, "timeout": 30, "retry": 60, "orm": "default", "poll": 0.1},
}
STRICT = {"Q_RECEIVERS": "strict"}
LENIENT = {"Q_RECEIVERS": "lenient"}


def heard(signal):
    return [(note["func"], note["request_id"]) for note in evidence.notes(signal)]


def test_in_our_cluster_receivers_hear_of_the_projects_tasks_and_not_of_tickets(manage):
    first = order("first", obj=run_a_task)
    command = manage("run_jobqueue", "--workers", 1, overrides=PROJECT, env=STRICT)
    wait_for(lambda: state(first)[0] == "finished" or not command.is_running())
    assert state(first) == ("finished", 0, [""])
    # The first job process is forked before any ticket, and its replacement after one.
    psutil.Process(started(order("wait"))["pid"]).kill()
    wait_for_status(order("second", obj=run_a_task), "finished")
    assert command.stop() == 0
    for signal in TASK_SIGNALS:
        assert heard(signal) == [("builtins.dict", "first"), ("builtins.dict", "second")]
    # Once in the worker, and once for each task with `sync`, which must not start a worker of ours.
    assert len(evidence.notes("post_spawn")) == 3
    assert [note["count"] for note in evidence.notes("children")] == [0, 0]
    assert "Traceback" not in command.output


def test_in_the_projects_cluster_a_ticket_is_a_task_like_any_other(manage):
    entry = order("nothing")
    commands = [
        manage("run_jobqueue", "--workers", 0, overrides=PROJECT, env=LENIENT),
        manage("qcluster", overrides=PROJECT, env=LENIENT),
    ]
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])
    wait_for(lambda: heard("post_execute"))
    for signal in TASK_SIGNALS:
        assert set(heard(signal)) == {(TICKET, "none")}
    assert not any("Traceback" in command.output for command in commands)


def test_a_receiver_that_refuses_tickets_for_the_projects_cluster_is_named(manage):
    order("nothing")
    command = manage("run_jobqueue", "--workers", 0, overrides=PROJECT, env=STRICT)
    wait_for(lambda: "takes no tickets" in command.output)
    assert command.stop() == 0
    assert "pre_enqueue receiver" in command.output
    assert command.output.count("in stamp") == 1
