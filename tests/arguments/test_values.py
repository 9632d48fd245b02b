"""Arguments come back as they were given, and the first model instance is the entry's record."""

import enum
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, NewType
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from django import forms
from django.core.exceptions import ValidationError

from django_jobqueue import codeunit, declarations, enqueue, enqueue_many, report, schedule
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.testing import assert_enqueued, run_due
from tests.support.driver import edit, fresh
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import Channel, Paper, everything, received, send_note
from tests.support.testapp.objects.console import statement


def test_values_come_back_equal_and_of_their_type(note, other):
    full = {
        "text": " a\r\nb ",
        "flag": True,
        "count": 2**70,
        "ratio": 1e20,
        "amount": Decimal("12.50"),
        "day": date(2027, 1, 4),
        "moment": datetime(2027, 1, 4, 9, 30, 0, 123456, ZoneInfo("Asia/Kolkata")),
        "hour": time(7, 0, 0, 1),
        "pause": timedelta(days=-1, microseconds=1),
        "token": uuid4(),
        "channel": Channel.PORTAL,
        "paper": Paper.A5,
        "copies": 2,
        "urgent": True,
        "note": note,
        "notes": [other, note, other],
        "lines": ["", " a "],
        "days": [date(2027, 1, 4)],
        "channels": [Channel.MAIL],
        "extra": {"a": [1, None, {"b": ""}]},
    }
    empty = {
        "text": "",
        "flag": False,
        "count": 0,
        "ratio": 0.0,
        "amount": Decimal(0),
        "copies": 0,
        "pause": timedelta(),
        "urgent": False,
        "notes": [],
        "lines": [],
        "extra": {},
        "note": None,
        "moment": datetime(2027, 1, 4),
    }
    for given in (full, empty):
        everything.enqueue(**given)
        assert [run.error_message for run in run_due()] == [""]
        got = received.pop()
        assert {name: (got[name], type(got[name])) for name in given} == {
            name: (value, type(value)) for name, value in given.items()
        }
    assert (got["channel"], got["day"]) == (Channel.MAIL, None)


def test_a_wrong_value_names_its_argument_and_stores_nothing(note, make_user):
    wrong = {
        "text": [5, None, b"a", "\x00"],
        "flag": [1, "true"],
        "count": ["5", True, 1.5, float("inf")],
        "ratio": [float("nan"), "1", 10**400],
        "amount": ["much", Decimal("NaN"), [1]],
        "day": [datetime.now(UTC), "04.01.2027", 5],
        "moment": [date(2027, 1, 4)],
        "pause": [30, "30", "9" * 20 + " 00:00:00"],
        "token": [5, "x"],
        "channel": ["fax", Paper.A4],
        "copies": [3, True, "1"],
        "note": [Note(text="unsaved"), make_user("ann"), note.pk + 99, 2**70, "x", True, [note]],
        "notes": [note, [note, None], [note.pk + 99]],
        "lines": ["abc", [1]],
        "extra": [[], {1: 2}, {"a": (1,)}, {"a": Decimal(1)}],
    }
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(ValidationError) as refusal:
                everything.enqueue(**{"text": "", "flag": False, name: value})
            (message,) = refusal.value.message_dict["parameters"]
            assert message.startswith(f"{name}: ") or value == "\x00"
    assert not JobQueueEntry.objects.exists()


def test_other_spellings_of_a_type(db):
    class Access(enum.Flag):
        READ = 1
        WRITE = 2

    Code = NewType("Code", int)

    @codeunit
    def job(job, code: Code, skipped=7, /, *, access: Annotated[Access, "x"], rates: dict[str, float]):
        return [code, skipped, access == Access.READ | Access.WRITE, rates]

    entry = job.enqueue(5, access=Access.READ | Access.WRITE, rates={"USD": 1.5})
    with pytest.raises(ValidationError, match="rates: Expected float"):
        job.enqueue(5, access=Access.READ, rates={"USD": "1.5"})
    run_due()
    assert entry.get_result() == [5, 7, True, {"USD": 1.5}]


