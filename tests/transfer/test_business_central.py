from datetime import UTC, datetime, time, timedelta

import pytest

from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.transfer.helpers import exported, load, notes, only_entry, problems, workbook

pytestmark = pytest.mark.django_db
ID = "0b7f3a52-4c1d-4e0a-9b63-5d2f8e1a7c40"
DAYS = ["runOnMonday", "runOnTuesday", "runOnWednesday", "runOnThursday", "runOnFridays"]
NO_DAYS = dict.fromkeys([*DAYS, "runOnSaturdays", "runOnSundays"], False)
API = {
    "@odata.etag": 'W/"1"',
    "id": "7c0e9d14-2b6a-4f38-8a51-3e9b0c4d6f72",
    "jobQueueEntryId": ID,
    "userId": "ANN",
    "expirationDateTime": "0001-01-01T00:00:00Z",
    "earliestStartDateTime": "2090-01-23T07:00:00Z",
    "objectTypeToRun": "Codeunit",
    "objectIdToRun": 50100,
    "maxNumberAttemptsToRun": 3,
    "status": "Ready",
    "recordIdToProcess": "",
    "parameterString": "overdue>30",
    "recurringJob": True,
    "numberOfMinutesBetweenRuns": 30,
    **NO_DAYS,
    **dict.fromkeys(DAYS, True),
    "startingTime": "08:00:00",
    "endingTime": "18:00:00",
    "nextRunDateFormula": "",
    "description": "Rechnungen prüfen",
    "jobQueueCategoryCode": "POST",
    "notifyOnSuccess": False,
    "rerunDelay": 60,
    "jobTimeOut": "P0DT2H0M0.0S",
    "priorityWithinCategory": "High",
}
EXPECTED = {
    "object_type": "codeunit",
    "object_id": "50100",
    "description": "Rechnungen prüfen",
    "parameter_string": "overdue>30",
    "owner_name": "ann",
    "not_before": datetime(2090, 1, 23, 7, tzinfo=UTC),
    "expiration": None,
    "recurring": True,
    "minutes_between_runs": 30,
    "run_on_friday": True,
    "run_on_saturday": False,
    "starting_time": time(8),
    "ending_time": time(18),
    "time_zone": "Europe/Berlin",
    "max_attempts": 4,
    "stop_on_final_failure": True,
    "rerun_delay": 60,
    "job_timeout": timedelta(hours=2),
    "category_id": "POST",
    "priority": 10,
    "status": "ready",
}
WEEK = ["Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays"]
SHEET = {
    "ID": f"{{{ID.upper()}}}",
    "Status": "In Process",
    "User ID": "ANN",
    "Object Type to Run": "Codeunit",
    "Object ID to Run": 50100,
    "Description": "Rechnungen prüfen",
    "Parameter String": "overdue>30",
    "Earliest Start Date/Time": datetime(2090, 1, 23, 8),
    "Recurring Job": True,
    "No. of Minutes between Runs": 30,
    **{f"Run on {day}": day[0] != "S" for day in WEEK},
    "Starting Time": time(8),
    "Ending Time": time(18),
    "Next Run Date Formula": None,
    "Maximum No. of Attempts to Run": 3,
    "Rerun Delay (sec.)": 60,
    "Job Queue Category Code": "POST",
    "Priority": "High",
    "Job Timeout": "2 hours",
}
AS_TEXT = ["" if value is None else str(value) for value in SHEET.values()]


@pytest.mark.parametrize(
    "file",
    [
        API,
        {"@odata.context": "x", "value": [API]},
        workbook([*SHEET], [*SHEET.values()]),
        workbook(["JOBS", "Job Queue Entry", "472"], [], [*SHEET], AS_TEXT),
        (";".join(SHEET) + "\r\n" + ";".join(AS_TEXT) + "\r\n").encode("cp1252"),
    ],
    ids=["object", "odata", "excel", "package", "csv"],
)
def test_every_file_type_gives_the_same_entry(file, make_user):
    make_user("ann")
    entry = only_entry(file, time_zone="Europe/Berlin", ready=True)
    assert {name: getattr(entry, name) for name in EXPECTED} == EXPECTED
    assert (str(entry.pk), entry.category.max_concurrency) == (ID, 1)
    again = load(file, time_zone="Europe/Berlin")
    assert [row.outcome for row in again.rows] == ["unchanged"]
    assert "incomplete" not in notes(again)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"endingTime": "00:00:00"}, {"ending_time": None}),
        ({"endingTime": "08:00:00.0000000"}, {"ending_time": None}),
        ({"numberOfMinutesBetweenRuns": 0}, {"minutes_between_runs": 1440}),
        (
            {"nextRunDateFormula": "CM", "numberOfMinutesBetweenRuns": 0, **NO_DAYS},
            {"next_run_date_formula": "CM", "minutes_between_runs": 0, "run_on_sunday": True},
        ),
        ({"recurringJob": False, **NO_DAYS}, {"recurring": False, "run_on_monday": True}),
        ({"maxNumberAttemptsToRun": 0}, {"max_attempts": 1}),
        ({"jobTimeOut": "P0DT0H0M0.0S"}, {"job_timeout": timedelta(hours=12)}),
        ({"maxNumberAttemptsToRun": 99}, {"max_attempts": 11, "retry_backoff": True}),
        ({"maxNumberAttemptsToRun": 5}, {"max_attempts": 6, "retry_backoff": False}),
        ({"jobQueueCategoryCode": ""}, {"priority": 0}),
        ({"jobTimeOut": 60}, {"job_timeout": timedelta(hours=12)}),
        ({"jobTimeOut": 3_600_000}, {"job_timeout": timedelta(hours=1)}),
        ({"priorityWithinCategory": 3000}, {"priority": -10}),
        ({"priorityWithinCategory": 50}, {"priority": 0}),
        ({"status": "On_x0020_Hold"}, {"status": "on_hold"}),
        ({"objectIdToRun": "noop"}, {"object_id": "noop"}),
        ({"status": "Error"}, {"status": "on_hold"}),
        ({"status": "Waiting"}, {"status": "ready"}),
        ({"status": "On_x0020_Hold_x0020_with_x0020_Inactivity_x0020_Timeout"}, {"status": "ready"}),
        ({"userId": "NOBODY"}, {"user": None, "owner_name": "NOBODY", "status": "on_hold"}),
        ({"objectTypeToRun": "Report", "reportOutputType": "Excel"}, {"report_output_type": "xlsx"}),
    ],
)
def test_conversions(given, expected, make_user):
    make_user("ann")
    entry = only_entry(API | given, ready=True)
    assert {name: getattr(entry, name) for name in expected} == expected


