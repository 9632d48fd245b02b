from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from django_jobqueue import InvalidTransition, Snooze, enqueue_batch
from django_jobqueue.lifecycle import adoption, batch_actions, batch_status, claim, lanes, maintenance
from django_jobqueue.models import (
    JobQueueBatch,
    JobQueueCategory,
    JobQueueEntry,
    JobQueueNotification,
    JobQueueState,
)
from django_jobqueue.monitoring import retention
from django_jobqueue.testing import run_due
from tests.support.driver import edit, fail, fresh, logged
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import send_note
from tests.support.testapp.objects.basic import always_fails, noop
from tests.support.testapp.objects.rules import scripted


def member(**fields):
    return scripted.using(**fields).prepare()


def batch_of(count, *, user=None, **fields):
    return enqueue_batch(
        (member(**fields) for _ in range(count)),
        description="December",
        on_complete=member(description="complete"),
        on_success=member(description="success"),
        user=user,
    )


def members(batch):
    return list(batch.entries.order_by("pk"))


def called(batch):
    callbacks = JobQueueEntry.objects.filter(batch=batch, batch_callback__isnull=False)
    return list(callbacks.order_by("pk").values_list("description", flat=True))


def counts(batch):
    return {name: count for name, count in batch.counts().items() if count}


def kinds(**where):
    return list(JobQueueNotification.objects.filter(**where).order_by("pk").values_list("kind", flat=True))


def sweep():
    maintenance.settle_batches(batch_status.worth_a_look())


def test_both_callbacks_follow_the_last_success(queue):
    batch = batch_of(3)
    queue.run()
    running = queue.claim()
    assert batch.counts() == {
        "total": 3,
        "waiting": 1,
        "running": 1,
        "succeeded": 1,
        "failed": 0,
        "cancelled": 0,
        "expired": 0,
    }
    queue.run()
    assert (batch.status, batch.completed_at, called(batch)) == ("running", None, [])

    queue.complete(running)
    assert (batch.status, called(batch)) == ("succeeded", ["complete", "success"])
    assert batch.completed_at
    seen = []
    queue.drain(lambda job: seen.append((job.batch, job.entry.batch)))
    assert seen == [(batch, batch)] * 2
    assert counts(batch) == {"total": 3, "succeeded": 3}
    assert batch.entries.count() == 3


def test_an_empty_batch_succeeds_at_once(queue):
    batch = batch_of(0)
    assert (batch.status, called(batch)) == ("succeeded", ["complete", "success"])


def test_failures_give_one_alert_and_restarting_them_calls_back_again(queue, make_user, settings, saves):
    settings.JOBQUEUE = {"ALERT_EMAILS": ["ops@example.com"]}
    ann = make_user("ann", "operate_jobqueueentry", email="ann@example.com")
    batch = batch_of(4, user=ann)
    for step in (fail, fail, None, fail):
        queue.run(step)
    assert (batch.status, called(batch)) == ("failed", ["complete"])
    assert sum(saved.is_final_failure() for saved in saves) == 3
    assert kinds(user=ann) == ["final_failure", "batch"]
    assert kinds(recipient="ops@example.com") == ["final_failure"]
    summary = JobQueueNotification.objects.get(kind="batch")
    assert summary.subject == "Batch failed: December"
    assert "Total: 4\nSucceeded: 1\nFailed: 3" in summary.body

    with pytest.raises(PermissionDenied):
        batch.restart_failed(make_user("bob"))
    assert batch.restart_failed(ann).done == 3
    assert (batch.status, batch.completed_at) == ("running", None)
    queue.drain()
    assert (batch.status, called(batch)) == ("succeeded", ["complete", "complete", "success"])
    assert kinds(user=ann) == ["final_failure", "batch", "batch"]

    members(batch)[0].run_now()
    assert batch.status == "running"
    queue.drain()
    assert called(batch) == ["complete", "complete", "success", "complete"]


def test_a_retry_a_snooze_and_a_hold_keep_it_running(queue):
    def snooze(job):
        raise Snooze("Later.", after=60)

    batch = batch_of(1, max_attempts=2)
    for step in (fail, snooze):
        queue.run(step)
        sweep()
        assert (batch.status, counts(batch)) == ("running", {"total": 1, "waiting": 1})
    members(batch)[0].set_on_hold()
    sweep()
    assert (batch.status, kinds()) == ("running", [])
    members(batch)[0].cancel()
    assert (batch.status, counts(batch)["cancelled"], called(batch)) == ("failed", 1, ["complete"])


def test_holding_a_failed_member_reopens_it(queue):
    batch = batch_of(1)
    queue.run(fail)
    members(batch)[0].set_on_hold()
    assert batch.status == "running"


