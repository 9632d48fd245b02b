from collections import Counter
from datetime import timedelta
from itertools import accumulate

from django_jobqueue import clock, enqueue_many
from django_jobqueue.lifecycle import maintenance
from django_jobqueue.models import (
    JobQueueCategory,
    JobQueueEntry,
    JobQueueLogEntry,
    JobQueueRunner,
    JobQueueState,
)
from tests.support import evidence
from tests.support.faults import (
    LEASE,
    SHORT_LEASE,
    final_failures,
    order,
    outlast,
    started,
    state,
    wait_for_runners,
    wait_until_drained,
)
from tests.support.testapp.objects.faults import misbehave
from tests.support.waiting import wait_for, wait_for_status


def most_at_once(entries):
    keys = {str(entry.pk) for entry in entries}
    steps = [(note["at"], +1) for note in evidence.notes("started") if note["entry"] in keys]
    steps += [(note["at"], -1) for note in evidence.notes("ended") if note["entry"] in keys]
    return max(accumulate(step for _, step in sorted(steps)))


def test_three_runners_run_each_job_once_and_share_a_categorys_limit(runner):
    JobQueueCategory.objects.create(code="TWO", max_concurrency=2)
    blockers = [order("wait") for _ in range(6)]
    commands = [runner() for _ in range(3)]
    for entry in blockers:
        started(entry)
    nap = {"parameter_string": "sleep", "parameters": {"seconds": 0.03}}
    limited = enqueue_many(misbehave, [{**nap, "category": "TWO"}] * 30)
    in_line = enqueue_many(misbehave, [{**nap, "concurrency_key": "company"}] * 10)
    enqueue_many(misbehave, [{"parameter_string": "nothing"}] * 100)
    evidence.open_gate()
    wait_until_drained()
    assert Counter(note["entry"] for note in evidence.notes("started")) == Counter(
        map(str, JobQueueEntry.objects.filter(status="finished").values_list("pk", flat=True))
    )
    assert JobQueueLogEntry.objects.count() == 146
    assert JobQueueLogEntry.objects.values("runner_id").distinct().count() == 3
    assert most_at_once(limited) <= 2 and most_at_once(in_line) == 1
    for command in commands:
        assert (command.stop(), "Traceback" in command.output) == (0, False)
    assert JobQueueRunner.live() == []


def test_machines_whose_clocks_differ_by_minutes_do_not_steal_each_others_jobs(runner):
    entries = [order("wait", max_attempts=2), order("wait", max_attempts=2)]
    JobQueueEntry.objects.update(earliest_start=clock.stored_now() - timedelta(hours=1))
    for seconds in (-600, 600):
        runner("--workers", 1, jobqueue=SHORT_LEASE, env={"FAULTS_CLOCK_SKEW": str(seconds)})
    slow, fast = sorted(started(entry)["at"] for entry in entries)
    assert fast - slow > 1000
    # Neither can then vouch for the other by looking at its process.
    JobQueueLogEntry.objects.update(host="elsewhere")
    outlast(LEASE * 2)
    assert len(JobQueueRunner.live()) == 2
    evidence.open_gate()
    assert [state(wait_for_status(entry, "finished"))[2] for entry in entries] == [[""], [""]]


def test_the_category_flags_divide_the_work(burst):
    for code in "AB":
        JobQueueCategory.objects.create(code=code)
    entries = [order("nothing", category=code) for code in ("A", "B", None)]
    assert "No such category, so far: TYPO." in burst("--category", "A", "TYPO").output
    assert [state(entry)[0] for entry in entries] == ["finished", "ready", "ready"]
    burst("--exclude-category", "B")
    assert [state(entry)[0] for entry in entries] == ["finished", "ready", "finished"]


def of_the_next_release(due_since=timedelta()):
    entry, then = order("nothing"), clock.stored_now() - due_since
    changes = {"object_id": "faults.new", "earliest_start": then, "last_ready_state": then}
    JobQueueEntry.objects.filter(pk=entry.pk).update(**changes)
    return entry


def test_in_a_rolling_deploy_a_new_object_waits_for_a_new_runner(runner):
    entry = of_the_next_release()
    runner()
    wait_for_status(order("nothing"), "finished")
    assert state(entry) == ("ready", 0, [])
    assert "No running dispatcher knows" in entry.why_not_starting()
    runner(env={"FAULTS_NEW_RELEASE": "1"})
    assert wait_for_status(entry, "finished").last_run.result == "new"


def test_an_object_is_refused_once_no_runner_has_known_it_for_ten_minutes(runner):
    new = runner("--category", "ELSE", env={"FAULTS_NEW_RELEASE": "1"})
    wait_for_runners(1)
    young, old = of_the_next_release(timedelta(minutes=9)), of_the_next_release(timedelta(minutes=11))
    assert new.stop() == 0
    maintenance.refuse_unknown_objects()
    assert state(old) == ("ready", 0, [])

    JobQueueRunner.objects.update(heartbeat=JobQueueRunner.objects.get().heartbeat - 601)
    for paused in (True, False):
        JobQueueState.change(paused=paused)
        maintenance.refuse_unknown_objects()
        assert state(old) == ("ready", 0, [])

    JobQueueState.objects.update(resumed_at=clock.stored_now() - timedelta(minutes=11))
    runner()
    wait_for(lambda: final_failures(old))
    assert (state(old), state(young)) == (("error", 1, ["refused"]), ("ready", 0, []))
    assert "No dispatcher has known it for ten minutes" in old.error_message