def test_back_off_and_priority_are_explained():
    listed = notes(load(API | {"maxNumberAttemptsToRun": 5}))
    assert "its attempts span 6 min 51 s. Here they span 5 min." in listed
    assert "ranks priorities only inside a category" in listed
    assert "backs off" not in notes(load(API))


def test_a_report_that_lacks_a_required_option_arrives_on_hold(make_user):
    make_user("ann")
    file = [API | {"objectTypeToRun": "Report", "objectIdToRun": "outbox.balances"}]
    batch = load(file, ready=True)
    entry = JobQueueEntry.objects.get()
    assert (batch.stored, entry.status) == (True, "on_hold")
    assert "Fill in its request page before you set it to Ready: until: This field is required." in notes(
        batch
    )

    export = exported()
    entry.delete()
    entry = only_entry(export)
    entry.parameters = {"until": "2090-01-01"}
    entry.save()
    entry = only_entry(file, ready=True)
    assert (entry.status, entry.parameters) == ("ready", {"until": "2090-01-01"})


def test_a_file_that_lacks_the_schedule_holds_no_entry():
    file = "Status,Object Type to Run,Object ID to Run,Recurring Job\nReady,Codeunit,50100,Yes"
    only_entry(file).set_status_to_ready()
    assert only_entry(file).status == "ready"


def test_what_is_dropped_or_missing_is_listed():
    entry = API | {
        "recordIdToProcess": "Customer: 1",
        "printerName": "HP",
        "jobTimeOut": 60,
        "scheduled": True,
    }
    listed = notes(load({"value": [entry | {"priorityWithinCategory": 50}], "@odata.nextLink": "x"}))
    for words in (
        "entries are missing",
        "Customer: 1",
        "Printer Name",
        "60 has no unit",
        "“50”",
        "scheduled",
    ):
        assert words in listed


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (NO_DAYS, "Entry 1: runOnMonday: Tick at least one day"),
        ({"nextRunDateFormula": "LM"}, "Entry 1: nextRunDateFormula:"),
        ({"objectTypeToRun": "Page"}, "Entry 1: objectTypeToRun: “Page” is not one of: Codeunit, Report."),
        ({"objectIdToRun": "n/a"}, "Entry 1: objectIdToRun: “n/a” is not a whole number."),
        ({"objectIdToRun": float("nan")}, "Entry 1: objectIdToRun: “nan” is not text."),
        ({"maxNumberAttemptsToRun": -1}, "Entry 1: maxNumberAttemptsToRun: “-1” must not be negative."),
    ],
)
def test_a_bad_row_is_named_by_the_files_own_column(given, problem):
    assert problems(load(API | given))[0].startswith(problem)


def test_a_zero_guid_is_no_id_and_an_existing_category_keeps_its_limit():
    JobQueueCategory(code="POST", max_concurrency=4).save()
    blank = API | {"jobQueueEntryId": "00000000-0000-0000-0000-000000000000"}
    for _ in range(2):
        assert problems(load([blank, blank | {"id": ID}])) == []
    assert (JobQueueEntry.objects.count(), JobQueueCategory.objects.get().max_concurrency) == (2, 4)


def test_open_in_excel_warns_and_does_not_start_a_schedule_that_it_lacks():
    header = [
        "Status",
        "Object Type to Run",
        "Object ID to Run",
        "Recurring Job",
        "No. of Minutes between Runs",
    ]
    file = workbook(header, ["Ready", "Codeunit", 50100, "Yes", 5], ["Ready", "Codeunit", 50100, "Yes", 0])
    assert "Schedules are incomplete" in notes(load(file, ready=True))
    assert load(file).counts["unchanged"] == 2
    assert dict(JobQueueEntry.objects.values_list("minutes_between_runs", "status")) == {
        5: "ready",
        1440: "on_hold",
    }


@pytest.mark.parametrize(
    ("there", "here"), [("Error", "ready"), ("Finished", "ready"), ("On Hold", "on_hold")]
)
def test_only_on_hold_holds_an_entry_that_was_imported_before(there, here):
    file = "Status;Object Type to Run;Object ID to Run\n%s;Codeunit;50100\n"
    assert only_entry(file % there, ready=True).status == "on_hold"
    assert only_entry(file % "Ready", ready=True).status == "ready"
    assert only_entry(file % there).status == here