def test_an_expired_member_ends_it(queue):
    batch = batch_of(1, expiration="2027-01-04T09:30Z")
    queue.wait(hours=1)
    queue.maintain()
    assert (batch.status, counts(batch)) == ("failed", {"total": 1, "expired": 1})


def test_deleted_members_still_count(queue):
    batch = batch_of(3)
    queue.run()
    batch.entries.delete()
    assert (batch.status, called(batch)) == ("failed", ["complete"])
    assert counts(batch) == {"total": 3, "succeeded": 1, "cancelled": 2}


def test_members_behind_a_failed_prerequisite_do_not_keep_it_running(queue):
    outside = queue.add()
    batch = batch_of(12, run_after=outside)
    batch.add([member(run_after=members(batch)[-1])])
    sweep()
    assert batch.status == "running"

    queue.run(fail)
    sweep()
    sweep()
    assert (batch.status, counts(batch), called(batch)) == (
        "failed",
        {"total": 13, "waiting": 13},
        ["complete"],
    )

    outside.restart()
    sweep()
    assert batch.status == "running"
    queue.drain()
    assert (batch.status, called(batch)) == ("succeeded", ["complete", "complete", "success"])


def test_blocked_members_that_run_before_anyone_looks_complete_it_again(queue):
    outside = queue.add()
    batch = batch_of(2, run_after=outside)
    queue.run(fail)
    sweep()
    members(batch)[0].cancel()
    assert called(batch) == ["complete"]
    outside.restart()
    queue.drain()
    assert (batch.status, called(batch)) == ("failed", ["complete", "complete"])


def test_a_member_can_add_more(queue, make_user):
    batch = batch_of(1, user=make_user("ann"))
    queue.run(lambda job: job.batch.add([member()]))
    assert (batch.status, called(batch)) == ("running", [])
    assert queue.run().owner_name == "ann"
    with pytest.raises(InvalidTransition, match="no longer running"):
        batch.add([member()])


def test_the_user_owns_those_that_name_no_owner(queue, make_user):
    ann, bob = make_user("ann"), make_user("bob")
    made_before = [member(), member(user=None), member(user=bob)]
    for calls in (made_before, (member(**fields) for fields in ({}, {"user": None}, {"user": bob}))):
        assert [each.user for each in members(enqueue_batch(calls, user=ann))] == [ann, ann, bob]
    assert scripted.enqueue().user is None


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (lambda: {"calls": [member(), member(unique_key="held")]}, ValidationError),
        (lambda: {"calls": [member(unique_key="twice")] * 2}, ValidationError),
        (lambda: {"calls": [member(), member(recurring=True, minutes_between_runs=5)]}, ValidationError),
        (lambda: {"calls": (member(priority=each) for each in (1, 2, 3, 1000))}, ValidationError),
        (lambda: {"calls": [], "on_complete": member(unique_key="any")}, ValidationError),
        (lambda: {"calls": [], "on_success": member(recurring=True, cron="0 3 * * *")}, ValidationError),
        (lambda: {"calls": [], "description": "x" * 251}, ValidationError),
        (lambda: {"calls": [], "user": "ann"}, ValidationError),
        (lambda: {"calls": [member(), scripted]}, TypeError),
        (lambda: {"calls": member()}, TypeError),
        (lambda: {"calls": [], "on_complete": scripted}, TypeError),
    ],
)
def test_a_refused_batch_leaves_nothing(queue, monkeypatch, arguments, error):
    monkeypatch.setattr(batch_actions, "_MEMBERS_PER_INSERT", 1)
    holder = queue.add(unique_key="held")
    with pytest.raises(error):
        enqueue_batch(**arguments())
    assert (list(JobQueueEntry.objects.all()), JobQueueBatch.objects.count()) == ([holder], 0)


def test_it_is_made_in_the_callers_transaction(queue):
    with transaction.atomic():
        batch_of(2)
        transaction.set_rollback(True)
    assert (JobQueueEntry.objects.count(), JobQueueBatch.objects.count()) == (0, 0)


def test_a_member_cannot_be_made_recurring(queue):
    with pytest.raises(ValidationError, match="cannot be recurring"):
        edit(members(batch_of(1))[0], recurring=True, minutes_between_runs=5)


def test_a_generator_may_reuse_its_objects(queue):
    def calls():
        parameters = {"lines": []}
        for number in range(3):
            parameters["lines"].append(number)
            yield member(parameters=parameters, partition=number)

    found = [(each.partition, each.parameters["lines"]) for each in members(enqueue_batch(calls()))]
    assert found == [("0", [0]), ("1", [0, 1]), ("2", [0, 1, 2])]


