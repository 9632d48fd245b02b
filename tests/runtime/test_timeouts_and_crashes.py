import time
from datetime import timedelta

from django_jobqueue import enqueue
from tests.support import evidence
from tests.support.commands import is_dead
from tests.support.faults import final_failures, line_of, order, started, state
from tests.support.testapp.objects.faults import wait_in_a_loop
from tests.support.waiting import wait_for, wait_for_status

SECOND = timedelta(seconds=1)


def test_a_timeout_ends_any_job_and_its_descendants_within_five_seconds(runner):
    family = order("hang_with_descendants", job_timeout=2 * SECOND)
    stubborn = order("swallow_everything", job_timeout=SECOND)
    asynchronous = enqueue(wait_in_a_loop, job_timeout=SECOND)
    polite = enqueue(wait_in_a_loop, parameters={"polite": True}, job_timeout=SECOND)
    runner("--workers", 4)
    starts = {entry: started(entry) for entry in (family, stubborn, asynchronous, polite)}
    lived = {}

    def all_are_dead():
        for entry, start in starts.items():
            if is_dead(start["pid"]):
                lived.setdefault(entry, (time.time() - start["at"]) * SECOND)
        return len(lived) == len(starts)

    wait_for(all_are_dead)
    for entry in starts:
        wait_for_status(entry, "error")
        assert state(entry) == ("error", 1, ["timeout"])
        assert entry.last_run.duration >= entry.job_timeout
        assert lived[entry] < entry.job_timeout + 5 * SECOND
        assert "longer than its timeout" in entry.error_message
    assert [is_dead(pid) for pid in evidence.notes("descendants")[0]["pids"]] == [True] * 3
    assert evidence.notes("swallowed")
    wait_for_status(order("nothing"), "finished")


def test_stop_ends_a_job_in_c_and_its_descendants_within_five_seconds(runner):
    entry = order("hang_with_descendants", max_attempts=3)
    runner()
    pids = [*wait_for(lambda: evidence.notes("descendants"))[0]["pids"], started(entry)["pid"]]
    entry.stop()
    wait_for(lambda: all(map(is_dead, pids)), 5)
    wait_for_status(entry, "on_hold")
    assert (state(entry), final_failures(entry)) == (("on_hold", 0, ["stopped"]), 0)


def test_a_crash_is_seen_within_two_seconds_and_its_signal_named(burst):
    expected = {
        order("segfault"): "killed by SIGSEGV",
        order("signal_itself", {"name": "SIGKILL"}): "killed by SIGKILL. It may have run out of memory",
        order("signal_itself", {"name": "SIGTERM"}): "killed by SIGTERM",
        order("leave_abruptly"): "ended abruptly, with exit code 0",
    }
    after = order("nothing")
    burst("--workers", 1)
    for entry, message in expected.items():
        assert (state(entry), final_failures(entry)) == (("error", 1, ["crash"]), 1)
        assert message in entry.error_message
        assert entry.last_run.ended_at.timestamp() - started(entry)["at"] < 2
    assert "in segfault" in next(iter(expected)).last_run.output
    assert state(after) == ("finished", 0, [""])


def test_a_crash_is_retried_only_up_to_the_maximum(burst):
    entry = order("segfault", max_attempts=3)
    burst()
    assert state(entry) == ("error", 3, ["crash"] * 3)
    assert (len(evidence.notes("started")), final_failures(entry)) == (3, 1)


def test_sys_exit_is_a_success_only_with_zero(burst):
    zero, none, three = (order("leave", {"code": code}) for code in (0, None, 3))
    burst()
    assert state(zero) == state(none) == ("finished", 0, [""])
    assert state(three) == ("error", 1, ["exception"])
    assert three.error_message == "The job exited with code 3."


def test_a_job_dies_with_its_watchdog(runner):
    entry = order("hang_once", max_attempts=2)
    runner()
    line = line_of(entry)
    line.watchdog.kill()
    wait_for_status(entry, "finished")
    assert (state(entry)[2], is_dead(line.job)) == (["crash", ""], True)


def test_an_idle_job_process_that_dies_costs_no_attempt(runner):
    first = order("nothing")
    runner("--workers", 1)
    wait_for_status(first, "finished")
    line = line_of(first)
    line.job.kill()
    wait_for(lambda: is_dead(line.watchdog))
    assert state(wait_for_status(order("nothing"), "finished"))[2] == [""]


def test_a_job_process_that_grew_too_large_is_replaced(burst):
    entries = [order("nothing"), order("grow", {"megabytes": 300}), order("nothing")]
    burst("--workers", 1, jobqueue={"MAX_JOB_MEMORY_MB": 280})
    small, large, following = (started(entry)["pid"] for entry in entries)
    assert small == large != following
    assert {state(entry)[0] for entry in entries} == {"finished"}


def test_run_once_survives_a_crash_and_enforces_the_timeout(transactional_db):
    crashing, hanging = order("segfault"), order("hang_in_c", job_timeout=SECOND)
    assert (crashing.run_once().cause, crashing.status) == ("crash", "ready")
    before = time.monotonic()
    assert (hanging.run_once().cause, hanging.is_running) == ("timeout", False)
    assert time.monotonic() - before >= 1
