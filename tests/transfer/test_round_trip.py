import csv
import io
import json
from datetime import UTC, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from django_jobqueue import transfer
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from django_jobqueue.transfer.parsing import text
from django_jobqueue.transfer.sources import own_format
from tests.support.batches import make_batch
from tests.transfer.helpers import empty_the_database, exported, load, make_entry, only_entry, own, problems

pytestmark = pytest.mark.django_db
FORMATS = ["json", "csv", "xlsx"]
FORMULAS = ["=1+1", "+49 30 1", "-CM", "@daily", "\t=1", "\r=1", " =1", "\uff1d1+1"]
CONVERTIBLE = ["007", "1e5", "1-2", "3/4", "Mar 5", "12:30", "TRUE", "123456789012345678", "1,5", "#N/A"]
TEXTS = [
    *FORMULAS,
    *CONVERTIBLE,
    *("'=1", "''=1", "'s-Hertogenbosch", "'", " both ends ", " ", "a\r\nb\nc\rd", 'a"b,c;d', "70101"),
    *(
        "Mu\u0308ller",
        "Müller 颗 👩\u200d🔧",
        "\x1b[31m",
        "_x0041_",
        "_x005F_x0041_",
        "x005F_",
        "_x0041_x0042_",
    ),
    *("<r>a</r>", "<b>&amp;", "https://example.com", "{=1}", "\uffff", "a\u2028b\x85", "_x0041\x1b"),
]


def full_setup(make_user):
    JobQueueCategory(code="POST", description="Posting", max_concurrency=2, on_hold=True, keep_days=0).save()
    JobQueueCategory(code="007", rate_limit="100/min", max_per_partition=2).save()
    JobQueueCalendar(code="DE", country="DE", region="BY", closed_days=["2090-12-24"]).save()
    JobQueueCalendar(code="open", weekend_days=[]).save()
    owner = make_user("ann")
    last = make_entry(object_id="transfer.patient", max_attempts=1, category="007")
    everything = make_entry(
        object_id=50100,
        description="Everything",
        parameter_string="a=1",
        parameters={"z": [1, 1.5, True, None], "a": {"b": "ü"}},
        record=owner,
        user=owner,
        category="POST",
        priority=-7,
        earliest_start=datetime(2090, 1, 2, 3, 4, 5, 678901, UTC),
        expiration=datetime(2095, 1, 1, tzinfo=UTC),
        recurring=True,
        minutes_between_runs=90,
        run_on_sunday=False,
        starting_time=time(0),
        ending_time=time(18, 30, 1, 5),
        next_run_date_formula="CM",
        cron="@daily",
        time_zone="Europe/Berlin",
        calendar="DE",
        on_closed_day="previous",
        missed_runs="all",
        start_within=timedelta(minutes=5),
        inactivity_timeout_minutes=9,
        max_attempts=4,
        rerun_delay=30,
        retry_backoff=True,
        stop_on_final_failure=True,
        job_timeout=timedelta(days=2, microseconds=1),
        expected_duration=timedelta(seconds=90),
        notify_on_success=True,
        report_output_type="csv",
        email_to="a@example.com, b@example.com",
        concurrency_key="c",
        partition="0042",
        unique_key="u",
        unique_for=timedelta(hours=1),
    )
    everything.set_status_to_ready()
    last.run_after.add(everything)
    gone = make_user("gone")
    make_entry(user=gone)
    gone.delete()
    return everything


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_comes_back_as_the_same_file(format, make_user):
    before = full_setup(make_user)
    first = exported(format)
    empty_the_database()
    assert problems(load(first, ready=True)) == []
    assert exported(format) == first
    assert JobQueueCategory.objects.filter(rate_limit="100/min", max_per_partition=2).exists()
    after = JobQueueEntry.objects.get(pk=before.pk)
    for field in JobQueueEntry._meta.concrete_fields:
        if field.editable or field.name in ("not_before", "status"):
            assert getattr(after, field.attname) == getattr(before, field.attname), field.name
    again = load(first, ready=True)
    assert again.counts == {"created": 0, "updated": 0, "unchanged": 7, "invalid": 0, "started": 0}
    assert JobQueueEntry.objects.get(pk=before.pk).revision == after.revision


def test_a_batchs_members_and_callbacks_are_not_exported():
    make_batch(2), make_batch(0), make_entry(description="Set-up")
    assert [entry["description"] for entry in json.loads(exported())["entries"]] == ["Set-up"]


