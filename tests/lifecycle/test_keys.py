"""Unique keys and concurrency keys."""

from datetime import timedelta
from functools import partial
from threading import Event
from time import sleep

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from django_jobqueue import InvalidTransition, enqueue, enqueue_many
from django_jobqueue.db import transactions
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from tests.support.driver import Queue, at, edit, fail, fresh
from tests.support.testapp.objects.basic import noop


def still_holds(queue, entry):
    return queue.add(unique_key=entry.unique_key) == entry


class TestUniqueKey:
    def test_is_held_while_waiting_running_retrying_and_on_hold(self, queue, saves):
        entry = queue.add(unique_key="night", max_attempts=2, parameter_string="first")
        assert queue.add(unique_key="night", parameter_string="second").parameter_string == "first"
        assert len(saves) == 1
        run = queue.claim()
        assert still_holds(queue, entry)
        queue.complete(run, fail)
        assert still_holds(queue, entry)
        entry.set_on_hold()
        assert still_holds(queue, entry)

    def test_compares_exactly_on_every_database(self, queue):
        assert len({queue.add(unique_key=key) for key in ("a", "A", "á", "a ", "", "")}) == 6

    @pytest.mark.parametrize("step", [None, fail])
    def test_a_one_off_lets_go_when_it_ends_and_a_recurring_entry_does_not(self, queue, step):
        one_off, recurring = (
            queue.add(unique_key="a"),
            queue.add(unique_key="b", recurring=True, rerun_delay=9),
        )
        queue.drain(step)
        assert (still_holds(queue, one_off), still_holds(queue, recurring)) == (False, True)

    def test_unique_for_counts_from_a_success_only(self, queue):
        failed = queue.add(unique_key="a", unique_for=timedelta(hours=1))
        queue.run(fail)
        done = queue.add(unique_key="a", unique_for=timedelta(hours=1))
        queue.wait(minutes=30)
        assert queue.run() == done != failed
        queue.wait(minutes=59)
        assert still_holds(queue, done)
        queue.wait(minutes=1)
        assert not still_holds(queue, done)

    def test_expiring_lets_go(self, queue):
        entry = queue.add(unique_key="a", unique_for=timedelta(days=9), expiration=at("01-04 10:00"))
        queue.wait(hours=2)
        queue.maintain()
        assert not still_holds(queue, entry)

    def test_restart_takes_it_back_unless_another_entry_has_it(self, queue):
        entry = queue.add(unique_key="a")
        queue.run(fail)
        successor = queue.add(unique_key="a")
        with pytest.raises(InvalidTransition, match=str(successor.pk)):
            entry.restart()
        successor.delete()
        entry.restart()
        assert still_holds(queue, entry)

    def test_an_edit_swaps_it(self, queue):
        failed = queue.add(unique_key="failed")
        queue.run(fail)
        entry, _other = queue.add(unique_key="a"), queue.add(unique_key="b")
        with pytest.raises(ValidationError, match="is held by"):
            edit(entry, unique_key="b")
        assert still_holds(queue, edit(entry, unique_key="c"))
        assert not still_holds(queue, entry)
        assert not still_holds(queue, edit(failed, unique_key="d"))

    def test_a_batch_returns_the_holders_in_its_own_order(self, queue):
        holder = queue.add(unique_key="b")
        found = enqueue_many(noop, [{"unique_key": key} for key in "cbac"])
        assert [entry.unique_key for entry in found] == list("cbac")
        assert (found[1], found[3], JobQueueEntry.objects.count()) == (holder, found[0], 3)

    @pytest.mark.parametrize("lapsed_holder", [False, True])
    def test_racers_all_get_the_one_entry(self, race, lapsed_holder):
        def in_a_transaction(key):
            with transaction.atomic():
                return enqueue(noop, unique_key=key)

        for key in "abc":
            if lapsed_holder:
                enqueue(noop, unique_key=key, unique_for=timedelta(microseconds=1))
                Queue(None).drain()
            found = race(*[partial(enqueue, noop, unique_key=key), partial(in_a_transaction, key)] * 3)
            assert found == [JobQueueEntry.objects.get(unique_key=key, status="ready")] * 6

    def test_racers_survive_the_first_ones_rollback(self, race):
        taken = Event()

        def first():
            with transaction.atomic():
                enqueue(noop, unique_key="a")
                taken.set()
                sleep(0.5)  # the others reach the key meanwhile, or else the race is merely easier
                transaction.set_rollback(True)

        def other():
            taken.wait(60)
            return enqueue(noop, unique_key="a")

        assert race(first, other, other, other)[1:] == [JobQueueEntry.objects.get()] * 3

    def test_racing_batches_do_not_deadlock(self, race):
        fields = [{"unique_key": str(n)} for n in range(15)]
        forward, backward = race(
            partial(enqueue_many, noop, fields), partial(enqueue_many, noop, fields[::-1])
        )
        assert forward == backward[::-1]


