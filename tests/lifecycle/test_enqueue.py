from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, tracking
from tests.support.driver import START, at, fresh
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.rules import guarded, with_defaults


def nested(levels):
    value = {}
    for _ in range(levels - 1):
        value = {"a": value}
    return value


def test_a_ready_entry_that_the_system_owns(queue):
    entry = enqueue(("codeunit", 70101))
    assert JobQueueEntry.objects.values().get() == tracking.current(entry)
    assert (entry.status, entry.user, entry.object_id, entry.object_number) == ("ready", None, "70101", 70101)
    assert entry.description == entry.object_caption == "Always fails"
    assert entry.earliest_start == entry.scheduled_for == entry.last_ready_state == START
    assert (entry.max_attempts, entry.rerun_delay, entry.job_timeout) == (1, 0, timedelta(hours=12))
    assert enqueue(noop).object_number == 0


def test_a_rollback_leaves_nothing(queue):
    with transaction.atomic():
        enqueue(noop)
        enqueue_many(noop, [{}, {"unique_key": "k"}])
        transaction.set_rollback(True)
    assert not JobQueueEntry.objects.exists()


def test_many_keep_their_order_and_each_is_announced(queue, saves):
    entries = enqueue_many(noop, ({"parameter_string": str(n)} for n in range(5)))
    assert saves == entries
    assert [entry.parameter_string for entry in queue.drain()] == list("01234")
    assert enqueue_many(noop, []) == []


