"""What a preview shows, and that an import stores exactly that."""

import io
from datetime import timedelta

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from django_jobqueue import db
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from tests.transfer.helpers import exported, load, make_entry, notes, own, problems

pytestmark = pytest.mark.django_db


def shown(row):
    return [(change.caption, change.old, change.new) for change in row.changes]


def test_changes_have_old_and_new_values_in_words():
    first = make_entry(description="First")
    entry = make_entry(parameters={"token": "hunter2", "days": 1, "same": 0}, job_timeout=timedelta(hours=1))
    JobQueueCategory(code="X").save()
    row = {
        "id": str(entry.pk),
        "parameters": {"token": "hunter3", "days": True, "same": 0, "more": [1]},
        "job_timeout": "PT90M",
        "missed_runs": "all",
        "notify_on_success": True,
        "run_after": [str(first.pk)],
    }
    batch = load(own(row, categories=[{"code": "X", "max_concurrency": 2}]), dry_run=True)
    assert shown(batch.rows[0]) == [
        ("Parameters: days", "1", "true"),
        ("Parameters: more", "(empty)", "[1]"),
        ("Parameters: token", '"********"', '"********"'),
        ("Missed Runs", dict(entry._meta.get_field("missed_runs").choices)["once"], "Run each one"),
        ("Job Timeout", "1 h", "1 h 30 min"),
        ("Notify On Success", "No", "Yes"),
        ("Run After", "(empty)", "First"),
    ]
    assert [change[1:] for change in shown(batch.rows[1])] == [("(empty)", "2")]


def test_a_long_text_is_shown_where_it_differs():
    entry = make_entry(parameter_string="a" * 5000 + " old")
    (row,) = load(own({"id": str(entry.pk), "parameter_string": "a" * 5000 + " new"})).rows
    assert shown(row) == [("Parameter String", f"…{'a' * 39} old", f"…{'a' * 39} new")]


def test_changes_come_before_new_and_unchanged_rows():
    same, changed = make_entry(), make_entry()
    file = own({"id": str(same.pk)}, {}, {"id": str(changed.pk), "priority": 1}, {"priority": "high"})
    assert [row.outcome for row in load(file).changes_first] == ["invalid", "updated", "created", "unchanged"]


MEANWHILE = {
    "an edit": lambda: JobQueueEntry.objects.update(description="Theirs"),
    "an edit of a secret": lambda: JobQueueEntry.objects.update(parameters={"token": "hunter3"}),
    "a deletion": lambda: JobQueueEntry.objects.all().delete(),
    "a hold": lambda: JobQueueEntry.objects.get().set_on_hold(),
    "a category's limit": lambda: JobQueueCategory.objects.update(max_concurrency=1),
}


@pytest.mark.parametrize("name", MEANWHILE)
def test_nothing_is_stored_after_a_colleagues_change(name):
    JobQueueCategory(code="X").save()
    make_entry(parameters={"token": "hunter1"}).set_status_to_ready()
    file = exported()
    JobQueueEntry.objects.update(parameters={"token": "hunter2"})
    preview = load(file, ready=True, dry_run=True)
    MEANWHILE[name]()
    theirs = exported()
    second = load(file, ready=True, expect=preview.fingerprint)
    assert (second.is_outdated, second.stored, exported()) == (True, False, theirs)
    assert load(file, ready=True, expect=second.fingerprint).stored


def test_what_the_import_does_not_touch_needs_no_new_preview():
    entry = make_entry(recurring=True, minutes_between_runs=5)
    entry.set_status_to_ready()
    file = own({"id": str(entry.pk), "priority": 1, "active": False}, {"active": True})
    preview = load(file, ready=True, dry_run=True)
    JobQueueEntry.objects.update(description="Theirs", status="in_process")
    assert load(file, ready=True, expect=preview.fingerprint).stored
    assert JobQueueEntry.objects.filter(description="Theirs", priority=1).exists()


@pytest.mark.parametrize("edit", [{"cron": "* * * * *"}, {"parameter_string": "other"}])
def test_an_entry_is_started_only_as_it_was_previewed(edit):
    entry = make_entry(recurring=True, cron="0 3 1 1 *")
    file = own({"id": str(entry.pk), "active": True})
    preview = load(file, ready=True, dry_run=True)
    assert (preview.rows[0].outcome, shown(preview.rows[0])) == ("updated", [("Status", "On Hold", "Ready")])
    JobQueueEntry.objects.update(**edit)
    assert load(file, ready=True, expect=preview.fingerprint).is_outdated
    assert JobQueueEntry.objects.get().status == "on_hold"


@pytest.mark.parametrize("fields", [{}, {"recurring": True, "minutes_between_runs": 1440}])
def test_a_preview_of_a_start_outlasts_time(fields):
    file = own({"id": str(make_entry(**fields).pk), "active": True}, {"active": True, **fields})
    preview = load(file, ready=True, dry_run=True)
    with time_machine.travel(timezone.now() + timedelta(minutes=90)):
        assert load(file, ready=True, expect=preview.fingerprint).stored


def test_an_owner_who_exists_by_now_is_a_change(make_user):
    file = own({"user": "bob"})
    load(file)
    preview = load(file, dry_run=True)
    make_user("bob")
    batch = load(file, expect=preview.fingerprint)
    assert (batch.is_outdated, batch.rows[0].outcome) == (True, "updated")
    assert shown(batch.rows[0])[0][1:] == ("bob (no such user)", "bob")


def test_an_owner_who_was_deactivated_needs_a_new_preview(make_user):
    file, bob = own({"user": "bob"}), make_user("bob")
    preview = load(file, dry_run=True)
    bob.is_active = False
    bob.save()
    assert load(file, expect=preview.fingerprint).is_outdated


@pytest.mark.parametrize("format", ["json", "csv"])
def test_a_one_off_with_leftover_minutes_is_restored(format):
    make_entry(minutes_between_runs=5)
    file = exported(format)
    JobQueueEntry.objects.update(recurring=True, minutes_between_runs=10)
    batch = load(file)
    assert (problems(batch), exported(format)) == ([], file)
    assert "has no effect" in notes(batch)


def test_a_hold_just_before_the_lock_is_kept(monkeypatch):
    JobQueueCategory(code="X").save()
    locked_rows = db.locked_rows

    def after_a_hold(model, **options):
        JobQueueCategory.objects.update(on_hold=True)
        return locked_rows(model, **options)

    monkeypatch.setattr(db, "locked_rows", after_a_hold)
    batch = load(own(categories=[{"code": "X", "on_hold": False, "max_concurrency": 2}]))
    assert JobQueueCategory.objects.values_list("on_hold", "max_concurrency").get() == (True, 2)
    assert "stays On Hold" in notes(batch)


def test_a_calendars_change_counts_the_entries_that_may_move():
    JobQueueCalendar(code="C").save()
    make_entry(recurring=True, cron="0 3 * * *", calendar_id="C")
    make_entry()
    assert notes(load(own(calendars=[{"code": "C", "description": "New"}]))) == ""
    batch = load(own(calendars=[{"code": "C", "closed_days": ["2027-01-05"]}]), dry_run=True)
    assert notes(batch) == "1 entry uses this calendar. Its next start may move."


def test_the_command_names_a_guessed_encoding_when_it_stores(tmp_path):
    file, output = tmp_path / "jobs.csv", io.StringIO()
    file.write_bytes("object_id,description\nnoop,SyncÜbertragung prüfen".encode("cp1252"))
    call_command("jobqueue", "import", str(file), stdout=output)
    assert "read as Windows-1252" in output.getvalue() and JobQueueEntry.objects.exists()
