from datetime import UTC, datetime, time

import pytest
from django.core.exceptions import ValidationError

from django_jobqueue import db
from django_jobqueue.models import JobQueueEntry, JobQueueRunner, JobQueueState
from tests.scheduling.test_shared_cases import cases
from tests.support.driver import at, fail, fresh, idle, next_start

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@pytest.mark.parametrize("case", cases("schedules.json", "cases"), ids=lambda case: case and case["name"])
def test_a_shared_case_is_foretold_and_then_happens(queue, case):
    fields = dict(case["entry"], recurring=True)
    if "days" in fields:
        ticked = fields.pop("days")
        fields |= {f"run_on_{day}": day[:3] in ticked for day in DAYS}
    after, runs = datetime.fromisoformat(case["after"]), [*map(datetime.fromisoformat, case["runs"])]
    entry = JobQueueEntry(object_id="noop", **fields)
    assert entry.upcoming_runs(case.get("count", len(runs)), after) == runs

    queue.go_to(after.astimezone(UTC))
    entry.save()
    entry.set_status_to_ready()
    for run in runs:
        assert next_start(entry) == run.astimezone(UTC)
        queue.go_to(run.astimezone(UTC))
        queue.run()


def test_unsaved_edits_count_and_the_planned_start_does_not(queue):
    entry = queue.add(recurring=True, next_run_date_formula="CY", starting_time=time(8))
    entry.next_run_date_formula = "CM"
    assert entry.upcoming_runs(1) == [at("01-31 08:00")]
    entry.earliest_start = at("03-10 00:00")
    assert entry.upcoming_runs(2) == [at("03-10 08:00"), at("03-31 08:00")]


def test_an_invalid_schedule_raises_for_times_but_not_for_words(queue):
    entry = JobQueueEntry(recurring=True)
    with pytest.raises(ValidationError):
        entry.upcoming_runs(1)
    assert entry.schedule_in_words().startswith("Invalid schedule: A recurring job needs")


HOURLY = {"recurring": True, "minutes_between_runs": 60}


@pytest.mark.parametrize(
    ("fields", "step", "reason"),
    [
        ({}, None, "It has finished."),
        ({}, fail, "waits for someone to restart it"),
        ({"max_attempts": 2, "rerun_delay": 60}, fail, "It is retried at 2027-01-04 09:01:00 UTC."),
        (HOURLY, None, "It is not due until 2027-01-04 10:00:00 UTC."),
        (HOURLY, fail, "starts afresh at its next occurrence, 2027-01-04 10:00:00"),
        (HOURLY, idle, "sleeps until 2027-01-04 09:05:00"),
        (HOURLY | {"expiration": at("01-04 09:30")}, None, "expires before its next start"),
    ],
)
def test_why_it_is_not_starting(queue, fields, step, reason):
    entry = queue.add(**fields)
    queue.run(step)
    assert reason in fresh(entry).why_not_starting()


def test_why_a_due_entry_is_not_starting(queue):
    entry = queue.add(ending_time=time(10))
    assert "No dispatcher is running" in entry.why_not_starting()
    JobQueueRunner.objects.create(workers=1, heartbeat=db.DatabaseClock())
    assert "knows the codeunit “scripted”" in entry.why_not_starting()
    JobQueueRunner.objects.update(known_objects={"codeunit": ["scripted"]})
    assert entry.why_not_starting() == ""
    JobQueueState.change(paused=True)
    queue.wait(hours=2)
    assert entry.why_not_starting() == (
        "The whole queue is paused. It is outside its days and times, and starts at 2027-01-05 00:00:00 UTC."
    )