def note_tenant(context):
    context["tenant"] = TENANT[0]


TENANT = ["north"]


def test_a_callback_is_as_it_was_prepared(queue, make_user, settings, monkeypatch):
    settings.JOBQUEUE = {"ENQUEUE_HOOKS": [f"{__name__}.note_tenant"]}
    JobQueueCategory.objects.create(code="MAIL")
    ann, note = make_user("ann"), Note.objects.create(text="Hello")
    fields = {"category": "MAIL", "priority": -3, "job_timeout": timedelta(seconds=90), "retry_backoff": True}
    call = send_note.using(delay=600, **fields).prepare(note, cc=["a@example.com"])
    batch = enqueue_batch([member()], on_complete=call, user=ann)
    monkeypatch.setitem(globals(), "TENANT", ["south"])
    queue.wait(hours=1)
    queue.run()

    callback = JobQueueEntry.objects.get(batch_callback="on_complete")
    assert (callback.user, callback.context, callback.record) == (ann, {"tenant": "north"}, note)
    assert (callback.category_id, callback.priority, callback.retry_backoff) == ("MAIL", -3, True)
    assert callback.job_timeout == timedelta(seconds=90)
    assert callback.earliest_start == fresh(members(batch)[0]).finished_at + timedelta(minutes=10)
    queue.wait(minutes=10)
    assert queue.run().get_result()["cc"] == ["a@example.com"]


@pytest.mark.parametrize("gone", ["owner", "record"])
def test_a_callback_that_is_no_longer_valid_is_enqueued_and_refused(queue, make_user, gone):
    ann, note = make_user("ann"), Note.objects.create(text="Hello")
    batch = enqueue_batch([member(user=make_user("bob"))], on_complete=send_note.prepare(note), user=ann)
    (ann if gone == "owner" else note).delete()
    if gone == "owner":
        with pytest.raises(PermissionDenied, match="no longer exists"):
            batch.add([member()])
    _member, callback = queue.drain()
    assert (logged(callback, "cause"), kinds(entry=callback.pk)) == (["refused"], ["final_failure"])


def test_a_damaged_callback_costs_no_member_its_outcome(queue, caplog):
    batch = batch_of(1)
    JobQueueBatch.objects.update(callbacks={"on_complete": {"columns": {"nonsense": 1}}})
    assert fresh(queue.run()).status == "finished"
    assert (batch.status, "could not be completed" in caplog.text) == ("running", True)


def test_cancel_is_final_and_lets_running_members_end(queue, make_user, saves):
    ann = make_user("ann", "operate_jobqueueentry")
    batch = batch_of(7, max_attempts=2, rerun_delay=60, user=ann)
    done = queue.run()
    succeeding, failing, stopped = queue.claim(), queue.claim(), queue.claim()
    members(batch)[-1].set_on_hold()
    with pytest.raises(PermissionDenied):
        batch.cancel(make_user("bob"))
    saves.clear()

    batch.cancel(ann)
    assert [saved.cancelled for saved in saves] == [True] * 3
    assert [event.user for event in members(batch)[-2].events.all()] == [ann]
    assert (batch.status, queue.claim()) == ("running", None)
    assert logged(stopped.entry, "stop_requested") == [False]
    stopped.entry.cancel()
    assert logged(stopped.entry, "stop_requested") == [True]
    for run, step in ((succeeding, None), (failing, fail), (stopped, fail)):
        queue.complete(run, step)
    assert (batch.status, called(batch)) == ("cancelled", ["complete"])
    assert counts(batch) == {"total": 7, "succeeded": 2, "cancelled": 5}

    for entry in (done, failing.entry):
        for action in (entry.set_status_to_ready, entry.run_now, entry.run_once, batch.restart_failed):
            with pytest.raises(InvalidTransition, match="final"):
                action()
    with pytest.raises(InvalidTransition, match="final"):
        batch.add([member()])
    batch.cancel()
    assert (called(batch), kinds()) == (["complete"], ["batch"])


def test_cancel_can_stop_running_members(queue):
    batch = batch_of(2)
    run = queue.claim()
    batch.cancel(stop=True)
    assert logged(run.entry, "stop_requested") == [True]


@pytest.mark.parametrize(("step", "status"), [(fail, "cancelled"), (None, "succeeded")])
def test_cancelling_a_batch_that_has_stopped_calls_nothing_back(queue, step, status):
    batch = batch_of(1)
    queue.run(step)
    before = called(batch)
    batch.cancel()
    assert (batch.status, called(batch)) == (status, before)
    with pytest.raises(InvalidTransition, match="final"):
        members(batch)[0].run_now()