def test_a_file_without_the_limits_and_the_partition_leaves_them_alone():
    JobQueueCategory(code="TAX", rate_limit="10/s", max_per_partition=2).save()
    make_entry(partition="acme")
    first = exported()
    document = json.loads(first)
    del document["entries"][0]["partition"]
    del document["categories"][0]["rate_limit"], document["categories"][0]["max_per_partition"]
    assert (problems(load(document)), exported()) == ([], first)
    document["categories"][0]["rate_limit"] = "fast"
    assert "10/s" in problems(load(document))[0]


def test_it_comes_back_without_use_tz(settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Europe/Berlin"
    make_entry(earliest_start=datetime(2090, 7, 1, 12))
    first = exported()
    assert json.loads(first)["entries"][0]["earliest_start"] == "2090-07-01T10:00:00Z"
    empty_the_database()
    load(first)
    assert exported() == first
    assert load(first).counts["unchanged"] == 1


def test_the_format_holds_every_field_that_people_can_set():
    for kind, model in own_format.MODELS.items():
        settable = {field.name for field in model._meta.get_fields() if field.editable}
        assert settable <= set(own_format.FIELDS[kind])


def test_the_typed_earliest_start_is_exported_and_not_the_planned_one():
    make_entry(recurring=True, cron="@daily").set_status_to_ready()
    assert JobQueueEntry.objects.get().earliest_start
    document = json.loads(exported())
    assert (document["format"], document["version"]) == ("django_jobqueue", 1)
    assert [(entry["earliest_start"], entry["active"]) for entry in document["entries"]] == [(None, True)]


@pytest.mark.parametrize("format", FORMATS)
def test_text_comes_back_exactly(format):
    made = {make_entry(description=t, parameter_string=t, parameters={t: t}).pk: t for t in TEXTS}
    file = exported(format)
    empty_the_database()
    assert problems(load(file)) == []
    for entry in JobQueueEntry.objects.all():
        value = made.pop(entry.pk)
        assert (entry.description, entry.parameter_string, entry.parameters) == (value, value, {value: value})
    assert not made


def test_text_stays_text_in_a_spreadsheet():
    for value in FORMULAS + CONVERTIBLE:
        make_entry(description=value)
    rows = csv.DictReader(io.StringIO(exported("csv").decode("utf-8-sig"), newline=""))
    assert {row["description"] for row in rows} == {f"'{value}" for value in FORMULAS + CONVERTIBLE}
    cells = openpyxl.load_workbook(io.BytesIO(exported("xlsx")))["entries"]["D"][1:]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert {"=1+1", "007", "#N/A"} <= {cell.value for cell in cells}


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("'=- \t1a\u0308e<r>"))
def test_protecting_a_cell_can_always_be_undone(value):
    assert text.from_cell(text.for_csv(value)) == value
    assert text.from_cell(text.for_workbook(value)) == value


def test_large_parameters_fit_csv_and_are_refused_by_a_workbook():
    entry = make_entry(parameters={"a": "x" * 200_000})
    with pytest.raises(transfer.TransferError, match=f"“parameters” of {entry.pk} does not fit"):
        exported("xlsx")
    assert load(exported("csv")).counts["unchanged"] == 1


def test_an_export_that_no_import_would_take_says_so(monkeypatch):
    monkeypatch.setattr("django_jobqueue.transfer.exporting.MAX_ROWS", 2)
    monkeypatch.setattr("django_jobqueue.transfer.exporting._PAGE", 2)
    ids = {str(make_entry().pk) for _ in range(5)}
    file = io.BytesIO()
    assert "Export in parts" in transfer.export(file)[0]
    assert [entry["id"] for entry in json.loads(file.getvalue())["entries"]] == sorted(ids)


@pytest.mark.parametrize("obstacle", [{}, {"object_id": "not.yet"}, {"user": "nobody"}])
def test_an_entry_that_an_import_left_on_hold_is_not_exported_as_active(obstacle):
    assert only_entry(own({"active": True, **obstacle}), ready=bool(obstacle)).status == "on_hold"
    second_hop = exported()
    assert json.loads(second_hop)["entries"][0]["active"] is False
    empty_the_database()
    assert only_entry(second_hop, ready=True).status == "on_hold"


def test_a_workbook_counts_a_cell_in_utf_16():
    make_entry(parameters={"a": "😀" * 17_000})
    with pytest.raises(transfer.TransferError, match="does not fit"):
        exported("xlsx")
