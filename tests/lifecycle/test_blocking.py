"""Blocked entries leave the claim's way, and come back as soon as they can start."""

import random
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.lifecycle import blocking, lanes
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from django_jobqueue.runtime.worker.claimer import record
from tests.support.faults import order
from tests.support.row_counts import rows_read
from tests.support.staging import claim, race
from tests.support.testapp.objects.basic import noop
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.django_db(transaction=True)

FAILURE = Outcome(cause="exception", message="No.")


@pytest.fixture
def few_are_many(monkeypatch):
    monkeypatch.setattr(blocking, "MANY", 1)
    monkeypatch.setattr(blocking, "_PORTION", 4)


def noted():
    return JobQueueEntry.objects.exclude(blocked_by=None)


def held():
    return JobQueueEntry.objects.create(object_id="noop")


def waiting_retry(key):
    entry = enqueue(noop, concurrency_key=key, max_attempts=2, rerun_delay=3600)
    record(claim(), FAILURE)
    return entry


def drain():
    sequence = []
    while run := claim():
        sequence.append(run.entry.pk)
        record(run, Outcome())
    return sequence


def rows_for_a_look():
    connection.ensure_connection()
    if connection.vendor == "postgresql":
        # The first look after a change marks the old row versions as dead.
        lanes.due_lanes(lanes.Claimant(), timezone.now(), lanes.HORIZON)
        connection.cursor().execute(f"VACUUM {lanes.ENTRIES}")
    read = {}
    with rows_read(read, "look"):
        lanes.due_lanes(lanes.Claimant(), timezone.now(), lanes.HORIZON)
    return read["look"]


def behind_a_prerequisite(count):
    enqueue_many(noop, [{"run_after": held()}] * count)


def behind_one_retry(count):
    waiting_retry("k")
    enqueue_many(noop, [{"concurrency_key": "k"}] * count)


def behind_a_retry_each(count):
    enqueue_many(noop, [{"concurrency_key": str(number)} for number in range(count)])
    JobQueueEntry.objects.update(attempts=1, earliest_start=timezone.now() + timedelta(days=2))
    enqueue_many(noop, [{"concurrency_key": str(number)} for number in range(count)])


def behind_running_entries(count):
    keys = [{"concurrency_key": str(number % 20)} for number in range(count)]
    enqueue_many(noop, keys[:20])
    assert all(claim() for _ in range(20))
    enqueue_many(noop, keys)


