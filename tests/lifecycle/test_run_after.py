from datetime import time
from functools import partial
from uuid import uuid4

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from django_jobqueue import codeunit, enqueue, registry
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.support.driver import fail, fresh, state
from tests.support.testapp.objects.basic import noop


def daily(queue, hour, **fields):
    return queue.add(recurring=True, starting_time=time(hour), **fields)


def test_waits_for_all_whatever_its_priority(queue):
    first, second = queue.add(description="Post A"), queue.add(description="Post B")
    report = queue.add(run_after=[first, second], priority=100)
    report.run_now()
    runs = list(iter(queue.claim, None))
    queue.complete(runs[0])
    assert queue.claim() is None
    assert "It waits for these to succeed: “Post B” (In Process)." in report.why_not_starting()
    queue.complete(runs[1])
    assert queue.drain() == [report]


def test_a_final_failure_blocks_until_a_restart_succeeds(queue):
    posting = queue.add(description="Post")
    report = queue.add(run_after=posting)
    assert (queue.drain(fail), state(report)) == ([posting], ("ready", 0))
    assert "“Post” (Error)" in report.why_not_starting()
    posting.restart()
    assert queue.drain() == [posting, report]


def test_a_one_off_that_is_run_again_must_succeed_again(queue):
    posting = queue.add()
    queue.run()
    report = queue.add(run_after=[posting], priority=100)
    posting.set_status_to_ready()
    assert queue.drain() == [posting, report]


def test_a_recurring_prerequisite_must_succeed_since_the_last_run(queue):
    posting = daily(queue, 12)
    report = queue.add(recurring=True, minutes_between_runs=60, run_after=[posting])
    ran = []
    for _ in range(29):
        ran += queue.drain()
        queue.wait(hours=1)
    assert ran == [posting, report] * 2


def test_a_prerequisite_that_is_due_but_waits_for_a_place_goes_first(queue):
    category = JobQueueCategory.objects.create(code="POST")
    posting = daily(queue, 9, category=category)
    queue.run()
    report = queue.add(recurring=True, cron="0 10 5 * *", run_after=[posting])
    queue.go_to("01-05 10:00")
    JobQueueCategory.objects.update(on_hold=True)
    assert queue.drain() == []
    JobQueueCategory.objects.update(on_hold=False)
    assert queue.drain() == [posting, report]


@pytest.mark.parametrize("action", [None, "set_status_to_ready"])
def test_after_its_own_final_failure_only_a_restart_need_not_wait_again(queue, action):
    posting, report = daily(queue, 12), daily(queue, 9, max_attempts=2)
    report.run_after.add(posting)
    queue.go_to("01-04 12:00")
    queue.run()
    assert queue.drain(fail) == [report] * 2
    report.restart()
    assert queue.drain(fail) == [report] * 2
    if action:
        getattr(report, action)()
    queue.go_to("01-05 09:00")
    assert queue.drain() == []
    queue.go_to("01-05 12:00")
    assert queue.drain() == [posting, report]


def test_removing_the_link_or_the_prerequisite_lets_it_go(queue):
    held = [JobQueueEntry.objects.create(object_id="noop") for _ in range(7)]
    report = queue.add(run_after=held)
    assert "(On Hold), 2 more." in report.why_not_starting()
    report.run_after.remove(*held[1:])
    assert queue.drain() == []
    held[0].delete()
    assert queue.drain() == [report]


def test_in_words(queue):
    queue.add(run_after=[queue.add(description="Post")], description="Report")
    report = JobQueueEntry.objects.prefetch_related("run_after").get(description="Report")
    assert report.schedule_in_words() == "Once; after “Post”"


@pytest.mark.parametrize(
    "wrong", [uuid4(), "nonsense", [None], 5, JobQueueEntry()], ids=lambda value: type(value).__name__
)
def test_an_unknown_prerequisite_is_refused(queue, wrong):
    with pytest.raises(ValidationError, match="run_after"):
        queue.add(run_after=wrong)
    assert not JobQueueEntry.objects.exists()


def test_an_objects_defaults_name_declared_entries_by_key(queue, monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))
    codeunit("after.posting", defaults={"run_after": ["posting"]})(fail)
    with pytest.raises(ValidationError, match="“posting” does not exist"):
        JobQueueEntry.objects.create(object_id="after.posting")
    posting = JobQueueEntry.objects.create(object_id="noop", key="posting")
    for entry in (JobQueueEntry.objects.create(object_id="after.posting"), enqueue(fail)):
        assert list(fresh(entry).run_after.all()) == [posting]
    assert not enqueue(fail, run_after=[]).run_after.exists()


def test_circles_are_refused(queue):
    first = queue.add()
    third = queue.add(run_after=[queue.add(run_after=[first])])
    for link in (
        partial(first.run_after.add, first),
        partial(first.run_after.set, [third]),
        partial(third.dependents.add, first),
    ):
        with pytest.raises(ValidationError, match="circle"), transaction.atomic():
            link()
    third.run_after.add(first)
    assert len(queue.drain()) == 3


def test_two_people_cannot_each_add_half_a_circle(race):
    for _ in range(5):
        one, other = enqueue(noop), enqueue(noop)
        results = race(partial(one.run_after.add, other), partial(other.run_after.add, one))
        assert sorted(type(result).__name__ for result in results) == ["NoneType", "ValidationError"]
