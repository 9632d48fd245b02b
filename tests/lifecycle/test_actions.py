"""Every cell of status by action, and what each action does beyond the status."""

from datetime import time, timedelta

import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from django_jobqueue import InvalidTransition, enqueue
from django_jobqueue.lifecycle import actions, claim, lanes
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from tests.support.driver import START, at, fail, fresh, idle, logged, next_start, state
from tests.support.testapp.objects.rules import guarded

NO, SAME = "refused", "does nothing"
ACTIONS = ("set_status_to_ready", "set_on_hold", "restart", "run_once", "run_now", "stop", "wake", "delete")
GONE = "deleted"
TABLE = {
    "on_hold": ("ready", SAME, "ready", "on_hold", "ready", NO, SAME, GONE),
    "ready": (SAME, "on_hold", NO, "ready", "ready", NO, "ready", GONE),
    "in_process": (NO, "in_process", NO, NO, NO, "in_process", "in_process", NO),
    "error": ("ready", "on_hold", "ready", "error", "ready", NO, SAME, GONE),
    "on_hold_inactive": ("ready", "on_hold", "ready", "on_hold_inactive", "ready", NO, "ready", GONE),
    "finished": ("ready", NO, NO, "finished", "ready", NO, SAME, GONE),
}
CELLS = [(status, *cell) for status, row in TABLE.items() for cell in zip(ACTIONS, row, strict=True)]


def entry_in(queue, status, **fields):
    rule = {} if status == "finished" else {"recurring": True, "minutes_between_runs": 60}
    entry = queue.add(**rule, **fields)
    if status == "on_hold":
        entry.set_on_hold()
    elif status == "in_process":
        queue.claim()
    else:
        queue.run({"error": fail, "on_hold_inactive": idle}.get(status))
    assert fresh(entry).status == status
    return fresh(entry)


def run_once(queue, entry, actor=None, step=None):
    """Run Once without its process."""
    queue.complete(claim.start_foreground(entry.pk, actor, lanes.Claimant()), step)
    entry.refresh_from_db()


def act(queue, entry, action, actor=None):
    if action == "run_once":
        run_once(queue, entry, actor)
    elif action == "delete":
        entry.delete()
    else:
        getattr(entry, action)(actor)


def whole_row(entry):
    return JobQueueEntry.objects.filter(pk=entry.pk).values().get()


@pytest.mark.parametrize(("status", "action", "expected"), CELLS)
def test_status_by_action(queue, saves, make_user, status, action, expected):
    entry, actor = entry_in(queue, status), make_user("olga", "operate_jobqueueentry")
    before = whole_row(entry)
    if action not in ("wake", "delete"):
        assert (action in actions.available(entry)) == (expected not in (NO, SAME))
    saves.clear()
    if expected == NO:
        with pytest.raises(InvalidTransition), transaction.atomic():
            act(queue, entry, action, actor)
    else:
        act(queue, entry, action, actor)

    if expected == GONE:
        assert not JobQueueEntry.objects.exists()
    elif expected in (NO, SAME):
        assert (whole_row(entry), saves, entry.events.filter(user=actor).count()) == (before, [], 0)
    else:
        assert entry.status == fresh(entry).status == expected
        assert [(save.previous.status, save.status) for save in saves] == [(status, expected)][
            : status != expected
        ]
        assert list(entry.events.filter(user=actor).values_list("action", flat=True)) == [action]
        assert action != "run_once" or whole_row(entry) == before


@pytest.mark.parametrize("action", ACTIONS[:-1])
def test_an_actor_needs_the_operate_permission(queue, make_user, action):
    entry = entry_in(queue, "error")
    inactive = make_user("ina", "operate_jobqueueentry", is_active=False)
    for actor in (make_user("ed", "change_jobqueueentry"), inactive, AnonymousUser()):
        with pytest.raises(PermissionDenied, match="operate_jobqueueentry"):
            act(queue, entry, action, actor)
    assert state(entry) == ("error", 1)


@pytest.mark.parametrize("action", ACTIONS[:-1])
def test_a_deleted_entry_refuses(queue, action):
    entry = queue.add()
    fresh(entry).delete()
    with pytest.raises(InvalidTransition, match="deleted"):
        act(queue, entry, action)


