"""Typed arguments, a renamed object and `claim_ahead`, through an export and an import."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from django_jobqueue.testing import run_due
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import Paper, everything, received, send_note
from tests.transfer.helpers import empty_the_database, exported, load, only_entry

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("format", ["json", "csv", "xlsx"])
def test_arguments_and_claim_ahead_come_back(format):
    JobQueueCategory.objects.create(code="FAST", claim_ahead=8)
    note = Note.objects.create(text="first")
    given = {"text": " a ", "flag": False, "amount": Decimal("12.50"), "day": date(2027, 1, 4), "lines": []}
    given |= {"pause": timedelta(days=1), "paper": Paper.A5, "note": note}
    everything.using(category="FAST").enqueue(**given)
    file = exported(format)
    empty_the_database()
    entry = only_entry(file, ready=True)
    assert (entry.record, entry.category.claim_ahead) == (note, 8)
    assert [run.status for run in run_due()] == ["success"]
    got = received.pop()
    assert {name: got[name] for name in given} == given


def test_a_file_from_before_a_rename_makes_entries_with_the_new_id():
    send_note.enqueue(Note.objects.create())
    JobQueueEntry.objects.update(object_id="arguments.mail_note")
    file = exported()
    empty_the_database()
    assert only_entry(file).object_id == "arguments.send_note"
    assert load(file).counts["updated"] == 0
