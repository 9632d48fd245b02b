import os
import signal

import pytest

from django_jobqueue import enqueue
from tests.support import evidence
from tests.support.faults import cluster_of, final_failures, line_of, order, outlast, started, state
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import gated
from tests.support.testapp.objects.faults import write_once
from tests.support.waiting import wait_for, wait_for_status

WAYS = {
    "SIGTERM to the parent": lambda command: command.process.terminate(),
    "SIGTERM to every process": lambda command: command.signal_all(signal.SIGTERM),
    "Ctrl-C to the group": lambda command: os.killpg(command.pid, signal.SIGINT),
}


@pytest.mark.parametrize("way", WAYS)
def test_jobs_get_the_grace_and_nothing_new_starts(runner, way):
    quick, stubborn = order("wait"), order("hang_with_descendants", max_attempts=2)
    polite = enqueue(gated, parameter_string="never", parameters={"polite": True})
    command = runner("--workers", 3, jobqueue={"SHUTDOWN_GRACE_SECONDS": 3})
    for entry in (quick, stubborn, polite):
        started(entry)
    wait_for(lambda: evidence.notes("descendants"))
    waiting = order("nothing")
    WAYS[way](command)
    wait_for_status(polite, "ready")
    evidence.open_gate()
    assert (command.wait(), command.processes()) == (0, [])
    assert state(quick) == ("finished", 0, [""])
    assert state(stubborn) == ("ready", 1, ["shutdown"])
    assert state(polite) == ("ready", 0, ["shutdown"])
    assert state(waiting) == ("ready", 0, [])
    assert "Traceback" not in command.output


def test_only_an_atomic_job_is_requeued_free_when_the_grace_ends(runner):
    plain = order("hang_in_c")
    command = runner(jobqueue={"SHUTDOWN_GRACE_SECONDS": 0})
    started(plain)
    atomic = order("hang_in_c", obj=write_once)
    started(atomic)
    assert command.stop() == 0
    assert (state(plain), final_failures(plain)) == (("error", 1, ["shutdown"]), 1)
    assert (state(atomic), Note.objects.count()) == (("ready", 0, ["shutdown"]), 0)


def test_a_second_ctrl_c_ends_the_grace(runner):
    entry = order("wait")
    command = runner(jobqueue={"SHUTDOWN_GRACE_SECONDS": 600})
    started(entry)
    command.process.send_signal(signal.SIGINT)
    outlast(1.5)
    assert command.is_running()
    assert command.stop(signal.SIGINT) == 0
    assert state(entry) == ("error", 1, ["shutdown"])


def test_a_frozen_worker_does_not_hold_up_the_exit(runner):
    entry = order("wait")
    command = runner(jobqueue={"SHUTDOWN_GRACE_SECONDS": 0})
    line_of(entry).worker.suspend()
    assert command.stop() == 0
    wait_for(lambda: not command.processes(), 5)


def test_a_signal_to_every_process_just_after_the_start_is_a_clean_exit(runner):
    command = runner()
    wait_for(lambda: len(command.processes()) > 2)
    command.signal_all(signal.SIGTERM)
    assert (command.wait(), command.processes()) == (0, [])
    assert "Traceback" not in command.output


def test_the_workers_of_a_killed_dispatcher_finish_their_jobs_and_leave(runner):
    quick, endless = order("wait"), order("hang_in_c")
    command = runner(jobqueue={"SHUTDOWN_GRACE_SECONDS": 3})
    started(quick), started(endless), cluster_of(command)
    command.stop(signal.SIGKILL)
    outlast(0.5)
    waiting = order("nothing")
    evidence.open_gate()
    wait_for(lambda: not command.processes())
    assert [state(entry)[2] for entry in (quick, endless, waiting)] == [[""], ["shutdown"], []]