def test_an_action_checks_the_row_and_not_the_instance(queue):
    stale = queue.add()
    queue.run(fail)
    stale.restart()
    assert (stale.status, stale.error_message) == ("ready", "RuntimeError: No paper.")
    queue.run()
    with pytest.raises(InvalidTransition, match="Finished"):
        stale.set_on_hold()


@pytest.mark.parametrize("action", ["set_status_to_ready", "restart", "run_now"])
class TestBecomingReady:
    def test_resets_attempts_and_stamps_the_time(self, queue, action):
        entry = entry_in(queue, "error")
        queue.wait(minutes=1)
        act(queue, entry, action)
        assert (entry.attempts, entry.last_ready_state, entry.log_entries.count()) == (
            0,
            at("01-04 09:01"),
            1,
        )

    def test_is_refused_past_the_expiration(self, queue, action):
        entry = entry_in(queue, "error", expiration=at("01-04 09:30"))
        queue.wait(hours=1)
        assert action not in actions.available(entry)
        with pytest.raises(InvalidTransition, match="expiration"):
            act(queue, entry, action)

    def test_needs_a_registered_object(self, queue, action):
        entry = entry_in(queue, "on_hold")
        JobQueueEntry.objects.update(object_id="gone")
        with pytest.raises(ValidationError, match="gone"):
            act(queue, entry, action)

    def test_needs_an_owner_who_may_run_it(self, queue, make_user, action):
        owner = make_user("ann", "change_note")
        entry = enqueue(guarded, user=owner)
        entry.set_on_hold()
        owner.user_permissions.clear()
        with pytest.raises(PermissionDenied, match="change_note"):
            act(queue, entry, action)


def test_set_ready_follows_the_schedule_and_restart_repeats_the_occurrence(queue):
    entry = queue.add(recurring=True, starting_time=time(9), stop_on_final_failure=True)
    queue.run(fail)
    queue.go_to("01-04 11:00")
    entry.restart()
    queue.run(fail)
    assert logged(entry, "scheduled_for") == [START, START]
    entry.set_status_to_ready()
    assert entry.earliest_start == at("01-05 09:00")


def test_restart_waits_for_the_window(queue):
    entry = queue.add(ending_time=time(10))
    queue.run(fail)
    queue.go_to("01-04 11:00")
    entry.restart()
    assert (entry.earliest_start, entry.scheduled_for) == (at("01-05 00:00"), START)


def test_restart_does_not_repeat_an_occurrence_that_succeeded(queue):
    entry = queue.add(recurring=True, starting_time=time(9))
    run = queue.claim()
    entry.set_on_hold()
    queue.complete(run)
    queue.go_to("01-04 11:00")
    entry.restart()
    queue.run()
    assert logged(entry, "scheduled_for") == [START, at("01-04 11:00")]
    assert next_start(entry) == at("01-05 09:00")


HOURLY = {"recurring": True, "minutes_between_runs": 60}


@pytest.mark.parametrize(
    ("fields", "step", "statuses"),
    [
        ({}, None, ["finished"]),
        ({}, fail, ["error"]),
        ({"max_attempts": 2}, fail, ["error", "on_hold"]),
        (HOURLY, None, ["on_hold"]),
        (HOURLY, idle, ["on_hold"]),
        (HOURLY, fail, ["error", "on_hold"]),
        (HOURLY | {"stop_on_final_failure": True}, fail, ["error"]),
    ],
)
def test_a_hold_during_a_run_takes_effect_where_it_would_run_again(queue, saves, fields, step, statuses):
    entry, run = queue.add(**fields), queue.claim()
    entry.set_on_hold()
    assert entry.hold_requested
    saves.clear()
    queue.complete(run, step)
    assert [save.status for save in saves] == statuses
    assert saves[0].is_final_failure() == (step is fail and "max_attempts" not in fields)
    queue.wait(days=1)
    assert queue.claim() is None
    assert not fresh(entry).hold_requested


def test_set_ready_cancels_a_requested_hold(queue):
    entry, run = queue.add(**HOURLY), queue.claim()
    entry.set_on_hold()
    entry.set_status_to_ready()
    queue.complete(run)
    assert state(entry) == ("ready", 0)


