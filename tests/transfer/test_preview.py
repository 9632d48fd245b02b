"""What a preview shows, and that an import stores exactly that."""

from datetime import timedelta

import pytest

from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.transfer.helpers import exported, load, make_entry, own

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