class TestConcurrencyKey:
    def test_one_at_a_time_and_in_order_whatever_the_priority(self, queue):
        first, second = queue.add(concurrency_key="acme"), queue.add(concurrency_key="acme", priority=50)
        other = queue.add(concurrency_key="bolt")
        runs = list(iter(queue.claim, None))
        assert [run.entry for run in runs] == [first, other]
        assert "concurrency key “acme” goes first" in second.why_not_starting()
        queue.complete(runs[0])
        assert queue.drain() == [second]

    def test_a_retry_keeps_its_place_and_a_final_failure_gives_it_up(self, queue):
        first = queue.add(concurrency_key="acme", max_attempts=2, rerun_delay=60)
        second = queue.add(concurrency_key="acme")
        assert queue.drain(fail) == [first]
        queue.wait(minutes=1)
        assert queue.drain(fail) == [first, second]

    def test_only_entries_that_could_start_stand_in_line(self, queue):
        add = partial(queue.add, concurrency_key="acme")
        add().set_on_hold()
        add(earliest_start=at("02-01 00:00"))
        blocked, needed = add(), add()
        blocked.run_after.add(needed)
        assert queue.drain() == [needed, blocked]

    def test_comes_on_top_of_the_category(self, queue):
        JobQueueCategory.objects.create(code="TWO", max_concurrency=2)
        for key in "aabc":
            queue.add(concurrency_key=key, category="TWO")
        assert [run.entry.concurrency_key for run in iter(queue.claim, None)] == ["a", "b"]

    def test_run_once_obeys_it(self, queue):
        _first, second = queue.add(concurrency_key="acme"), queue.add(concurrency_key="acme")
        queue.claim()
        with pytest.raises(InvalidTransition, match="acme"):
            claim.start_foreground(second.pk, None, lanes.Claimant())
        assert fresh(second).schedule_in_words() == "Once; one at a time for “acme”"

    def test_racing_workers_keep_both_limits(self, race):
        JobQueueCategory.objects.create(code="THREE", max_concurrency=3)
        enqueue_many(noop, [{"concurrency_key": key, "category": "THREE"} for key in "aaabbbcccddd"])
        worker, order = Queue(None), []
        # As a worker does: InnoDB settles some of these races by rolling one claim back.
        claim = partial(transactions.retry_while_unavailable, worker.claim, "claim work")
        while JobQueueEntry.objects.filter(status="ready").exists():
            runs = [run for run in race(*[claim] * 5) if run]
            keys = [run.entry.concurrency_key for run in runs]
            assert 1 <= len(set(keys)) == len(keys) <= 3
            for run in runs:
                order.append(run.entry)
                worker.complete(run)
        assert JobQueueLogEntry.objects.count() == 12
        assert sorted(order, key=lambda entry: entry.concurrency_key) == list(
            JobQueueEntry.objects.order_by("pk")
        )
