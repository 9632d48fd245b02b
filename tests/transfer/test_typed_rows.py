"""Rows that a person types into an export, copies there, or points at another object."""

import io

import openpyxl
import pytest

from django_jobqueue import codeunit, registry
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.transfer.helpers import exported, load, make_entry, notes, only_entry, own, problems

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def objects(db, monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))
    codeunit("posting", defaults={"category": "POSTING", "max_attempts": 3})(lambda job: None)
    codeunit("mailing", defaults={"category": "MAIL", "rerun_delay": 60})(lambda job: None)
    for code in ("POSTING", "MAIL"):
        JobQueueCategory(code=code, max_concurrency=1).save()


def edited_workbook(row, *, copy_of=None, **cells):
    book = openpyxl.load_workbook(io.BytesIO(exported("xlsx")))
    sheet = book["entries"]
    for heading in sheet[1]:
        cell = sheet.cell(row, heading.column)
        cell.value = cells.get(heading.value, sheet.cell(copy_of or row, heading.column).value)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def posting():
    entry = JobQueueEntry.objects.get(object_id="posting")
    return entry.category_id, entry.max_attempts, entry.rerun_delay


@pytest.mark.parametrize("more", [{}, {"id": "00000000-0000-4000-8000-00000000000a"}])
def test_empty_cells_take_the_objects_defaults_every_time(more):
    file = edited_workbook(2, object_id="posting", **more)
    assert problems(load(file)) == []
    assert posting() == ("POSTING", 3, 0)
    assert load(file).counts["updated"] == 0


def test_an_exported_entry_that_has_no_category_gets_none():
    make_entry(object_id="posting", category=None)
    file = exported("csv")
    JobQueueEntry.objects.all().delete()
    assert only_entry(file).category is None


def test_another_object_in_an_exported_row_brings_its_own_defaults():
    make_entry(object_id="mailing", priority=5)
    batch = load(edited_workbook(2, object_id="posting", max_attempts=9))
    assert posting() == ("POSTING", 9, 0)
    assert JobQueueEntry.objects.get().priority == 5
    assert ("MAIL", "POSTING") in [(change.old, change.new) for change in batch.rows[0].changes]


def test_a_copied_row_says_what_it_kept_of_another_object():
    make_entry(object_id="mailing")
    listed = notes(load(edited_workbook(3, copy_of=2, id=None, object_id="posting"), dry_run=True))
    assert "Job Queue Category Code is MAIL, not POSTING" in listed


def test_a_business_central_entry_without_a_category_gets_its_objects():
    load("Object Type to Run,Object ID to Run,Job Queue Category Code\nCodeunit,posting,")
    assert posting()[0] == "POSTING"


@pytest.mark.parametrize(
    "cell", [{"minutes_between_runs": 30}, {"next_run_date_formula": "CM"}, {"cron": "@daily"}]
)
def test_a_schedule_without_recurring_is_refused(cell):
    make_entry()
    for file in (edited_workbook(3, object_id="noop", **cell), edited_workbook(2, **cell), own(cell)):
        (problem,) = problems(load(file))
        assert f"{next(iter(cell))}: The entry would run only once. Set “recurring” to Yes" in problem


def test_an_export_of_such_an_entry_still_comes_back():
    make_entry()
    JobQueueEntry.objects.update(minutes_between_runs=30)
    file = exported("csv")
    JobQueueEntry.objects.all().delete()
    for _ in range(2):
        batch = load(file)
        assert batch.stored
        assert "not recurring, so its No. of Minutes between Runs has no effect" in notes(batch)


def test_a_typed_row_needs_its_required_options():
    assert (
        "until: This field is required" in problems(load("object_type,object_id\nreport,outbox.balances"))[0]
    )
