"""Each race in both orders, on real transactions that overlap."""

import time
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import OperationalError, transaction

from django_jobqueue import InvalidTransition, clock, db
from django_jobqueue.db import transactions
from django_jobqueue.lifecycle import lanes, maintenance, receivers
from django_jobqueue.lifecycle.claim import start_next
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from django_jobqueue.runtime.job.output import OutputBuffer
from django_jobqueue.runtime.worker.lease import Lease
from tests.support.faults import causes, final_failures, order, state
from tests.support.staging import claim, claimer, lapse, race

pytestmark = pytest.mark.django_db(transaction=True)

HOUR = timedelta(hours=1)
FAILURE = Outcome(cause="exception", message="It failed.")


def running(**fields):
    """An entry that a worker has claimed, its run, and the step that records an outcome."""
    entry, worker = order("nothing", **fields), claimer()
    run = claim(worker)
    return entry, run, lambda outcome=None: worker.record(run, outcome or Outcome(), and_claim=False)[0]


def recovery_of(run):
    lapse(run)
    return lambda: maintenance.recover_runs([run.info.log_id])


def unless_refused(action):
    def attempt():
        with suppress(InvalidTransition):
            action()

    return attempt


def test_the_outcome_arrives_just_before_recovery():
    entry, run, finish = running()
    race(finish, recovery_of(run))
    assert (state(entry), final_failures(entry)) == (("finished", 0, [""]), 0)


def test_the_outcome_arrives_just_after_recovery():
    entry, run, finish = running()
    assert race(recovery_of(run), finish)[1] is None
    assert (state(entry), final_failures(entry)) == (("error", 1, ["lost"]), 1)


@pytest.mark.parametrize("outcome", [Outcome(), FAILURE])
def test_a_late_outcome_leaves_the_next_attempt_alone(outcome):
    entry, run, finish = running(max_attempts=3)
    recovery_of(run)()
    claim(claimer("another"))
    assert finish(outcome) is None
    assert (state(entry), entry.is_running) == (("in_process", 1, ["lost", ""]), True)


def test_a_renewal_arrives_just_before_recovery():
    entry, run, _ = running()
    lease = Lease(run.info.log_id, time.monotonic())
    race(lambda: receivers.commit(lambda: lease.renew({})), recovery_of(run))
    assert (state(entry), lease.revoked) == (("in_process", 0, [""]), False)


def test_a_renewal_arrives_just_after_recovery():
    entry, run, _ = running()
    lease = Lease(run.info.log_id, time.monotonic() - 60)
    race(recovery_of(run), lambda: lease.renew({}))
    lease.update(None, OutputBuffer())
    assert (state(entry), lease.revoked, entry.last_run.lease_until) == (("error", 1, ["lost"]), True, None)


def test_two_dispatchers_recover_one_run():
    entry, run, _ = running()
    race(recovery_of(run), recovery_of(run))
    assert (state(entry), final_failures(entry)) == (("error", 1, ["lost"]), 1)


@pytest.mark.parametrize(("fields", "status"), [({}, "finished"), ({"rerun_delay": 60}, "on_hold")])
def test_stop_just_before_a_success(fields, status):
    entry, _, finish = running(recurring=bool(fields), **fields)
    race(entry.stop, finish)
    assert (state(entry), entry.last_run.status) == ((status, 0, [""]), "success")


def test_stop_just_after_a_success():
    entry, _, finish = running()
    race(finish, unless_refused(entry.stop))
    assert (state(entry), entry.hold_requested) == (("finished", 0, [""]), False)


def test_a_hold_just_before_a_claim():
    entry = order("nothing")
    assert race(entry.set_on_hold, claim)[1] is None
    assert state(entry) == ("on_hold", 0, [])


def test_a_hold_just_after_a_claim():
    entry, worker = order("nothing", max_attempts=2), claimer()
    run, _ = race(lambda: claim(worker), entry.set_on_hold)
    assert (entry.status, entry.hold_requested) == ("in_process", True)
    worker.record(run, FAILURE, and_claim=True)
    assert state(entry) == ("on_hold", 1, ["exception"])


