"""Callers that cannot see the holder of their key leave no lock in anyone's way."""

import threading
from contextlib import suppress

import pytest
from django.db import connection, transaction

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import debounce
from django_jobqueue.models import JobQueueEntry
from tests.db.test_isolation import elsewhere, strict  # noqa: F401
from tests.support import staging
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.only_on("mysql")
repeatable_read = pytest.mark.parametrize("strict", ["repeatable read"], indirect=True)


def debounced():
    return enqueue(noop, unique_key="k", unique_until="start")


def enqueue_without_waiting():
    with connection.cursor() as cursor:
        cursor.execute("SET SESSION innodb_lock_wait_timeout = 1")
    enqueue(noop)


def test_a_caller_that_waited_for_the_holders_commit_blocks_no_other_entry(transactional_db):
    @transaction.atomic
    def follow():
        holder = debounced()
        elsewhere(enqueue_without_waiting)
        return holder

    first, second = staging.race(debounced, follow)
    assert first == second


@repeatable_read
@pytest.mark.usefixtures("strict")
def test_a_holder_from_after_the_snapshot_is_found_and_blocks_no_other_entry():
    with transaction.atomic():
        Note.objects.count()
        holder = elsewhere(debounced)
        found = [debounced(), debounced()]
        elsewhere(enqueue_without_waiting)
    assert found == [holder, holder]


@repeatable_read
@pytest.mark.usefixtures("strict")
def test_callers_that_waited_for_a_holder_that_was_rolled_back_share_a_new_one(race, monkeypatch):
    written, waiting = threading.Event(), threading.Semaphore(0)
    is_worth_locking = debounce._is_worth_locking
    monkeypatch.setattr(debounce, "_is_worth_locking", lambda pk: waiting.release() or is_worth_locking(pk))

    def roll_back():
        with suppress(ZeroDivisionError), transaction.atomic():
            debounced()
            written.set()
            assert waiting.acquire(timeout=30) and waiting.acquire(timeout=30)
            raise ZeroDivisionError

    def follow():
        written.wait(30)
        with transaction.atomic():
            return debounced()

    assert race(roll_back, follow, follow) == [None, *[JobQueueEntry.objects.get()] * 2]
