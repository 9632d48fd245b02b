"""A job runs with its owner's rights, as they are at the time."""

import pytest
from django.core.exceptions import PermissionDenied

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.testing import run_due
from tests.support.testapp.objects.outbox import guarded, whoami


@pytest.fixture
def ann(make_user):
    return make_user("ann", "change_note")


def test_a_job_runs_as_its_owner_or_as_the_system(ann):
    enqueue(guarded, user=ann)
    enqueue(guarded)
    assert [(log.status, log.result, log.user) for log in run_due()] == [
        ("success", "ann", ann),
        ("success", None, None),
    ]


def test_an_owner_without_the_permission_is_refused_on_save(make_user):
    bob = make_user("bob")
    with pytest.raises(PermissionDenied, match=r"testapp\.change_note"):
        enqueue(guarded, user=bob)
    with pytest.raises(PermissionDenied):
        JobQueueEntry.objects.create(object_id="outbox.guarded", user=bob)
    assert not JobQueueEntry.objects.exists()


@pytest.mark.parametrize("action", ["set_status_to_ready", "restart", "run_now"])
def test_the_permission_is_checked_again_when_it_becomes_ready(ann, action):
    entry = JobQueueEntry.objects.create(object_id="outbox.guarded", user=ann)
    ann.user_permissions.clear()
    with pytest.raises(PermissionDenied):
        getattr(entry, action)()
    assert JobQueueEntry.objects.get().status == "on_hold"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda user: user.user_permissions.clear(), "lacks the permission testapp.change_note"),
        (lambda user: type(user).objects.update(is_active=False), "is inactive"),
        (lambda user: user.delete(), "no longer exists"),
    ],
)
def test_a_run_is_refused_once_the_owner_has_lost_the_right(ann, change, reason):
    entry = enqueue(guarded, user=ann, recurring=True, minutes_between_runs=1)
    assert run_due()[0].status == "success"
    change(ann)
    (log,) = run_due(61)
    assert (log.cause, log.result) == ("refused", None)
    assert reason in log.error_message
    assert entry.notifications.get().kind == "final_failure"


def test_a_deleted_owner_never_turns_into_the_system(ann, make_user):
    root, entry = make_user("root", is_superuser=True), enqueue(whoami, user=ann)
    stale = JobQueueEntry.objects.get()
    ann.delete()
    assert run_due()[0].cause == "refused"
    entry.refresh_from_db()
    for instance in (stale, entry):
        instance.priority += 1
        instance.save(user=root)
        with pytest.raises(PermissionDenied, match="“ann” no longer exists"):
            instance.restart(root)

    entry.user = make_user("bob")
    entry.save(user=root)
    entry.restart(root)
    assert run_due()[0].result == "bob"


def test_run_now_runs_as_the_owner(ann, make_user):
    entry = JobQueueEntry.objects.create(object_id="outbox.guarded", user=ann)
    entry.run_now(make_user("bob", "operate_jobqueueentry"))
    assert run_due()[0].result == "ann"


def test_run_once_runs_with_the_actors_rights(transactional_db, ann, make_user):
    entry = JobQueueEntry.objects.create(object_id="outbox.guarded", user=ann)
    with pytest.raises(PermissionDenied, match="change_note"):
        entry.run_once(make_user("bob", "operate_jobqueueentry"))
    assert not entry.log_entries.exists()
    assert entry.run_once(make_user("cy", "operate_jobqueueentry", "change_note")).result == "cy"
    assert JobQueueEntry.objects.get().user == ann
