from collections import Counter

import pytest
from django.db import connection

from django_jobqueue import InvalidTransition, enqueue, enqueue_many
from django_jobqueue.lifecycle import blocking, claim, lanes, partitions
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from django_jobqueue.testing import run_due
from tests.support import staging
from tests.support.driver import START, edit, fresh
from tests.support.row_counts import drop_dead_rows, rows_read
from tests.support.testapp.objects.basic import noop

CROWD = 3000


def add(names, **fields):
    """Each name's first letter is its partition, and "_" is none."""
    rows = [{"partition": name[0].strip("_"), "description": name, **fields} for name in names.split()]
    return enqueue_many(noop, rows)


def order(entries):
    return " ".join(entry.description for entry in entries)


@pytest.mark.parametrize("category", [None, "FAST"])
def test_they_take_turns_oldest_first(queue, category):
    JobQueueCategory.objects.create(code="FAST", claim_ahead=8)
    add("a1 a2 a3 a4 b1 b2 _1 _2 _3 c1", category=category, max_attempts=3)
    add("d1", category=category, delay=60)
    add("e1 e2", category=category, priority=1)
    assert order(queue.drain()) == "e1 e2 _1 a1 b1 c1 _2 a2 b2 _3 a3 a4"


def test_one_worker_that_goes_on_takes_turns_too(queue, no_project_receivers):
    add("a1 a2 a3 b1 b2 b3")
    worker = staging.claimer()
    ran = [staging.claim(worker)]
    while run := worker.record(ran[-1], Outcome(), and_claim=True)[1]:
        ran.append(run)
        if len(ran) == 3:
            add("c1")
    assert order(run.entry for run in ran) == "a1 b1 a2 b2 c1 a3 b3"


def test_the_entries_of_release_1_get_their_turn(queue):
    add("a1 a2 a3 _1 _2")
    JobQueueEntry.objects.filter(partition="").update(partition=None)
    assert order(queue.drain()) == "a1 _1 a2 _2 a3"


def test_under_run_due(db):
    add("a1 a2 b1")
    assert [(run.description, run.partition) for run in run_due()] == [("a1", "a"), ("b1", "b"), ("a2", "a")]


def test_a_partition_can_be_edited_and_cleared(queue):
    (entry,) = add("a1")
    for given, stored in ((7, "7"), (None, ""), ("b", "b"), ("", "")):
        assert edit(entry, partition=given).partition == stored
        assert JobQueueEntry.objects.get(partition=stored) == entry


def test_a_full_partition_holds_up_no_other(queue):
    JobQueueCategory.objects.create(code="TAX", max_per_partition=2)
    JobQueueCategory.objects.create(code="OTHER", max_per_partition=1)
    waiting = add("a1 a2 a3 a4 b1 b2 b3 _1 _2 _3", category="TAX")[2]
    add("a9", category="OTHER")
    runs = {run.entry.description: run for run in iter(queue.claim, None)}
    assert sorted(runs) == ["_1", "_2", "_3", "a1", "a2", "a9", "b1", "b2"]
    assert "Its partition “a” is full: TAX runs at most 2" in fresh(waiting).why_not_starting()
    with pytest.raises(InvalidTransition, match="partition “a” is full"):
        waiting.run_once()

    claimant = lanes.Claimant()
    (lane,) = lanes.due_lanes(claimant, START)
    assert partitions.is_saturated(claimant, lane, START, timeout=60)
    queue.complete(runs["a2"])
    assert not partitions.is_saturated(claimant, lane, START, timeout=60)
    assert order(queue.drain()) == "a3 a4"


def test_runs_from_before_the_limit_count(queue):
    category = JobQueueCategory.objects.create(code="TAX")
    add("a1 a2", category="TAX")
    queue.claim()
    category.max_per_partition = 1
    category.save()
    assert queue.claim() is None


@pytest.mark.parametrize("limit", [1, 2])
def test_claims_at_once_keep_the_limit(race, limit):
    JobQueueCategory.objects.create(code="TAX", max_per_partition=limit)
    add("a a a a a a A A A", category="TAX")
    race(*[lambda name=name: staging.claim(staging.claimer(name)) for name in "uvwxyz"])
    running = Counter(JobQueueEntry.objects.filter(status="in_process").values_list("partition", flat=True))
    assert max(running.values()) == limit


def test_a_turn_passes_over_no_waiting_entry(transactional_db):
    drop_dead_rows()
    JobQueueCategory.objects.create(code="TAX", max_per_partition=1)
    for category in ("TAX", None):
        for name in ("a", "b", ""):
            enqueue_many(noop, [{"partition": name, "category": category}] * CROWD)
        enqueue(noop, partition="c", category=category)
    claimant, read = lanes.Claimant(), {}
    for statistics in ("stale", "fresh"):
        if statistics == "fresh" and connection.vendor == "postgresql":
            connection.cursor().execute(f"ANALYZE {lanes.ENTRIES}")
        for number in range(10):
            with rows_read(read, (statistics, number)):
                lane = lanes.due_lanes(claimant, claim.clock.now())[number % 2]
                assert isinstance(claim.start_next(claimant, lane), claim.Run)
    assert max(read.values()) < CROWD * 0.9, read


def test_blocked_entries_at_the_head_of_a_partition_are_noted(queue, monkeypatch):
    monkeypatch.setattr(blocking, "MANY", 10)
    add("a " * 30)
    add("b " * 30, concurrency_key="b")
    assert order([queue.claim().entry, queue.claim().entry]) == "a b"
    assert blocking.are_many_in_the_way(timeout=60)
    blocking.note_blocked()
    assert JobQueueEntry.objects.filter(blocked_by__isnull=False, partition="b").count() == 29
    assert not blocking.are_many_in_the_way(timeout=60)


def test_a_full_partitions_backlog_gives_its_category_no_lead(queue):
    JobQueueCategory.objects.create(code="TAX", max_per_partition=1)
    for names, category in (("a1 a2 b1", "TAX"), ("_1", None), ("b2 c1", "TAX")):
        add(names, category=category)
        queue.wait(seconds=1)
    queue.claim()
    assert order(queue.drain()) == "b1 _1 c1 b2"


def test_a_slot_that_release_1_left_on_a_closed_run_is_freed(queue):
    JobQueueCategory.objects.create(code="TAX", max_per_partition=1)
    first, _second = add("a1 a2", category="TAX")
    queue.claim()
    first.log_entries.update(status="error", open_for=None, ended_at=START)
    assert order(queue.drain()) == "a2"


def test_partitions_that_are_not_due_leave_their_lane_as_it_was(queue):
    add("_1")
    add("a1", delay=60)
    assert [lane.takes_turns for lane in lanes.due_lanes(lanes.Claimant(), START)] == [False]