class TestRunNow:
    def test_ignores_the_earliest_start_the_days_and_the_window(self, queue):
        entry = queue.add(earliest_start=at("02-01 00:00"), run_on_monday=False, starting_time=time(22))
        entry.run_now()
        queue.run()
        assert (state(entry), entry.last_run.trigger) == (("finished", 0), "run_now")

    @pytest.mark.parametrize("step", [None, fail])
    def test_leaves_the_schedule_unmoved(self, queue, step):
        entry = queue.add(**HOURLY, max_attempts=2)
        queue.run()
        queue.go_to("01-04 09:20")
        entry.run_now()
        assert len(queue.drain(step)) == (2 if step else 1)
        assert next_start(entry) == at("01-04 10:00")
        queue.go_to("01-04 10:00")
        queue.run()
        assert (entry.last_run.trigger, entry.last_run.scheduled_for) == ("schedule", at("01-04 10:00"))

    @pytest.mark.parametrize("step", [None, fail, idle])
    def test_returns_to_the_hold(self, queue, step):
        entry = entry_in(queue, "on_hold")
        entry.run_now()
        entry.run_now()
        queue.run(step)
        assert fresh(entry).status == "on_hold"

    def test_costs_a_waiting_entry_no_place(self, queue):
        first = queue.add()
        queue.wait(minutes=1)
        second = queue.add()
        queue.wait(minutes=1)
        first.run_now()
        assert queue.drain() == [first, second]


class TestRunOnce:
    def test_a_failure_is_only_logged(self, queue, saves):
        entry = queue.add(max_attempts=3)
        before = whole_row(entry)
        run_once(queue, entry, step=fail)
        assert (whole_row(entry), len(saves)) == (before, 1)
        assert (entry.last_run.status, entry.last_run.trigger) == ("error", "run_once")

    def test_a_success_finishes_a_ready_one_off(self, queue):
        entry = queue.add()
        run_once(queue, entry)
        assert (entry.status, queue.claim()) == ("finished", None)

    def test_runs_as_the_actor_or_else_the_owner(self, queue, make_user):
        entry = JobQueueEntry.objects.create(object_id="rules.guarded", user=make_user("ann", "change_note"))
        run_once(queue, entry)
        run_once(queue, entry, make_user("olga", "operate_jobqueueentry", "change_note"))
        assert logged(entry, "result") == ["ann", "olga"]
        with pytest.raises(PermissionDenied, match="change_note"):
            run_once(queue, entry, make_user("otto", "operate_jobqueueentry"))

    def test_obeys_the_category_limit_but_not_its_hold(self, queue):
        category = JobQueueCategory.objects.create(code="POST", max_concurrency=1)
        _first, second = queue.add(category=category), queue.add(category=category)
        run = queue.claim()
        with pytest.raises(InvalidTransition, match="POST is full"):
            run_once(queue, second)
        queue.complete(run)
        category.on_hold = True
        category.save()
        run_once(queue, second)
        assert second.status == "finished"

    def test_counts_as_running(self, queue):
        entry = queue.add()
        claim.start_foreground(entry.pk, None, lanes.Claimant())
        assert (entry.is_running, queue.claim()) == (True, None)
        assert actions.available(entry) == ["set_on_hold", "stop", "cancel"]
        for refused in (entry.run_now, entry.delete, JobQueueEntry.objects.all().delete):
            with pytest.raises(InvalidTransition, match="running"), transaction.atomic():
                refused()

    def test_is_refused_inside_a_transaction(self, queue):
        with pytest.raises(InvalidTransition, match="transaction"), transaction.atomic():
            queue.add().run_once()
        assert not JobQueueLogEntry.objects.exists()


class TestStop:
    def test_is_not_a_failure(self, queue, saves):
        entry = queue.add(max_attempts=3, rerun_delay=1)
        queue.run(fail)
        queue.wait(seconds=1)
        run = queue.claim()
        entry.stop()
        assert entry.last_run.stop_requested
        saves.clear()
        queue.record(run, Outcome(cause="stopped"))
        assert [(save.status, save.attempts) for save in saves] == [("on_hold", 1)]

    @pytest.mark.parametrize(("step", "status"), [(None, "finished"), (fail, "error")])
    def test_a_job_that_ended_first_keeps_its_outcome(self, queue, step, status):
        entry, run = queue.add(), queue.claim()
        entry.stop()
        queue.complete(run, step)
        assert fresh(entry).status == status


def test_log_rows_outlive_their_entry(queue):
    entry = queue.add(description="Post", job_timeout=timedelta(minutes=1))
    queue.run()
    entry.delete()
    assert JobQueueLogEntry.objects.values_list("entry", "description").get() == (None, "Post")
