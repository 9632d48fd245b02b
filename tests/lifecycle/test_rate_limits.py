import random
from datetime import timedelta
from itertools import pairwise

import pytest
from django.core.exceptions import ValidationError

from django_jobqueue import InvalidTransition, enqueue, enqueue_many, notifications, rates
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueCategory, JobQueueLogEntry, JobQueueNotification
from django_jobqueue.monitoring import health
from django_jobqueue.testing import run_due
from tests.support import staging
from tests.support.driver import fail, fresh
from tests.support.testapp.objects.basic import noop

PERIODS = {"s": 1, "min": 60, "h": 3600, "d": 86400}


def limit(rate, **fields):
    return JobQueueCategory.objects.create(code="TAX", rate_limit=rate, **fields)


@pytest.mark.parametrize("rate", ["1/s", "10/s", "300/s", "100/min", "5000/h", "2/d"])
@pytest.mark.parametrize("has_pauses", [False, True])
def test_no_period_has_more_starts_and_a_backlog_nearly_has_as_many(rate, has_pauses):
    count, period = int(rate.split("/")[0]), PERIODS[rate.split("/")[1]]
    chance = random.Random(7)
    now, last, starts = 1e9, 0.0, []
    for _ in range(count * 4 + 50):
        if (wait := rates.seconds_to_wait(rate, last, now)) > 0:
            now += wait + chance.uniform(0, 0.03)  # a worker must be woken
        now += chance.choice([0, 0, 0, 0.2, period / 2]) if has_pauses else 0.001
        starts.append(now)
        last = rates.counted_start(rate, last, now)
    assert min(later - first for first, later in zip(starts, starts[count:], strict=False)) > period
    assert min(later - first for first, later in pairwise(starts)) >= period / count - 0.07
    assert has_pauses or (len(starts) - 1) / (starts[-1] - starts[0]) >= 0.9 * count / period


def test_a_clock_that_was_set_back_stalls_nothing():
    assert rates.seconds_to_wait("1/min", 5000, 1000) == 0


@pytest.mark.parametrize("rate", ["10", "0/s", "10/m", "1.5/s", "-1/s", "10/s\n", "1\u0660/s", "10/5min"])
def test_other_spellings_are_refused(db, rate):
    with pytest.raises(ValidationError, match="100/min"):
        limit(rate)


@pytest.mark.parametrize("other", [{"rate_limit": "1/s"}, {"max_per_partition": 1}])
def test_claim_ahead_is_refused_beside_a_limit(db, other):
    with pytest.raises(ValidationError, match="claimed ahead"):
        JobQueueCategory.objects.create(code="TAX", claim_ahead=2, **other)


def test_it_spaces_all_priorities_and_retries_while_other_work_goes_on(queue):
    limit("2/min")
    retried = queue.add(category="TAX", priority=5, max_attempts=2)
    waiting, other = queue.add(category="TAX"), queue.add()
    assert queue.run(fail) == retried
    assert queue.drain() == [other]
    assert "rate limit of 2/min. The next start is in 30" in fresh(waiting).why_not_starting()
    for expected in (retried, waiting):
        queue.wait(seconds=29)
        assert queue.drain() == []
        queue.wait(seconds=2)
        assert queue.drain() == [expected]


def test_a_changed_limit_holds_at_once(queue):
    category = JobQueueCategory.objects.create(code="TAX")
    entries = [queue.add(category="TAX") for _ in range(3)]
    claimant = lanes.Claimant()
    (seen_before,) = lanes.due_lanes(claimant, entries[0].earliest_start)
    category.rate_limit = "1/d"
    category.save()
    assert claim.start_next(claimant, seen_before) is claim.NoRun.NOTHING_DUE
    assert queue.drain() == entries[:1]
    category.rate_limit = "1/s"
    category.save()
    queue.wait(seconds=2)
    assert queue.drain() == entries[1:2]


def test_a_limit_that_cannot_be_read_starts_nothing_and_says_so(queue):
    limit("1/s")
    JobQueueCategory.objects.update(rate_limit="fast")
    entry = queue.add(category="TAX")
    assert queue.drain() == []
    assert "cannot be read" in fresh(entry).why_not_starting()


@pytest.mark.parametrize("is_first_ever", [True, False])
def test_two_claims_at_once_start_one(transactional_db, is_first_ever):
    category = limit("1000/s")
    enqueue_many(noop, [{"category": "TAX"}] * 3)
    if not is_first_ever:
        staging.claim()
        category.rate_limit = "1/min"
        claim.rate_limits.JobQueueRate.objects.update(last_start=1)
    category.rate_limit = "1/min"
    category.save()
    first, second = staging.race(staging.claim, staging.claim)
    assert (bool(first), second) == (True, None)


def test_run_once_counts_and_is_refused_over_the_limit(transactional_db):
    limit("1/h")
    first, second = (enqueue(noop, category="TAX") for _ in range(2))
    assert first.run_once().status == "success"
    with pytest.raises(InvalidTransition, match="rate limit of 1/h"):
        second.run_once()
    assert staging.claim() is None


def test_a_wait_for_it_is_neither_late_nor_overdue(queue, settings):
    settings.JOBQUEUE = {"LATE_AFTER_SECONDS": 600}
    limit("1/h")
    queue.add(category="TAX")
    queue.add(category="TAX")
    queue.run()

    def is_late(minutes):
        queue.wait(minutes=minutes)
        notifications.alert_late_runs()
        overdue = any(problem.code == "overdue" for problem in health.check().problems)
        return JobQueueNotification.objects.exists(), overdue

    assert is_late(59) == (False, False)
    assert health.check().oldest_overdue is None
    assert is_late(5) == (False, False)
    assert is_late(10) == (True, True)


def test_under_run_due(db):
    limit("2/min")
    enqueue_many(noop, [{"category": "TAX"}] * 10)
    assert len(run_due()) == 1
    assert len(run_due(advance=timedelta(seconds=100))) == 3


def test_a_burst_waits_for_a_start_that_comes_soon(burst):
    limit("5/s")
    JobQueueCategory.objects.create(code="SLOW", rate_limit="1/h")
    enqueue_many(noop, [{"category": "TAX"}] * 7 + [{"category": "SLOW"}] * 2)
    burst()
    starts = sorted(JobQueueLogEntry.objects.filter(category_code="TAX").values_list("started_at", flat=True))
    assert (len(starts), JobQueueLogEntry.objects.count()) == (7, 8)
    assert min(starts[5] - starts[0], starts[6] - starts[1]) > timedelta(seconds=1)
