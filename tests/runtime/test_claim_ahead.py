"""`claim_ahead`: several runs per commit, without a weaker promise."""

import signal
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue import clock, enqueue_many
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from django_jobqueue.runtime.worker import claimer as claimer_module
from tests.support import evidence
from tests.support.faults import (
    LEASE,
    SHORT_LEASE,
    line_of,
    order,
    outlast,
    started,
    state,
    wait_until_drained,
)
from tests.support.staging import claim, claimer
from tests.support.testapp.objects.faults import misbehave, write_once
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.django_db(transaction=True)

AHEAD = {"category": "FAST", "max_attempts": 3}
#: The test project's own receiver has work to do after each commit, which keeps claims apart from outcomes.
QUIET = {"JOBQUEUE_TEST_NO_RECEIVERS": "yes"}


@pytest.fixture(autouse=True)
def _category(transactional_db):
    JobQueueCategory.objects.create(code="FAST", claim_ahead=16)


@pytest.fixture(autouse=True)
def _claims_join_outcomes(no_project_receivers, monkeypatch):
    monkeypatch.setattr(claimer_module, "SAME_LANE_SECONDS", 3600)


def quick(count):
    return enqueue_many(misbehave, [{**AHEAD, "parameter_string": "nothing"}] * count)


def claim_several(count=100):
    """What a worker claims together with the outcome of its first run."""
    worker = claimer()
    return worker, worker.record_all([(claim(worker), Outcome())], claim_up_to=count)[1]


@pytest.mark.parametrize(
    "fields", [{"claim_ahead": 0}, {"claim_ahead": 101}, {"claim_ahead": 2, "max_concurrency": 4}]
)
def test_what_a_category_refuses(fields):
    with pytest.raises(ValidationError, match="claim_ahead"):
        JobQueueCategory.objects.create(code="OTHER", **fields)


def test_the_category_bounds_a_claim_and_each_run_has_its_row():
    entries = quick(30)
    _worker, runs = claim_several()
    assert [run.entry.pk for run in runs] == [entry.pk for entry in entries[1:17]]
    rows = dict(JobQueueLogEntry.objects.open().values_list("open_for", "pk"))
    assert rows == {run.entry.pk: run.info.log_id for run in runs}


@pytest.mark.parametrize(
    "fields",
    [
        {"max_attempts": 1},
        {"concurrency_key": "line"},
        {"expiration": clock.stored_now() + timedelta(days=9)},
        {"obj": write_once},
    ],
)
def test_an_entry_that_must_not_be_lost_unstarted_is_claimed_alone(fields):
    before = quick(3)
    alone = order("nothing", **AHEAD | fields)
    quick(3)
    worker, runs = claim_several()
    assert [run.entry.pk for run in runs] == [entry.pk for entry in before[1:]]
    runs = worker.record_all([(run, Outcome()) for run in runs], claim_up_to=100)[1]
    assert [run.entry.pk for run in runs] == [alone.pk]


@pytest.mark.only_on("postgresql")
def test_sixteen_jobs_cost_as_many_round_trips_as_one():
    quick(60)
    worker, runs = claim_several()
    runs = worker.record_all([(run, Outcome()) for run in runs], claim_up_to=100)[1]
    with CaptureQueriesContext(connection) as queries:
        runs = worker.record_all([(run, Outcome()) for run in runs], claim_up_to=100)[1]
    sent = [query for query in queries if query["sql"] not in ("BEGIN", "COMMIT")]
    assert (len(runs), len(sent)) == (16, 2)


def test_a_backlog_runs_once_each_with_its_real_times(burst):
    entries = quick(300)
    burst("--workers", 1, env=QUIET)
    assert Counter(note["entry"] for note in evidence.notes("started")) == {
        str(each.pk): 1 for each in entries
    }
    assert set(JobQueueEntry.objects.values_list("status", flat=True)) == {"finished"}
    rows = {str(row.entry_id): row for row in JobQueueLogEntry.objects.all()}
    assert len(rows) == JobQueueLogEntry.objects.count() == 300
    for note in evidence.notes("started"):
        assert (
            rows[note["entry"]].started_at.timestamp()
            <= note["at"]
            <= rows[note["entry"]].ended_at.timestamp()
        )
    in_order = sorted(rows.values(), key=lambda row: row.started_at)
    assert all(one.ended_at <= other.started_at for one, other in pairwise(in_order))
    # Entries that were recorded together get their times in one go, after the last of their jobs.
    finished = JobQueueEntry.objects.values_list("pk", "finished_at")
    next_start = {one.entry_id: other.started_at for one, other in pairwise(in_order)}
    assert any(at > next_start.get(key, at) for key, at in finished)


def behind_quick_ones(trick, **fields):
    """A worker claims ahead only once it has seen that the jobs are short."""
    before = quick(20)
    return before, order(trick, **AHEAD | fields), quick(10)


def test_a_slow_job_holds_up_neither_the_outcomes_before_it_nor_the_runs_behind_it(runner):
    before, slow, behind = behind_quick_ones("wait")
    runner("--workers", 1, env=QUIET)
    started(slow)
    wait_for(lambda: JobQueueLogEntry.objects.open().count() == 1)
    assert {state(entry)[0] for entry in before} == {"finished"}
    assert [state(entry) for entry in behind] == [("ready", 0, [])] * 10
    evidence.open_gate()
    wait_until_drained()
    assert [state(entry) for entry in (slow, *behind)] == [("finished", 0, [""])] * 11


@pytest.mark.only_on("postgresql", "mysql")
def test_a_lock_on_an_entry_that_waits_costs_no_run_its_lease(runner):
    before, slow, behind = behind_quick_ones("lock_the_next")
    runner("--workers", 1, env=QUIET, jobqueue=SHORT_LEASE)
    started(slow)
    outlast(LEASE * 2)
    evidence.open_gate()
    wait_until_drained()
    assert [state(entry) for entry in (*before, slow, *behind)] == [("finished", 0, [""])] * 31


def test_a_crash_costs_the_runs_behind_it_nothing(burst):
    before, crashing, behind = behind_quick_ones("segfault")
    burst("--workers", 1, env=QUIET)
    assert state(crashing) == ("error", 3, ["crash"] * 3)
    assert [state(entry) for entry in (*before, *behind)] == [("finished", 0, [""])] * 30


def test_a_shutdown_leaves_no_run_open(runner):
    quick(3000)
    command = runner(env=QUIET)
    wait_for(lambda: evidence.notes("started")[100:])
    assert command.stop() == 0
    finished = JobQueueEntry.objects.filter(status="finished").count()
    assert finished == len(evidence.notes("started")) == JobQueueLogEntry.objects.count() < 3000
    assert JobQueueEntry.objects.filter(status="ready", attempts=0).count() == 3000 - finished


def test_what_a_dead_worker_held_is_lost_and_runs_again(runner):
    entries = quick(600)
    runner("--workers", 1, env=QUIET, jobqueue=SHORT_LEASE)
    worker = line_of(entries[50]).worker

    def holds_several():
        worker.suspend()
        if JobQueueLogEntry.objects.open().count() > 1:
            return True
        return worker.resume()

    wait_for(holds_several)
    worker.send_signal(signal.SIGKILL)
    wait_until_drained()
    assert JobQueueLogEntry.objects.filter(cause="lost").count() > 1
    assert (
        wait_for_status(entries[-1], "finished")
        and not JobQueueEntry.objects.exclude(status="finished").exists()
    )
