"""`unique_until="start"` and `on_duplicate="replace"`."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.lifecycle.finish import RELEASED, Outcome
from django_jobqueue.models import JobQueueEntry
from tests.support import staging
from tests.support.driver import START, edit, fail, fresh
from tests.support.testapp.models import Note
from tests.support.testapp.objects import rules
from tests.support.testapp.objects.basic import noop

UNTIL_START = {"unique_key": "k", "unique_until": "start"}
REPLACE = UNTIL_START | {"on_duplicate": "replace"}


def test_a_call_during_the_run_gets_a_run_of_its_own_after_it(queue):
    first = queue.add(**UNTIL_START, concurrency_key="a")
    assert queue.add(**UNTIL_START) == first
    run = queue.claim()
    second = queue.add(**UNTIL_START, concurrency_key="b")
    assert second != first and queue.add(**UNTIL_START) == second
    assert queue.claim() is None
    assert "unique key “k” is running" in second.why_not_starting()
    queue.complete(run)
    assert queue.drain() == [second]


@pytest.mark.parametrize(
    "let_go",
    [
        lambda queue, entry: queue.run(fail),
        lambda queue, entry: queue.record(queue.claim(), Outcome(cause=RELEASED)),
        lambda queue, entry: (entry.set_on_hold(), entry.set_status_to_ready()),
        lambda queue, entry: (
            queue.run(),
            entry.run_now(),
            edit(entry, unique_key="k2"),
            edit(entry, unique_key="k"),
        ),
    ],
    ids=["retry", "release", "hold", "run now"],
)
def test_the_key_is_never_taken_back(queue, let_go):
    entry = queue.add(**UNTIL_START, max_attempts=2)
    let_go(queue, entry)
    assert fresh(entry).status == "ready"
    assert queue.add(**UNTIL_START) != entry


def test_an_edit_to_until_the_end_takes_the_key(queue):
    entry = queue.add(**UNTIL_START, max_attempts=2)
    queue.run(fail)
    edit(entry, unique_until="end")
    assert queue.add(unique_key="k") == entry


@pytest.mark.parametrize(
    ("holder", "new", "message"),
    [
        ({"unique_key": "k"}, UNTIL_START, "must be the same"),
        (UNTIL_START, {"unique_key": "k"}, "must be the same"),
        ({}, UNTIL_START | {"unique_for": timedelta(hours=1)}, "after the end"),
        ({}, {"unique_key": "k", "on_duplicate": "replace"}, "unique_until"),
        ({}, UNTIL_START | {"on_duplicate": "merge"}, "“keep” or “replace”"),
        ({}, {"unique_key": "k", "unique_until": "never"}, "never"),
        (UNTIL_START | {"expiration": START + timedelta(hours=1)}, REPLACE | {"delay": 7200}, "expiration"),
    ],
)
def test_what_is_refused(queue, holder, new, message):
    queue.add(**holder)
    with pytest.raises(ValidationError, match=message):
        queue.add(**new)
    assert JobQueueEntry.objects.get().revision == 1


def test_only_the_same_object_and_owner_is_replaced(queue, make_user):
    queue.add(**REPLACE)
    with pytest.raises(ValidationError, match="another object"):
        enqueue(noop, **REPLACE)
    with pytest.raises(ValidationError, match="another owner"):
        queue.add(**REPLACE, user=make_user("ann"))


def test_replace_with_a_delay_runs_once_after_the_last_call(queue, saves):
    notes = [Note.objects.create(text=text) for text in "abc"]
    for note in notes:
        fields = {"record": note, "parameter_string": note.text, "parameters": {"text": note.text}}
        entry = queue.add(**REPLACE, delay=60, **fields)
        queue.wait(seconds=59)
        assert queue.drain() == []
    queue.wait(seconds=1)
    (ran,) = queue.drain()
    assert (ran, ran.record, ran.parameter_string, ran.parameters) == (entry, notes[2], "c", {"text": "c"})
    assert [save.parameter_string for save in saves[:3]] == list("abc")


def test_a_due_holder_keeps_its_place(queue):
    first = queue.add(**REPLACE)
    other = queue.add()
    queue.wait(seconds=5)
    queue.add(**REPLACE, parameter_string="new")
    assert queue.drain() == [first, other]


def test_within_enqueue_many_the_last_call_wins(queue):
    enqueue_many(rules.scripted, [REPLACE | {"parameter_string": text} for text in "abc"])
    assert JobQueueEntry.objects.get().parameter_string == "c"


def test_a_holder_that_falls_due_waits_for_the_callers_commit(transactional_db):
    holder = enqueue(noop, **UNTIL_START)

    def write():
        with transaction.atomic():
            Note.objects.create(text="the change")
            return enqueue(noop, **UNTIL_START)

    def claim():
        return staging.claim() and Note.objects.count()

    # On SQLite the claim waits for the commit. Elsewhere it passes over the holder.
    assert staging.race(write, claim) in [(holder, None), (holder, 1)]


def test_a_caller_that_meets_the_holders_claim_gets_a_new_entry(transactional_db):
    holder = enqueue(noop, **UNTIL_START)
    run, entry = staging.race(staging.claim, lambda: enqueue(noop, **UNTIL_START))
    assert run.entry == holder != entry


def test_two_workers_never_start_both(transactional_db):
    enqueue(noop, **UNTIL_START).set_on_hold()
    enqueue(noop, **UNTIL_START)
    JobQueueEntry.objects.get(status="on_hold").set_status_to_ready()
    runs = staging.race(staging.claim, lambda: staging.claim(staging.claimer("other")))
    assert [bool(run) for run in runs] == [True, False]
