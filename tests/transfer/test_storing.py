from datetime import UTC, datetime

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from tests.transfer.helpers import exported, load, make_entry, notes, only_entry, own, problems

pytestmark = pytest.mark.django_db
A, B, C = (f"00000000-0000-4000-8000-00000000000{letter}" for letter in "abc")
EDIT = ("add_jobqueueentry", "change_jobqueueentry")


def test_one_bad_row_stores_nothing_unless_it_is_skipped():
    file = own({}, {"priority": 500}, categories=[{"code": "X"}])
    batch = load(file)
    assert problems(batch) == ["entries[1]: priority: Ensure this value is less than or equal to 100."]
    assert not (batch.stored or JobQueueEntry.objects.exists() or JobQueueCategory.objects.exists())
    assert load(file, skip_invalid=True).stored
    assert (JobQueueEntry.objects.count(), JobQueueCategory.objects.count()) == (1, 1)


def test_a_dry_run_tells_the_same_and_stores_nothing():
    dry = load(own({"active": True}), dry_run=True, ready=True)
    assert not JobQueueEntry.objects.exists()
    assert dry.counts == load(own({"active": True}), ready=True).counts
    assert dry.counts["started"] == 1


def test_entries_arrive_on_hold_and_ready_starts_only_the_active():
    file = own({"id": A, "active": True}, {"id": B})
    load(file)
    assert set(JobQueueEntry.objects.values_list("status", flat=True)) == {"on_hold"}
    load(file, ready=True)
    assert [JobQueueEntry.objects.get(pk=pk).status for pk in (A, B)] == ["ready", "on_hold"]


@pytest.mark.parametrize("status", ["finished", "error"])
def test_importing_again_never_runs_a_job_again(status):
    load(own({"active": True}), ready=True)
    JobQueueEntry.objects.update(status=status)
    assert only_entry(own({"active": True}), ready=True).status == status


@pytest.mark.parametrize("status", ["ready", "on_hold_inactive"])
def test_a_row_that_is_not_active_holds_its_entry(status):
    make_entry(key="nightly").set_status_to_ready()
    JobQueueEntry.objects.update(status=status)
    for silent in (own({"key": "nightly"}), "key,object_id,active\nnightly,noop,"):
        assert only_entry(silent).status == status
    (row,) = load(own({"key": "nightly", "active": False}), ready=True).rows
    assert (row.outcome, row.changed, JobQueueEntry.objects.get().status) == (
        "updated",
        ["active"],
        "on_hold",
    )
    assert load(own({"key": "nightly", "active": False})).counts["unchanged"] == 1


def test_a_running_entry_is_held_after_its_run_and_a_failed_one_keeps_its_status():
    load(own({"active": True}), ready=True)
    JobQueueEntry.objects.update(status="error")
    assert only_entry(own({"active": False})).status == "error"
    JobQueueEntry.objects.update(status="in_process")
    assert only_entry(own({"active": False})).hold_requested


def test_an_update_writes_only_what_the_file_has():
    entry = make_entry(priority=5, parameters={"a": 1}, recurring=True, cron="@daily")
    entry.set_status_to_ready()
    batch = load(own({"id": str(entry.pk), "parameters": {"a": True}, "cron": "@yearly"}))
    assert batch.rows[0].changed == ["parameters", "cron"]
    entry.refresh_from_db()
    assert (entry.priority, entry.status, entry.earliest_start.strftime("%m-%d")) == (5, "ready", "01-01")
    assert entry.parameters["a"] is True


def test_an_earliest_start_that_equals_the_planned_one_is_still_stored():
    entry = make_entry(recurring=True, cron="@yearly")
    entry.set_status_to_ready()
    file = own({"id": str(entry.pk), "earliest_start": entry.earliest_start.isoformat()})
    assert only_entry(file).not_before == entry.earliest_start
    assert only_entry(own({"id": str(entry.pk), "earliest_start": None})).not_before is None


def test_rows_without_ids_update_and_twins_stay_two():
    load(own({}, {}))
    assert load(own({"priority": 1}, {})).counts["updated"] == 1
    assert sorted(JobQueueEntry.objects.values_list("priority", flat=True)) == [0, 1]


