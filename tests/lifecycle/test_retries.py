"""Backoff, `Retry`, `GiveUp` and atomic jobs."""

from datetime import timedelta

import pytest
from django.db import IntegrityError

from django_jobqueue import GiveUp, Retry, clock, enqueue
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueNotification
from tests.support import evidence, staging
from tests.support.driver import at, fail, fresh, next_start, state
from tests.support.testapp.models import Note
from tests.support.testapp.objects.rules import scripted_atomic


def raising(error):
    def step(job):
        raise error

    return step


def delays(queue, count, **fields):
    entry, found = queue.add(max_attempts=count + 1, **fields), []
    for _ in range(count):
        queue.run(fail)
        found.append((next_start(entry) - clock.now()).total_seconds())
        queue.go_to(next_start(entry) + timedelta(milliseconds=1))
    return found


def test_the_delay_is_constant_by_default(queue):
    assert delays(queue, 3, rerun_delay=10) == [10, 10, 10]


def test_backoff_doubles_with_jitter_up_to_an_hour(queue):
    found = delays(queue, 7, rerun_delay=300, retry_backoff=True)
    assert all(
        least <= delay <= least * 1.2 for least, delay in zip([300, 600, 1200, 2400], found, strict=False)
    )
    assert all(2880 <= delay <= 3600 for delay in found[4:])
    assert len(set(found[4:])) == 3


@pytest.mark.parametrize(("rerun_delay", "least", "most"), [(0, 2, 2.4), (7200, 7200, 7200)])
def test_backoff_starts_from_a_second_and_never_shortens_the_delay(queue, rerun_delay, least, most):
    assert least <= delays(queue, 2, rerun_delay=rerun_delay, retry_backoff=True)[1] <= most


@pytest.mark.parametrize(
    ("after", "start"), [(90, "09:01:30"), (timedelta(hours=2), "11:00"), (0, "09:00"), (None, "09:00:10")]
)
def test_retry_picks_its_delay_and_costs_an_attempt(queue, after, start):
    entry = queue.add(max_attempts=2, rerun_delay=10)
    queue.run(raising(Retry("Too many requests.", after=after)))
    assert (state(entry), next_start(entry)) == (("ready", 1), at(f"01-04 {start}"))
    queue.go_to(next_start(entry))
    queue.run(raising(Retry("Too many requests.", after=after)))
    assert (state(entry), fresh(entry).error_message) == (("error", 2), "Too many requests.")


def test_retry_refuses_a_negative_delay_and_survives_a_huge_one(queue):
    with pytest.raises(ValueError, match="negative"):
        Retry(after=-1)
    entry = queue.add(max_attempts=2)
    queue.run(raising(Retry(after=timedelta.max)))
    assert next_start(entry).year == 2037


@pytest.mark.parametrize("error", [GiveUp("Wrong password."), Retry("Wrong password.", after=86400)])
def test_an_early_final_failure(queue, saves, error):
    entry = queue.add(max_attempts=5, expiration=at("01-04 18:00"))
    queue.drain(raising(error))
    assert (state(entry), entry.last_run.attempt) == (("error", 5), 1)
    assert [save.error_message for save in saves if save.is_final_failure()] == ["Wrong password."]


@pytest.mark.parametrize("noticed_by", ["maintenance", "claim"])
@pytest.mark.parametrize("fields", [{}, {"recurring": True, "minutes_between_runs": 60}])
def test_a_retry_that_still_waits_at_the_expiration_is_the_final_failure(queue, saves, noticed_by, fields):
    entry = queue.add(
        max_attempts=5, rerun_delay=60, expiration=at("01-04 18:00"), unique_key="one", **fields
    )
    queue.run(fail)
    queue.go_to("01-04 18:01")
    queue.maintain() if noticed_by == "maintenance" else staging.claim()
    entry.refresh_from_db()
    assert (state(entry), entry.expired, entry.error_message) == (
        ("error", 5),
        False,
        "RuntimeError: No paper.",
    )
    assert sum(save.is_final_failure() for save in saves) == 1
    assert [note["log_entry"] for note in evidence.notes("failed_finally")] == [entry.log_entries.get().pk]
    alert = JobQueueNotification.objects.get(kind="final_failure")
    assert ("No paper." in alert.body, alert.log_entry) == (True, entry.last_run)
    assert (entry.held_key is None) == (not entry.recurring)
    queue.go_to("01-06 09:00")
    assert (queue.drain(), state(entry)) == ([], ("error", 5))


def write(job):
    Note.objects.create(text="posted")


def write_and_break_the_transaction(job):
    write(job)
    with pytest.raises(IntegrityError):
        Note.objects.create(text=None)


@pytest.mark.parametrize("step", [lambda job: write(job) or fail(job), write_and_break_the_transaction])
def test_an_atomic_job_that_fails_leaves_nothing(queue, step):
    entry = enqueue(scripted_atomic, max_attempts=2)
    queue.run(step)
    assert (state(entry), Note.objects.count()) == (("ready", 1), 0)
    queue.run(write)
    assert (state(entry), Note.objects.count()) == (("finished", 0), 1)


def test_an_atomic_job_that_was_given_up_for_lost_cannot_commit(queue):
    entry, late = enqueue(scripted_atomic, max_attempts=2), queue.claim()
    queue.record(late, Outcome(cause="lost"))
    queue.run(write)
    queue.complete(late, write)
    assert (state(entry), Note.objects.count()) == (("finished", 0), 1)