@pytest.mark.parametrize("finisher", ["workers", "maintenance"])
def test_a_cancel_that_was_cut_short_starts_nothing_and_is_finished(queue, finisher):
    def snooze(job):
        raise Snooze("Later.", after=60)

    batch = batch_of(3)
    snoozed = queue.run(snooze)
    batch_actions.cancel(batch, None, seconds=-1)
    assert (batch.status, counts(batch)["waiting"]) == ("running", 3)
    snoozed.wake()
    with pytest.raises(InvalidTransition, match="final"):
        snoozed.restart()
    queue.wait(minutes=2)
    if finisher == "maintenance":
        sweep()
    assert [each.description for each in queue.drain()] == ["complete"]
    assert (batch.status, counts(batch)["cancelled"]) == ("cancelled", 3)


def test_under_run_due(db):
    batch = enqueue_batch([noop.prepare(), always_fails.prepare()], on_complete=noop.prepare())
    assert [run.status for run in run_due()] == ["success", "error", "success"]
    assert batch.status == "failed"

    blocked = enqueue_batch(
        [noop.using(run_after=always_fails.enqueue()).prepare()], on_complete=noop.prepare()
    )
    assert [run.status for run in run_due()] == ["error", "success"]
    assert blocked.status == "failed"


def test_it_is_pruned_with_its_members(queue, settings):
    settings.JOBQUEUE = {"KEEP_DAYS": 10}
    failed = enqueue_batch([member(), member()])
    queue.run()
    queue.run(fail)
    slow = enqueue_batch([member(), member(delay=timedelta(days=20))])
    queue.run()

    def left(days):
        queue.wait(days=days)
        queue.drain()
        retention.prune()
        return [(each, each.entries.count()) for each in JobQueueBatch.objects.order_by("pk")]

    assert left(15) == left(5) == left(9) == [(failed, 2), (slow, 2)]
    assert left(2) == [(failed, 2)]
    settings.JOBQUEUE = {"KEEP_DAYS": 10, "KEEP_FAILED_DAYS": 40}
    assert left(0) == [(failed, 2)]
    assert left(10) == []
    assert not JobQueueEntry.objects.exists()


def cut_short(batch):
    batch_actions.cancel(batch, None, seconds=-1)


@pytest.mark.parametrize(("step", "count"), [(None, "succeeded"), (fail, "cancelled")])
def test_a_cancel_lets_a_members_run_once_finish(queue, step, count):
    batch = batch_of(1)
    (entry,) = members(batch)
    run = claim.start_foreground(entry.pk, None, lanes.Claimant())
    batch.cancel()
    entry.wake()
    assert (batch.status, entry.why_not_starting()) == ("running", "Its batch was cancelled.")
    queue.complete(run, step)
    assert (batch.status, counts(batch)) == ("cancelled", {"total": 1, count: 1})


def test_adoption_revives_no_member_of_a_cancelled_batch(queue, settings):
    batch = batch_of(3)
    queue.run(fail)
    queue.claim()
    cut_short(batch)
    JobQueueState.change(environment="production")
    settings.JOBQUEUE = {"ENVIRONMENT": "staging"}
    adoption.adopt()
    sweep()
    assert (batch.status, counts(batch)) == ("cancelled", {"total": 3, "failed": 1, "cancelled": 2})


@pytest.mark.parametrize("until", ["start", "end"])
def test_a_member_that_is_about_to_be_cancelled_stands_in_for_no_new_entry(queue, until):
    cut_short(batch_of(1, unique_key="key", unique_until=until))
    new = queue.add(unique_key="key", unique_until=until)
    assert (new.batch, new in queue.drain()) == (None, True)


def test_the_error_before_a_retry_ends_no_batch(queue, listen):
    batch = batch_of(2, max_attempts=2)
    listen(lambda saved: saved.status == "error" and members(batch)[1].cancel())
    queue.run(fail)
    assert (batch.status, called(batch), kinds()) == ("running", [], [])


def test_a_member_that_was_blocked_can_add_more(queue):
    outside = queue.add()
    batch = batch_of(1, run_after=outside)
    queue.run(fail)
    sweep()
    outside.restart()
    queue.drain(
        lambda job: job.entry.is_batch_member and job.batch.entries.count() == 1 and batch.add([member()])
    )
    assert (batch.status, counts(batch)["succeeded"]) == ("succeeded", 2)


def test_saving_an_old_instance_brings_back_no_callback(queue):
    batch = batch_of(1)
    queue.drain()
    batch.description = "Renamed"
    batch.save()
    members(batch)[0].run_now()
    queue.drain()
    assert (JobQueueBatch.objects.get().description, called(batch).count("success")) == ("Renamed", 1)