def test_an_id_may_come_once():
    assert problems(load(f"ID,Key,object_id\n{A},nightly,noop\n{A},nightly,noop")) == [
        f"Row 3: ID: “{A}” is also in Row 2. To make the copy a new entry, clear these of its cells: ID, Key."
    ]
    assert problems(load(f"ID,Key,object_id\n{A},nightly,noop\n,nightly,noop"))[0].endswith("cells: Key.")


def test_an_objects_defaults_fill_what_the_file_lacks():
    assert only_entry(own({"object_id": "transfer.patient"})).max_attempts == 7


def test_an_unregistered_object_is_flagged_and_cannot_start():
    batch = load(own({"object_id": "later", "active": True}), ready=True)
    entry = JobQueueEntry.objects.get()
    assert "No codeunit “later” is registered" in notes(batch)
    assert entry.status == "on_hold"
    with pytest.raises(ValidationError):
        entry.set_status_to_ready()


def test_a_ready_entry_cannot_be_pointed_at_an_unregistered_object():
    load(own({"id": A, "active": True}), ready=True)
    assert "is registered" in problems(load(own({"id": A, "object_id": "later"})))[0]


@pytest.mark.parametrize(
    ("fields", "warns"),
    [
        ({"minutes_between_runs": 1440, "earliest_start": "2020-01-01 02:00"}, True),
        ({"minutes_between_runs": 1440, "earliest_start": "2090-01-01 02:00"}, False),
        ({"minutes_between_runs": 1440, "starting_time": "02:00"}, False),
        ({"minutes_between_runs": 10080, "starting_time": "02:00"}, True),
        ({"minutes_between_runs": 30}, False),
    ],
)
def test_a_schedule_that_would_move_to_the_day_of_the_import_says_so(fields, warns):
    assert ("its first run here" in notes(load(own({"recurring": True, **fields})))) == warns


def test_an_expired_entry_stays_on_hold_and_says_why():
    batch = load(own({"active": True, "expiration": "2020-01-01T00:00Z"}), ready=True)
    assert batch.stored
    assert "It stays On Hold: The entry is past its expiration" in notes(batch)


@pytest.mark.parametrize("name", ["nobody", "left", "ANN"])
def test_an_unknown_owner_is_never_the_system(name, make_user):
    make_user("left", is_active=False), make_user("ann")
    entry = only_entry(own({"user": name, "active": True}), ready=True)
    assert (entry.user, entry.owner_name, entry.status) == (None, name, "on_hold")
    with pytest.raises(PermissionDenied):
        entry.set_status_to_ready()


def test_the_owner_is_found_once_there_and_is_not_lost_again(make_user):
    load(own({"user": "ann"}))
    ann = make_user("ann")
    assert only_entry(own({"user": "ann"})).user == ann
    assert only_entry(own({"user": "nobody"})).user == ann
    entry = only_entry(own({"user": ""}))
    assert (entry.user, entry.owner_name) == (None, "")


def test_prerequisites_may_come_in_any_order_and_be_turned_around():
    assert problems(load(own({"id": A, "run_after": [B]}, {"id": B}))) == []
    assert problems(load(own({"id": B, "run_after": [A]}, {"id": A, "run_after": []}))) == []
    assert [str(entry.pk) for entry in JobQueueEntry.objects.get(pk=B).run_after.all()] == [A]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (own({"id": A, "run_after": [B]}, {"id": B, "run_after": [A]}), "in a circle"),
        (own({"id": A, "run_after": [A]}), "in a circle"),
        (own({"run_after": [C]}), "No entry has the ID"),
        (own({"run_after": [B]}, {"id": B, "priority": 999}), f"The row of “{B}” is invalid"),
        (
            own({"category": "X"}, categories=[{"code": "X", "max_concurrency": 0}]),
            "The row of “X” is invalid",
        ),
        (own({"calendar": "X"}), "does not exist"),
        (own({"description": "a\0"}), "NUL"),
        (own({"user": "a\0"}), "NUL"),
        (own({"parameters": {"a": float("nan")}}), "NaN"),
        (own({"record_type": "auth.user", "record_id": "1234567"}), "does not exist"),
    ],
)
def test_a_row_is_not_taken_without_what_it_needs(file, cause):
    assert cause in problems(load(file, skip_invalid=True))[0]
    assert not JobQueueEntry.objects.exists()