def behind_both_on_one_key(count):
    enqueue_many(noop, [{"concurrency_key": "k", "run_after": held()}] * (count // 2))
    behind_one_retry(count // 2)


@pytest.mark.parametrize(
    "block",
    [
        behind_a_prerequisite,
        behind_one_retry,
        behind_a_retry_each,
        behind_running_entries,
        behind_both_on_one_key,
    ],
)
def test_a_look_for_work_no_longer_reads_them(block):
    alone = rows_for_a_look()
    block(1200)
    assert blocking.are_many_in_the_way(timeout=60)
    blocking.note_blocked()
    assert not blocking.are_many_in_the_way(timeout=60)
    assert noted().count() == 1200
    free = enqueue(noop)
    assert rows_for_a_look() < alone + 600
    assert drain() == [free.pk]


@pytest.mark.only_on("postgresql", "sqlite")
def test_until_they_are_noted_each_is_read_only_a_few_times():
    # The plans are made while the tables are empty.
    rows_for_a_look()
    behind_both_on_one_key(1200)
    assert rows_for_a_look() < 1200 * 50


def test_a_backlog_that_can_start_is_left_alone():
    enqueue_many(noop, [{"concurrency_key": str(number % 50)} for number in range(300)])
    enqueue_many(noop, [{"priority": 1, "run_after": held()}] * (blocking.MANY - 1))
    assert not blocking.are_many_in_the_way(timeout=60)
    blocking.note_blocked()
    assert not noted()


def test_a_key_keeps_its_order_and_each_end_clears_one_note(few_are_many, monkeypatch):
    monkeypatch.setattr(blocking, "_PORTION", 20)
    retry = waiting_retry("k")
    line = enqueue_many(noop, [{"concurrency_key": "k"}] * 5)
    blocking.note_blocked()
    retry.wake()
    for number, entry in enumerate([retry, *line]):
        run = claim()
        assert (run.entry.pk, noted().count()) == (entry.pk, 5 - number)
        record(run, Outcome())


def succeed(entry):
    entry.run_now()
    record(claim(), Outcome())


def edit(**fields):
    def change(entry):
        vars(entry).update(fields)
        entry.save()

    return change


@pytest.mark.parametrize(
    "free",
    [
        succeed,
        JobQueueEntry.delete,
        lambda needed: JobQueueEntry.objects.filter(pk=needed.pk).delete(),
        lambda needed: needed.dependents.clear(),
        lambda needed: [entry.run_after.remove(needed) for entry in needed.dependents.all()],
    ],
    ids=["success", "delete", "bulk delete", "clear", "remove"],
)
def test_dependents_come_back(few_are_many, free):
    JobQueueCategory.objects.create(code="A")
    needed = held()
    waiting = enqueue_many(noop, [{"run_after": needed, "category": "A"}] * 9)
    blocking.note_blocked()
    assert noted().count() == 9
    free(needed)
    assert drain() == [entry.pk for entry in waiting]


def test_dependents_stay_away_while_their_prerequisite_fails(few_are_many):
    needed = held()
    enqueue_many(noop, [{"run_after": needed}] * 3)
    blocking.note_blocked()
    needed.run_now()
    record(claim(), FAILURE)
    assert noted().count() == 3


@pytest.mark.parametrize(
    "free",
    [JobQueueEntry.set_on_hold, JobQueueEntry.delete, edit(concurrency_key="other")],
    ids=["hold", "delete", "edit"],
)
def test_a_key_comes_back(few_are_many, free):
    retry = waiting_retry("k")
    line = enqueue_many(noop, [{"concurrency_key": "k"}] * 9)
    blocking.note_blocked()
    assert noted().count() == 9
    free(retry)
    assert drain() == [entry.pk for entry in line]


def test_an_entry_that_leaves_its_line_starts(few_are_many):
    waiting_retry("k")
    _first, second, _third = enqueue_many(noop, [{"concurrency_key": "k"}] * 3)
    blocking.note_blocked()
    edit(concurrency_key="")(second)
    assert drain() == [second.pk]


def test_an_entry_that_gets_a_prerequisite_lets_the_next_go_first(few_are_many):
    retry = waiting_retry("k")
    first, second = enqueue_many(noop, [{"concurrency_key": "k"}] * 2)
    blocking.note_blocked()
    first.run_after.add(held())
    retry.set_on_hold()
    assert drain() == [second.pk]


def test_a_copy_of_a_noted_entry_is_not_blocked(few_are_many):
    behind_one_retry(2)
    blocking.note_blocked()
    copy = JobQueueEntry(object_id="noop", **noted().values("blocked_by", "blocks_others").first())
    copy.save()
    copy.run_now()
    assert drain() == [copy.pk]


def test_a_change_that_passes_by_the_queue_is_caught_up_with(few_are_many):
    needed = held()
    enqueue_many(noop, [{"run_after": needed}] * 9 + [{"run_after": held()}])
    blocking.note_blocked()
    JobQueueEntry.objects.filter(pk=needed.pk).update(status="finished", succeeded_at=timezone.now())
    assert drain() == []
    blocking.clear_outdated()
    assert (len(drain()), noted().count()) == (9, 1)


@pytest.mark.parametrize("notes_first", [True, False])
def test_no_note_outlives_a_success_at_the_same_moment(few_are_many, notes_first):
    needed = enqueue(noop)
    run = claim()
    waiting = enqueue(noop, run_after=needed)
    steps = [blocking.note_blocked, lambda: record(run, Outcome())]
    race(*(steps if notes_first else reversed(steps)))
    assert drain() == [waiting.pk]


@pytest.mark.only_on("postgresql", "mysql")
def test_an_outcome_does_not_wait_for_a_dependent_that_someone_has_locked(few_are_many):
    needed = enqueue(noop)
    run = claim()
    waiting = enqueue(noop, run_after=needed)
    blocking.note_blocked()
    sequence = []

    def lock():
        with transaction.atomic():
            JobQueueEntry.objects.select_for_update().get(pk=waiting.pk)
        sequence.append("unlocked")

    race(lock, lambda: sequence.append(record(run, Outcome()).status))
    assert noted().count() == 1 or sequence == ["unlocked", "finished"]
    blocking.clear_outdated()
    assert drain() == [waiting.pk]


@pytest.mark.parametrize("seed", range(3))
def test_notes_never_change_what_starts(few_are_many, monkeypatch, seed):
    monkeypatch.setattr(blocking, "_is_blocked", lambda lane: True)
    monkeypatch.setattr(blocking, "_PORTION", 50)

    def history(after_each_step):
        chance = random.Random(seed)
        entries, running, started = [], [], []
        for number in range(70):
            step = chance.choice("eeeecccsshfr")
            if step == "e" or not entries:
                needed = chance.sample(entries, min(chance.choice([0, 0, 1, 2]), len(entries)))
                fields = {"concurrency_key": chance.choice(["", "a", "a", "b"]), "run_after": needed}
                entries.append(
                    enqueue(noop, description=str(number), max_attempts=2, rerun_delay=3600, **fields)
                )
            elif step == "c" and (run := claim()):
                running.append(run)
                started.append(run.entry.description)
            elif step in "sf" and running:
                record(running.pop(0), Outcome() if step == "s" else FAILURE)
            elif step in "hr":
                (entry := chance.choice(entries)).refresh_from_db()
                if entry.status in ("ready", "on_hold", "error"):
                    entry.set_on_hold() if step == "h" else entry.run_now()
            after_each_step()
        for run in running:
            record(run, Outcome())
        started += [JobQueueEntry.objects.get(pk=key).description for key in drain()]
        JobQueueEntry.objects.all().delete()
        return started

    most = []

    def note():
        blocking.note_blocked()
        most.append(noted().count())

    assert history(note) == history(lambda: None)
    assert max(most) > 2


def test_a_runner_notes_them_and_runs_them_once_they_are_free(runner):
    needed = held()
    enqueue_many(noop, [{"run_after": needed}] * 110)
    # A running job makes the dispatcher check, however quick its look is.
    busy = order("wait")
    runner()
    wait_for(lambda: noted().count() == 110)
    busy.stop()
    needed.run_now()
    wait_for(lambda: JobQueueEntry.objects.filter(status="finished").count() == 111)


def test_a_burst_drains_noted_keys_to_the_end(burst):
    enqueue_many(noop, [{"concurrency_key": str(number % 2)} for number in range(130)])
    blocking.note_blocked()
    assert noted().count() == 128
    burst("--workers", 3)
    assert JobQueueEntry.objects.filter(status="finished").count() == 130


def test_a_runner_soon_frees_what_an_outcome_passed_over(runner, few_are_many):
    needed = held()
    waiting = enqueue(noop, run_after=needed)
    blocking.note_blocked()
    first = enqueue(noop)
    runner()
    wait_for_status(first, "finished")
    JobQueueEntry.objects.filter(pk=needed.pk).update(status="finished", succeeded_at=timezone.now())
    wait_for_status(waiting, "finished")


@pytest.mark.only_on("postgresql", "sqlite")
def test_a_damaged_row_keeps_no_other_from_being_noted():
    behind_a_prerequisite(110)
    damaged = JobQueueEntry.objects.filter(status="ready").values_list("pk", flat=True)[0]
    with connection.cursor() as cursor:
        time = "infinity" if connection.vendor == "postgresql" else "2020-13-45 99:00:00"
        cursor.execute(f"UPDATE {lanes.ENTRIES} SET scheduled_for = %s WHERE id = %s", [time, damaged.hex])
    assert blocking.are_many_in_the_way(timeout=60)
    blocking.note_blocked()
    assert noted().count() == 110