def test_many_are_all_or_nothing(queue):
    with pytest.raises(ValidationError) as refusal:
        enqueue_many(noop, [{"priority": 1}, {"priority": 101}])
    assert "entry 1" in refusal.value.__notes__[0]
    assert not JobQueueEntry.objects.exists()


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        ("priority", "5", 5),
        ("rerun_delay", timedelta(minutes=2), 120),
        ("job_timeout", "00:30:00", timedelta(minutes=30)),
        ("unique_for", 0, timedelta()),
        ("starting_time", "22:00", time(22)),
        ("time_zone", ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        ("earliest_start", "2027-02-01T10:00+01:00", at("02-01 09:00")),
        ("parameters", None, {}),
        ("parameters", nested(50), nested(50)),
        ("parameter_string", "😀" * 10_000, "😀" * 10_000),
        ("email_to", ["a@example.com", "b@example.com"], "a@example.com, b@example.com"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values_are_converted(queue, field, given, stored):
    assert getattr(fresh(enqueue(noop, **{field: given})), field) == stored


NO_DAY = {field.name: False for field in JobQueueEntry._meta.fields if field.name.startswith("run_on_")}
BAD = [
    ("max_attempt", {"max_attempt": 3}, "Did you mean “max_attempts”"),
    ("status", {"status": "finished"}, "set by the queue"),
    ("attempts", {"attempts": 1}, "set by the queue"),
    ("priority", {"priority": 101}, "100"),
    ("priority", {"priority": Decimal("1.5")}, "whole number"),
    ("priority", {"priority": float("nan")}, "not a valid"),
    ("max_attempts", {"max_attempts": -1}, "0"),
    ("max_attempts", {"max_attempts": None}, "null"),
    ("rerun_delay", {"rerun_delay": 10**30}, "less than"),
    ("job_timeout", {"job_timeout": 60}, "not a number"),
    ("job_timeout", {"job_timeout": "60"}, "not a number"),
    ("job_timeout", {"job_timeout": timedelta()}, "greater than"),
    ("inactivity_timeout_minutes", {"inactivity_timeout_minutes": 4}, "5"),
    ("description", {"description": "x" * 251}, "250"),
    ("description", {"description": "a\0b"}, "NUL"),
    ("parameter_string", {"parameter_string": "x" * 10_001}, "10,000"),
    ("parameter_string", {"parameter_string": {"a": 1}}, "not a valid"),
    ("parameters", {"parameters": [1]}, "JSON object"),
    ("parameters", {"parameters": {"on": date(2027, 1, 1)}}, "date"),
    ("parameters", {"parameters": {"a": float("inf")}}, "infinity"),
    ("parameters", {"parameters": {"a": "\0"}}, "NUL"),
    ("parameters", {"parameters": {"a": "x" * 1_000_001}}, "1 MB"),
    ("parameters", {"parameters": nested(51)}, "50 levels"),
    ("parameters", {"parameters": nested(5000)}, "50 levels"),
    ("category", {"category": "NOPE"}, "NOPE"),
    ("calendar", {"calendar": "NOPE"}, "NOPE"),
    ("user", {"user_id": 10**30}, ""),
    ("record_id", {"record": Note()}, "saved"),
    ("record_id", {"record_type": "testapp.note", "record_id": "abc"}, "does not exist"),
    ("record_id", {"record_type": "os.system", "record_id": "1"}, "does not exist"),
    ("email_to", {"email_to": "nobody"}, "not an email address"),
    ("email_to", {"email_to": 5}, "not a valid"),
    ("earliest_start", {"earliest_start": timedelta(hours=1)}, "not a valid"),
    ("earliest_start", {"earliest_start": datetime.max}, "9000"),
    ("expiration", {"expiration": at("01-01 00:00")}, "already passed"),
    ("expiration", {"expiration": at("02-01 00:00"), "earliest_start": at("03-01 00:00")}, "before"),
    ("time_zone", {"time_zone": "Mars/Olympus"}, "Mars"),
    ("run_on_monday", NO_DAY, "at least one"),
    ("recurring", {"recurring": True}, "needs"),
    ("minutes_between_runs", {"minutes_between_runs": 5}, "recurring=True"),
    ("cron", {"cron": "@daily"}, "recurring=True"),
    ("next_run_date_formula", {"next_run_date_formula": "CM"}, "recurring=True"),
    ("cron", {"recurring": True, "cron": "often"}, ""),
    ("next_run_date_formula", {"recurring": True, "next_run_date_formula": "-1W"}, "later date"),
    ("missed_runs", {"missed_runs": "some"}, "not a valid choice"),
]


@pytest.mark.parametrize(("field", "fields", "message"), BAD, ids=[case[0] for case in BAD])
def test_bad_input_names_its_field_and_stores_nothing(queue, field, fields, message):
    with pytest.raises(ValidationError) as refusal:
        enqueue(noop, **fields)
    assert message in " ".join(refusal.value.message_dict[field])
    assert not JobQueueEntry.objects.exists()


@pytest.mark.parametrize(
    "obj", [print, "noop", None, ("codeunit", 1), ("report", "noop"), ("command", "flush")]
)
def test_only_registered_objects(queue, obj):
    with pytest.raises(ValidationError, match="object_id"):
        enqueue(obj)


def test_clean_survives_parameters_too_deep_to_copy(queue):
    with pytest.raises(ValidationError, match="50 levels"):
        JobQueueEntry(object_id="noop", parameters=nested(5000)).clean()


def test_the_owner_needs_the_objects_permissions(queue, make_user):
    for owner in (make_user("ann"), make_user("ina", "change_note", is_active=False)):
        with pytest.raises(PermissionDenied, match=owner.username):
            enqueue(guarded, user=owner)
    with pytest.raises(ValidationError):
        enqueue(guarded, user="ann")
    assert not JobQueueEntry.objects.exists()


def test_a_record_is_stored_in_one_spelling(queue):
    note = Note.objects.create(text="a")
    for entry in (enqueue(noop, record=note), enqueue(noop, record_type="testapp.Note", record_id=note.pk)):
        assert (entry.record_type, entry.record_id, fresh(entry).record) == (
            "testapp.note",
            str(note.pk),
            note,
        )


def test_a_category_by_code_or_instance(queue):
    category = JobQueueCategory.objects.create(code="POST")
    assert enqueue(noop, category="POST").category == enqueue(noop, category=category).category == category


@pytest.mark.parametrize(
    "make",
    [
        lambda **fields: enqueue(with_defaults, **fields),
        lambda **fields: enqueue_many(with_defaults, [fields, fields])[1],
        lambda **fields: JobQueueEntry.objects.create(object_id="rules.defaults", **fields),
    ],
)
def test_defaults_fill_what_was_not_given(queue, make):
    make().parameters["lines"].append("not shared")
    entry = make()
    assert (entry.max_attempts, entry.job_timeout, entry.parameters) == (
        4,
        timedelta(minutes=2),
        {"lines": []},
    )
    assert make(max_attempts=1).max_attempts == 1