def test_a_report_takes_arguments(db):
    @report(defaults={"report_output_type": "none"})
    def listing(job, rows: int):
        return ["n"], [[n] for n in range(rows)]

    entry = listing.enqueue(4)
    run_due()
    assert entry.get_result() == {"rows": 4}


def test_an_instance_is_read_afresh_and_a_run_without_it_is_refused(note, other):
    changed, gone = send_note.enqueue(note), everything.enqueue("", False, notes=[other])
    Note.objects.filter(pk=note.pk).update(text="changed")
    other.delete()
    run_due()
    assert changed.get_result()["text"] == "changed"
    assert gone.last_run.cause == "refused"
    assert "notes: The record testapp.note" in gone.last_run.error_message


def test_the_record_follows_the_first_instance_unless_it_was_given(note, other):
    follows = everything.enqueue("", False, note=note)
    assert follows.record == note
    assert edit(follows, parameters=follows.parameters | {"note": other}).record == other
    assert edit(follows, parameters=follows.parameters | {"note": None}).record is None
    assert edit(follows, parameters=follows.parameters).record == note
    edit(follows, record=other)
    assert edit(follows, parameters=follows.parameters | {"text": "x"}).record == other
    for record in (other, None):
        given = send_note.using(record=record).enqueue(note)
        assert edit(given, parameters={"note": note, "cc": []}).record == record


def test_each_of_many_entries_has_its_own_record(note, other):
    entries = enqueue_many(send_note, ({"parameters": {"note": each}} for each in (note, other)))
    assert [fresh(entry).record for entry in entries] == [note, other]


def test_a_refused_save_leaves_no_record_behind(note, other):
    entry = JobQueueEntry(object_id="arguments.send_note", parameters={"note": note.pk}, recurring=True)
    with pytest.raises(ValidationError):
        entry.save()
    entry.recurring, entry.parameters = False, {"note": other.pk}
    entry.save()
    assert fresh(entry).record == other


def test_a_declaration_takes_arguments(note, monkeypatch, jobqueue):
    monkeypatch.setattr("django_jobqueue.declarations.reading.declared", declared := [])
    monkeypatch.setattr(declarations, "declared", declared)
    schedule("mine", everything, parameters={"text": "", "flag": True, "note": note.pk, "paper": Paper.A4})
    assert jobqueue("sync").code == jobqueue("sync", "--check").code == 0
    entry = assert_enqueued(everything, key="mine", record=note)
    assert (entry.parameters["paper"], declarations.differences(entry)) == ("A4", {})
    schedule("late", send_note, delay=5)
    assert "Give earliest_start" in jobqueue("sync").text


def test_other_keys_are_kept_and_only_a_new_near_miss_is_refused(note):
    entry = enqueue(send_note, parameters={"note": note, "source": date(2027, 1, 4), "notes": 1})
    assert entry.parameters == {"note": note.pk, "source": "2027-01-04", "notes": 1}
    with pytest.raises(ValidationError, match=r"no parameter “CC”\. Did you mean “cc”"):
        edit(entry, parameters=entry.parameters | {"CC": []})
    with pytest.raises(ValidationError, match=r"no parameter “coppies”\. Did you mean “copies”"):
        enqueue(statement, parameters={"customer": "C1", "coppies": 2})
    with pytest.raises(ValidationError, match="note: This argument is required"):
        enqueue(send_note)
    JobQueueEntry.objects.update(parameters={"note": note.pk, "ccc": 1})
    edit(entry, parameter_string="still editable")
    assert [run.status for run in run_due()] == ["success"]


def test_the_inputs_of_a_split_field_are_no_near_miss(db):
    class Options(forms.Form):
        start = forms.SplitDateTimeField()

    job = codeunit(form=Options)(lambda job: job.parameters["start"])
    enqueue(job, parameters={"start_0": "2027-01-04", "start_1": "09:00"})
    assert [run.result for run in run_due()] == ["2027-01-04T09:00:00+00:00"]
