"""`save()`: stale instances, conflicts and ownership."""

from datetime import time

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from django_jobqueue import EditConflict, InvalidTransition
from django_jobqueue.models import JobQueueEntry
from tests.support.driver import START, at, edit, fresh, state
from tests.support.testapp.models import Note

DAILY = {"recurring": True, "starting_time": time(9)}


class TestStaleInstances:
    def test_never_bring_a_finished_job_back(self, queue):
        stale = queue.add()
        queue.run()
        stale.description = "Renamed"
        stale.save()
        assert (state(stale), fresh(stale).description, queue.claim()) == (("finished", 0), "Renamed", None)

    def test_never_roll_back_the_next_start_or_another_edit(self, queue):
        stale = queue.add(**DAILY)
        queue.run()
        edit(stale, priority=7)
        stale.max_attempts = 3
        stale.save()
        assert (stale.earliest_start, stale.priority, stale.max_attempts) == (at("01-05 09:00"), 7, 3)

    def test_never_bring_a_deleted_entry_back(self, queue):
        stale = queue.add()
        fresh(stale).delete()
        with pytest.raises(InvalidTransition, match="deleted"):
            stale.save()

    def test_may_be_partly_loaded(self, queue):
        entry = queue.add(priority=3)
        partial = JobQueueEntry.objects.only("description").get()
        partial.description = "Renamed"
        partial.clean()
        partial.save()
        assert (fresh(entry).description, fresh(entry).priority) == ("Renamed", 3)


@pytest.mark.parametrize("change", [{"status": "finished"}, {"attempts": 3}, {"error_message": "Oh."}])
def test_the_queues_fields_cannot_be_saved(queue, change):
    with pytest.raises(InvalidTransition, match=r"set_status_to_ready.*entry_change"):
        edit(queue.add(), **change)
    with pytest.raises(InvalidTransition):
        JobQueueEntry.objects.create(object_id="noop", **change)
    assert state(JobQueueEntry.objects.get()) == ("ready", 0)


def test_update_fields_keeps_the_rest_for_later(queue, saves):
    entry = queue.add()
    entry.priority, entry.description = 5, "Later"
    entry.save(update_fields=[])
    assert len(saves) == 1
    entry.save(update_fields=["priority"])
    assert (fresh(entry).priority, fresh(entry).description) == (5, "Do as the test says")
    entry.save()
    assert fresh(entry).description == "Later"


def test_update_or_create(queue):
    for priority in (1, 2):
        JobQueueEntry.objects.update_or_create(object_id="noop", defaults={"priority": priority})
    assert JobQueueEntry.objects.get().priority == 2


def test_a_refused_new_entry_can_be_mended_and_saved(queue):
    queue.add(unique_key="taken")
    entry = JobQueueEntry(object_id="noop", earliest_start=START, recurring=True, unique_key="taken")
    for field, value in [("recurring", False), ("unique_key", "")]:
        with pytest.raises(ValidationError) as refusal:
            entry.save()
        assert list(refusal.value.message_dict) == [field]
        setattr(entry, field, value)
    entry.save()
    assert (fresh(entry).not_before, fresh(entry).held_key) == (START, None)


@pytest.mark.parametrize("stored", [True, False])
def test_a_save_that_a_receiver_undid_can_be_repeated(queue, listen, stored):
    entry, answers = queue.add() if stored else JobQueueEntry(object_id="noop"), [1, 0]
    listen(lambda instance: 1 / answers.pop())
    entry.priority = 9
    with pytest.raises(ZeroDivisionError):
        entry.save()
    entry.save()
    assert fresh(entry).priority == 9


def test_clean_changes_nothing(queue):
    entry = queue.add()
    entry.priority, entry.earliest_start = "7", at("02-01 00:00")
    entry.clean()
    assert (entry.priority, entry.not_before, fresh(entry).priority) == ("7", None, 0)
    entry.time_zone = "Mars/Olympus"
    with pytest.raises(ValidationError, match="Mars"):
        entry.full_clean()


def test_caption_and_description_follow_the_object(queue):
    assert edit(queue.add(), object_id=70101).description == "Always fails"
    named = edit(queue.add(description="Mine"), object_id=70101)
    assert (named.description, named.object_caption, named.object_number) == ("Mine", "Always fails", 70101)


class TestConflicts:
    def test_the_same_field(self, queue):
        entry = edit(queue.add(), priority=1)
        with pytest.raises(EditConflict, match="Priority") as conflict:
            edit(entry, priority=2, description="Lost", expect={"priority": 0})
        assert (conflict.value.fields, fresh(entry).description) == (("priority",), entry.description)

    def test_the_same_value_is_none(self, queue):
        entry = edit(queue.add(), priority=1, earliest_start=at("02-01 00:00"))
        stale = fresh(entry)
        edit(entry, priority=2, earliest_start=at("03-01 00:00"))
        stale.priority, stale.earliest_start = "2", at("03-01 00:00")
        stale.save(expect={"priority": 1, "not_before": at("02-01 00:00")})
        assert fresh(entry).priority == 2

    def test_only_edits_change_the_revision(self, queue):
        entry = queue.add(**DAILY)
        queue.run()
        entry.set_on_hold()
        entry.save()
        assert edit(entry, priority=1, expect={"revision": 1}).revision == 2
        with pytest.raises(EditConflict):
            edit(entry, description="Late", expect={"revision": 1})


class TestOwnership:
    @pytest.fixture
    def ed(self, make_user):
        return make_user("ed", "add_jobqueueentry", "change_jobqueueentry")

    def test_the_creator_owns_it_and_edits_are_recorded(self, queue, ed):
        entry = JobQueueEntry(object_id="noop")
        entry.save(user=ed)
        edit(entry, ed, priority=1, description="Mine")
        assert fresh(entry).user == ed
        assert list(entry.events.values_list("user", "action", "detail")) == [
            (ed.pk, "create", ""),
            (ed.pk, "edit", "description, priority"),
        ]

    def test_whoever_changes_what_runs_becomes_the_owner(self, queue, ed, admin_user):
        note = Note.objects.create(text="a")
        for change in (
            {"object_id": 70101},
            {"parameter_string": "x"},
            {"parameters": {"a": 1}},
            {"record": note},
        ):
            assert edit(queue.add(), ed, **change).user == ed
            assert edit(queue.add(), admin_user, **change).user is None

    def test_another_spelling_or_another_field_keeps_the_owner(self, queue, ed):
        entry = JobQueueEntry.objects.create(object_id=70101)
        assert edit(entry, ed, object_id=70101, priority=1).user is None

    def test_only_a_superuser_names_an_owner(self, queue, ed, admin_user):
        entry = queue.add(user=ed)
        for owner in (admin_user, None):
            entry.user = owner
            with pytest.raises(PermissionDenied, match="superuser"):
                entry.save(user=ed)
        entry.save(user=admin_user)
        assert (fresh(entry).user, fresh(entry).owner_is_gone) == (None, False)

    def test_permissions(self, queue, ed, make_user):
        nobody = make_user("nobody")
        with pytest.raises(PermissionDenied, match="add_jobqueueentry"):
            JobQueueEntry(object_id="noop").save(user=nobody)
        with pytest.raises(PermissionDenied, match="change_jobqueueentry"):
            edit(queue.add(), nobody, priority=1)
        with pytest.raises(PermissionDenied, match="change_note"):
            edit(queue.add(), ed, object_id="rules.guarded")