def test_a_unique_key_is_held_only_from_ready_on():
    load(own({"id": A, "unique_key": "k"}, {"id": B, "unique_key": "k"}))
    assert JobQueueEntry.objects.filter(unique_key="k").count() == 2
    fresh = enqueue(("codeunit", "noop"), unique_key="k")
    assert str(fresh.pk) not in (A, B)
    fresh.delete()
    JobQueueEntry.objects.get(pk=A).set_status_to_ready()
    assert str(enqueue(("codeunit", "noop"), unique_key="k").pk) == A


def test_a_declared_entry_is_found_by_its_key():
    entry = make_entry(key="nightly")
    assert problems(load(own({"id": A, "key": "nightly", "priority": 3}, {"id": B, "run_after": [A]}))) == []
    assert JobQueueEntry.objects.get(pk=B).run_after.get(priority=3) == entry


def test_an_import_never_releases_a_category():
    JobQueueCategory(code="X", on_hold=True).save()
    load(own(categories=[{"code": "X", "on_hold": False, "max_concurrency": 3}]))
    assert JobQueueCategory.objects.filter(on_hold=True, max_concurrency=3).exists()


def test_an_update_cannot_put_the_expiration_before_the_start():
    entry = make_entry(earliest_start=datetime(2090, 1, 1, tzinfo=UTC))
    assert "expiration" in problems(load(own({"id": str(entry.pk), "expiration": "2089-01-01"})))[0]


class TestRights:
    @pytest.mark.parametrize(("granted", "ready"), [(EDIT[:1], False), (EDIT[1:], False), (EDIT, True)])
    def test_add_change_and_operate_are_needed(self, granted, ready, make_user):
        with pytest.raises(PermissionDenied):
            load(own({}), user=make_user("ann", *granted), ready=ready)

    @pytest.mark.parametrize("named", ["", "root", "nobody"])
    def test_the_importer_becomes_the_owner(self, named, make_user):
        ann, _root = make_user("ann", *EDIT), make_user("root", is_superuser=True)
        entry = only_entry(own({"user": named, "key": "nightly"}), user=ann)
        assert (entry.user, entry.key) == (ann, None)

    def test_changing_what_runs_takes_the_entry_over_and_an_unchanged_file_does_not(self, make_user):
        ann, entry = make_user("ann", *EDIT), make_entry()
        assert only_entry(exported(), user=ann).user is None
        assert (
            only_entry(own({"id": str(entry.pk), "user": "", "parameter_string": "x"}), user=ann).user == ann
        )

    def test_a_hold_needs_the_permission_to_operate(self, make_user):
        load(own({"active": True}), ready=True)
        assert "It stays active" in notes(load(own({"active": False}), user=make_user("ann", *EDIT)))
        assert JobQueueEntry.objects.get().status == "ready"

    def test_the_objects_permissions_are_the_importers(self, make_user):
        file = own({"object_id": "transfer.guarded", "user": ""})
        assert "auth.change_user" in problems(load(file, user=make_user("ann", *EDIT)))[0]

    def test_a_superuser_keeps_the_files_owners(self, make_user):
        root, ann = make_user("root", is_superuser=True), make_user("ann")
        load(own({"id": A, "user": "ann"}, {"id": B, "user": ""}, {"id": C}), user=root)
        assert [JobQueueEntry.objects.get(pk=pk).user for pk in (A, B, C)] == [ann, None, root]

    @pytest.mark.parametrize(
        ("section", "model"), [("categories", JobQueueCategory), ("calendars", JobQueueCalendar)]
    )
    def test_categories_and_calendars_have_their_own(self, section, model, make_user):
        ann, name = make_user("ann", *EDIT), model._meta.model_name
        file = own(**{section: [{"code": "X", "description": "new"}]})
        assert f"add_{name}" in problems(load(file, user=ann))[0]
        model(code="X").save()
        assert f"change_{name}" in problems(load(file, user=ann))[0]
        assert b'"code"' not in exported(user=ann)
        assert load(file, user=make_user("bob", *EDIT, f"change_{name}")).stored
        assert load(file, user=ann).stored


def test_new_prerequisites_change_the_etag():
    load(own({"id": A}, {"id": B}))
    before = JobQueueEntry.objects.get(pk=A).revision
    assert problems(load(own({"id": A, "run_after": [B]}))) == []
    assert JobQueueEntry.objects.get(pk=A).revision == before + 1