def test_a_delete_just_before_a_claim():
    entry = order("nothing")
    assert race(entry.delete, claim)[1] is None
    assert not JobQueueLogEntry.objects.exists()


def test_a_delete_just_after_a_claim():
    entry = order("nothing")
    race(claim, unless_refused(JobQueueEntry.objects.get().delete))
    assert (state(entry), entry.is_running) == (("in_process", 0, [""]), True)


def test_two_workers_want_one_entry():
    entry = order("nothing")
    won, lost = race(lambda: claim(claimer("a")), lambda: claim(claimer("b")))
    assert (won.entry.pk, lost, causes(entry)) == (entry.pk, None, [""])


@pytest.mark.parametrize("limit", [1, 3])
def test_two_runners_want_the_last_slot_of_a_category(limit):
    JobQueueCategory.objects.create(code="POST", max_concurrency=limit)
    for _ in range(limit + 2):
        order("nothing", category="POST")
    for number in range(limit - 1):
        claim(claimer(f"earlier {number}"))
    won, lost = race(lambda: claim(claimer("a")), lambda: claim(claimer("b")))
    assert (bool(won), lost) == (True, None)
    assert (
        JobQueueLogEntry.objects.count() == JobQueueEntry.objects.filter(status="in_process").count() == limit
    )


def test_the_last_slot_goes_to_the_rival_of_a_claim_that_rolls_back():
    JobQueueCategory.objects.create(code="POST", max_concurrency=1)
    first, second = order("nothing", category="POST"), order("nothing", category="POST")

    def claim_and_change_its_mind():
        with transactions.write():
            start_next(claimant := lanes.Claimant(), lanes.due_lanes(claimant, clock.now())[0])
            transaction.set_rollback(True)

    _, run = race(claim_and_change_its_mind, claim)
    assert run.entry.pk in (first.pk, second.pk)
    assert JobQueueLogEntry.objects.count() == 1


def retry_that_expires_in_an_hour():
    entry, _, finish = running(max_attempts=2, expiration=clock.stored_now() + HOUR)
    finish(FAILURE)
    return entry


def test_the_expiration_just_before_a_retry(monkeypatch):
    entry = retry_that_expires_in_an_hour()
    monkeypatch.setattr(clock, "offset", 2 * HOUR)

    def claim_by_a_slow_clock():
        clock.offset = timedelta()
        return claim()

    assert race(maintenance.expire_and_resume, claim_by_a_slow_clock)[1] is None
    assert (state(entry), entry.expired) == (("error", 2, ["exception"]), False)


def test_the_expiration_just_after_a_retry_has_started(monkeypatch):
    entry = retry_that_expires_in_an_hour()

    def expire():
        monkeypatch.setattr(clock, "offset", 2 * HOUR)
        maintenance.expire_and_resume()

    race(claim, expire)
    assert (state(entry), entry.expired) == (("in_process", 1, ["exception", ""]), False)


def test_a_failure_after_the_expiration_is_final(monkeypatch):
    entry, _, finish = running(max_attempts=5, expiration=clock.stored_now() + HOUR)
    monkeypatch.setattr(clock, "offset", 2 * HOUR)
    race(lambda: finish(FAILURE), maintenance.expire_and_resume)
    assert (state(entry), final_failures(entry)) == (("error", 5, ["exception"]), 1)


@pytest.mark.parametrize("lost_reply", ["claim", "outcome"])
def test_a_commit_whose_reply_is_lost_neither_repeats_nor_strands_the_job(lost_reply):
    entry, worker, own = order("nothing", max_attempts=3), claimer(), db.connection()

    def lose_the_next_reply():
        def commit():
            del own.commit
            own.commit()
            raise OperationalError("server closed the connection unexpectedly")

        own.commit = commit

    if lost_reply == "claim":
        lose_the_next_reply()
    run = claim(worker)
    if lost_reply == "outcome":
        lose_the_next_reply()
    worker.record(run, FAILURE, and_claim=False)
    assert "commit" not in vars(own)
    assert state(entry) == ("ready", 1, ["exception"])
