"""A row that was damaged behind the queue's back fails by itself, readably. The others run."""

from datetime import timedelta

import pytest
from django.db import connection

from django_jobqueue import clock, processes
from django_jobqueue.lifecycle import finish, lanes, maintenance
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.runtime.dispatcher.heartbeat import Heartbeat
from django_jobqueue.runtime.dispatcher.troubles import Troubles
from django_jobqueue.scheduling import Schedule
from tests.support.faults import final_failures, order, state
from tests.support.staging import claim, claimer, lapse, recover

pytestmark = pytest.mark.django_db(transaction=True)

HOURLY = {"recurring": True, "minutes_between_runs": 60}

DAMAGE = {
    "time_zone = 'Mars/Olympus'": "Mars/Olympus",
    "recurring = TRUE, cron = 'every so often'": "schedule is invalid",
    "recurring = TRUE, next_run_date_formula = '1X'": "schedule is invalid",
    "recurring = TRUE": "schedule is invalid",
    "parameters = '[1]'": "not a JSON object",
    "record_type = 'gone.model', record_id = '1'": "no longer exists",
    "owner_name = 'ann'": "ann",
} | {
    "sqlite": {
        "expiration = '9999-13-45 99:00:00'": "expiration",
        "job_timeout = 'long'": "job_timeout",
        "starting_time = '25:61'": "starting_time",
    },
    "postgresql": {
        "earliest_start = '-infinity'": "earliest_start",
        "scheduled_for = 'infinity'": "scheduled_for",
        "job_timeout = '100000000 years'": "job_timeout",
    },
    "mysql": {},
}[connection.vendor]


def damage(entry, assignments):
    key = JobQueueEntry._meta.pk.get_db_prep_value(entry.pk, connection)
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {JobQueueEntry._meta.db_table} SET {assignments} WHERE id = %s", [key])


def verdict(entry):
    return JobQueueEntry.objects.values_list("status", "error_message").get(pk=entry.pk)


@pytest.mark.parametrize("unheard", ["", pytest.param("yes", marks=pytest.mark.only_on("postgresql"))])
def test_each_damaged_row_fails_and_the_one_behind_them_runs(burst, unheard):
    damaged = {assignments: order("nothing") for assignments in DAMAGE}
    for assignments, entry in damaged.items():
        damage(entry, assignments)
    sound = order("nothing")
    output = burst("--workers", 1, env={"JOBQUEUE_TEST_NO_RECEIVERS": unheard}).output
    assert state(sound) == ("finished", 0, [""])
    verdicts = {assignments: verdict(entry) for assignments, entry in damaged.items()}
    assert {
        assignments: (status, message)
        for assignments, (status, message) in verdicts.items()
        if status != "error" or DAMAGE[assignments] not in message
    } == {}
    assert "Traceback" not in output


def test_an_unreadable_resting_entry_does_not_stop_the_dispatcher(burst):
    resting, expiring = order("nothing", **HOURLY), order("nothing")
    unreadable = {"postgresql": "'-infinity'", "sqlite": "'0000-00-00 00:00'", "mysql": "'0001-01-01'"}
    damage(resting, f"status = 'error', earliest_start = {unreadable[connection.vendor]}")
    now = clock.stored_now()
    JobQueueEntry.objects.filter(pk=expiring.pk).update(
        earliest_start=now + timedelta(hours=1), expiration=now - timedelta(hours=1)
    )
    assert "database is away" not in burst().output
    assert state(expiring) == ("finished", 0, [])


def test_an_entry_in_process_without_a_run_is_recovered(burst):
    entry = order("nothing", max_attempts=2)
    damage(entry, "status = 'in_process'")
    burst()
    assert state(entry) == ("finished", 0, ["lost", ""])


def overflow(*arguments, **options):
    raise OverflowError("date value out of range")


@pytest.mark.parametrize("method", ["may_start", "count_between"])
def test_arithmetic_that_raises_in_a_claim_fails_that_entry_and_frees_its_lane(monkeypatch, method):
    broken, sound = order("nothing", **HOURLY), order("nothing")
    usual = getattr(Schedule, method)
    monkeypatch.setattr(
        Schedule, method, lambda self, *rest: (overflow if self.recurring else usual)(self, *rest)
    )
    assert claim().entry.pk == sound.pk
    assert (state(broken), final_failures(broken)) == (("error", 1, ["refused"]), 1)
    assert "out of range" in broken.error_message


@pytest.mark.parametrize("cause", ["", "exception", "lost"])
def test_arithmetic_that_raises_at_the_end_does_not_keep_the_run_open(monkeypatch, cause):
    entry, worker = order("nothing", max_attempts=2, **HOURLY), claimer()
    run = claim(worker)
    for method in ("following", "next_start"):
        monkeypatch.setattr(Schedule, method, overflow)
    recover(run) if cause == "lost" else worker.record(run, Outcome(cause=cause), and_claim=False)
    status, _, causes = state(entry)
    assert (status != "in_process", causes) == (True, [cause])


def test_a_run_whose_outcome_cannot_be_written_is_left_to_recovery_and_never_resumed(monkeypatch):
    entry, worker = order("nothing"), claimer(processes.identity())
    run = claim(worker)
    with monkeypatch.context() as patch, pytest.raises(OverflowError):
        patch.setattr(finish.Recording, "apply", overflow)
        worker.record(run, Outcome(cause="exception"), and_claim=False)
    worker.in_doubt = True
    assert claim(worker) is None
    lapse(run)
    maintenance.recover_runs(Heartbeat(lanes.Claimant(), 1, Troubles(), brief=True).lost_runs())
    assert state(entry) == ("error", 1, ["lost"])


def test_a_run_that_was_started_is_never_taken_up_as_one_in_doubt():
    order("nothing")
    worker = claimer()
    assert claim(worker)
    worker.in_doubt = True
    assert claim(worker) is None
