"""Nobody gains rights by editing or operating someone else's entry."""

import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied

from django_jobqueue.models import JobQueueEntry
from tests.support.testapp.models import Note

ACTIONS = ["set_status_to_ready", "set_on_hold", "restart", "run_now", "run_once", "stop", "wake"]
WHAT_RUNS = [
    {"object_id": "noop"},
    {"object_type": "command", "object_id": "check"},
    {"parameter_string": "all"},
    {"parameters": {"company": 2}},
    {"email_to": "bob@example.com"},
]


@pytest.fixture
def root(make_user):
    return make_user("root", is_superuser=True)


@pytest.fixture
def bob(make_user):
    return make_user("bob", "add_jobqueueentry", "change_jobqueueentry", "view_jobqueueentry")


@pytest.fixture
def entry(root):
    return JobQueueEntry.objects.create(object_id="outbox.whoami", user=root)


def edit(entry, actor, **values):
    entry = JobQueueEntry.objects.get(pk=entry.pk)
    for name, value in values.items():
        setattr(entry, name, value)
    entry.save(user=actor)
    return JobQueueEntry.objects.get(pk=entry.pk)


def create(actor, **fields):
    entry = JobQueueEntry(object_id="outbox.whoami", **fields)
    entry.save(user=actor)
    return JobQueueEntry.objects.get(pk=entry.pk)


def test_the_creator_owns_an_entry(bob, root):
    assert (create(bob).user, create(root).user) == (bob, root)


def test_only_a_superuser_names_another_owner_or_the_system(bob, root, make_user):
    own = create(bob)
    for owner in (make_user("ann"), None):
        with pytest.raises(PermissionDenied):
            create(bob, user=owner)
        with pytest.raises(PermissionDenied):
            edit(own, bob, user=owner)
        assert create(root, user=owner).user == owner
        given = edit(create(bob), root, user=owner)
        assert (given.user, given.owner_is_gone) == (owner, False)


@pytest.mark.parametrize("values", WHAT_RUNS, ids=lambda values: next(iter(values)))
def test_whoever_changes_what_runs_becomes_the_owner(entry, bob, root, values):
    assert edit(entry, bob, **values).user == bob
    assert edit(create(root, user=None), bob, **values).user == bob
    assert edit(create(bob), root, **values).user == bob


def test_so_does_whoever_changes_the_record(entry, bob):
    assert edit(entry, bob, record=Note.objects.create(text="x")).user == bob


def test_so_does_whoever_saves_only_some_fields(entry, bob):
    entry.parameters["company"] = 2
    entry.save(user=bob, update_fields=["parameters"])
    assert JobQueueEntry.objects.get().user == bob


def test_other_edits_keep_the_owner(entry, bob, root):
    assert edit(entry, bob, description="Mine", priority=9, max_attempts=3).user == root


def test_an_editor_needs_the_objects_permissions_to_change_what_it_does(root, bob):
    entry = JobQueueEntry.objects.create(object_id="outbox.guarded", user=root)
    with pytest.raises(PermissionDenied, match="change_note"):
        edit(entry, bob, parameter_string="all")
    assert JobQueueEntry.objects.values_list("user", "parameter_string").get() == (root.pk, "")


def test_an_editor_cannot_make_a_deleted_owner_the_system(bob, make_user):
    entry = JobQueueEntry.objects.create(object_id="outbox.whoami", user=make_user("ann"))
    entry.user.delete()
    with pytest.raises(PermissionDenied):
        edit(entry, bob, owner_name="")
    assert JobQueueEntry.objects.get().owner_is_gone


@pytest.mark.parametrize("action", ACTIONS)
def test_actions_need_the_operate_permission(transactional_db, entry, bob, action):
    for actor in (bob, AnonymousUser()):
        with pytest.raises(PermissionDenied, match="operate_jobqueueentry"):
            getattr(entry, action)(actor)
    assert (JobQueueEntry.objects.get().status, entry.events.count()) == ("on_hold", 0)


def test_operating_is_not_editing(entry, make_user):
    operator = make_user("olga", "operate_jobqueueentry")
    with pytest.raises(PermissionDenied):
        edit(entry, operator, priority=1)
    with pytest.raises(PermissionDenied):
        create(operator)


def test_events_say_who_did_what_and_outlive_the_user(bob, make_user):
    entry, operator = create(bob), make_user("olga", "operate_jobqueueentry")
    edit(entry, bob, priority=1)
    entry.set_status_to_ready(operator)
    operator.delete()
    assert list(entry.events.values_list("action", "user_name", "detail")) == [
        ("create", "bob", ""),
        ("edit", "bob", "priority"),
        ("set_status_to_ready", "olga", ""),
    ]
