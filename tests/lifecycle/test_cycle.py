from datetime import time, timedelta

import pytest

from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from django_jobqueue.scheduling import Schedule
from tests.support.driver import START, at, fail, fresh, idle, logged, next_start, state

HOURLY = {"recurring": True, "minutes_between_runs": 60}


def test_a_new_entry_is_on_hold(queue):
    entry = JobQueueEntry.objects.create(object_id="scripted")
    assert (entry.status, entry.last_run, entry.is_running, queue.claim()) == ("on_hold", None, False, None)


def test_nothing_starts_before_its_earliest_start(queue):
    entry = queue.add(earliest_start=at("01-04 10:00"))
    queue.go_to("01-04 09:59:59")
    assert queue.claim() is None
    queue.wait(seconds=1)
    assert queue.drain() == [entry]


def test_higher_priority_goes_first_and_then_the_earlier_start(queue):
    JobQueueCategory.objects.create(code="A")
    late, low = queue.add(), queue.add(priority=-100, earliest_start=at("01-01 00:00"))
    early, high = queue.add(earliest_start=at("01-04 08:00"), category="A"), queue.add(priority=100)
    assert queue.drain() == [high, early, late, low]


def test_the_log_row_is_open_before_the_job_starts(queue, make_user):
    entry = queue.add(parameter_string="x", parameters={"a": 1}, user=make_user("ann"))
    run, log = queue.claim(), entry.last_run
    assert (state(entry), entry.is_running, queue.claim()) == (("in_process", 0), True, None)
    assert (log.status, log.started_at, log.ended_at, log.attempt) == ("in_process", START, None, 1)
    assert (log.object_id, log.parameter_string, log.parameters) == ("scripted", "x", {"a": 1})
    assert (log.user, log.trigger, log.scheduled_for) == (entry.user, "schedule", START)
    queue.wait(seconds=3)
    queue.complete(run)
    log = entry.last_run
    assert (log.status, log.cause, log.duration) == ("success", "", timedelta(seconds=3))
    assert not entry.is_running


@pytest.mark.parametrize(("maximum", "runs"), [(0, 1), (1, 1), (2, 2), (5, 5)])
def test_the_maximum_counts_all_runs(queue, maximum, runs):
    entry = queue.add(max_attempts=maximum)
    queue.drain(fail)
    queue.wait(days=30)
    assert (queue.claim(), state(entry)) == (None, ("error", runs))
    assert logged(entry, "attempt") == list(range(1, runs + 1))


def test_the_delay_counts_from_the_failure_and_success_clears_it(queue):
    entry, run = queue.add(max_attempts=3, rerun_delay=10), queue.claim()
    queue.wait(seconds=30)
    queue.complete(run, fail)
    assert (state(entry), next_start(entry)) == (("ready", 1), at("01-04 09:00:40"))
    assert fresh(entry).last_ready_state == at("01-04 09:00:30")
    assert "No paper." in fresh(entry).error_message
    assert "in fail" in entry.last_run.call_stack
    assert queue.claim() is None
    queue.wait(seconds=10)
    queue.run()
    assert (state(entry), fresh(entry).error_message) == (("finished", 0), "")
    assert logged(entry, "scheduled_for") == [START, START]


def test_deleting_log_rows_does_not_reset_the_count(queue):
    entry = queue.add(max_attempts=2)
    queue.run(fail)
    entry.log_entries.all().delete()
    assert len(queue.drain(fail)) == 1


@pytest.mark.parametrize("limit", [{"rerun_delay": 7200}, {"rerun_delay": 1800, "ending_time": time(9, 10)}])
def test_a_retry_past_the_expiration_makes_the_failure_final(queue, saves, limit):
    entry = queue.add(max_attempts=5, expiration=at("01-04 10:00"), **limit)
    queue.run(fail)
    assert (state(entry), entry.last_run.attempt, saves[-1].is_final_failure()) == (("error", 5), 1, True)


def test_an_outcome_is_recorded_once(queue):
    entry, run = queue.add(max_attempts=3, rerun_delay=60), queue.claim()
    queue.record(run, Outcome(cause="lost"))
    assert queue.record(run, Outcome()) is None
    assert (state(entry), entry.last_run.cause) == (("ready", 1), "lost")


class TestRecurring:
    def test_late_starts_long_runs_and_retries_shift_nothing(self, queue):
        entry = queue.add(**HOURLY, max_attempts=2, rerun_delay=300)
        queue.wait(minutes=7)
        queue.run(fail)
        queue.wait(minutes=5)
        run = queue.claim()
        queue.go_to("01-04 11:10")
        queue.complete(run)
        assert (state(entry), next_start(entry)) == (("ready", 0), at("01-04 12:00"))

    def test_stays_in_error_until_its_next_occurrence(self, queue, saves):
        entry = queue.add(**HOURLY, max_attempts=2)
        queue.drain(fail)
        queue.go_to("01-04 09:59")
        assert (queue.claim(), state(entry)) == (None, ("error", 2))
        queue.go_to("01-04 10:00")
        queue.maintain()
        assert (saves[-1].previous.status, saves[-1].status, saves[-1].attempts) == ("error", "ready", 0)
        queue.drain(fail)
        assert logged(entry, "scheduled_for") == [START] * 2 + [at("01-04 10:00")] * 2
        assert sum(save.is_final_failure() for save in saves) == 2

    def test_stop_on_final_failure_waits_for_a_person(self, queue):
        entry = queue.add(**HOURLY, stop_on_final_failure=True)
        queue.run(fail)
        queue.wait(days=1)
        assert (queue.claim(), state(entry)) == (None, ("error", 1))

    def test_occurrences_during_a_cycle_reset_nothing(self, queue):
        entry = queue.add(**HOURLY, max_attempts=3, rerun_delay=5400)
        for _ in range(7):
            queue.drain(fail)
            queue.wait(minutes=30)
        assert (logged(entry, "attempt"), next_start(entry)) == ([1, 2, 3], at("01-04 13:00"))

    @pytest.mark.parametrize("before", [None, fail])
    def test_runs_once_after_an_outage(self, queue, before):
        entry = queue.add(**HOURLY)
        queue.run(before)
        queue.go_to("01-04 14:30")
        assert queue.drain() == [entry]
        assert (entry.last_run.missed_occurrences, next_start(entry)) == (4, at("01-04 15:00"))

    def test_a_continuous_job_counts_from_its_end(self, queue):
        entry, run = queue.add(recurring=True, rerun_delay=20), queue.claim()
        queue.wait(seconds=45)
        queue.complete(run)
        assert next_start(entry) == at("01-04 09:01:05")

    def test_an_idle_job_sleeps_and_wakes_by_itself(self, queue):
        entry = queue.add(recurring=True, minutes_between_runs=1, inactivity_timeout_minutes=30)
        queue.run(idle)
        queue.go_to("01-04 09:29")
        assert (queue.claim(), state(entry)) == (None, ("on_hold_inactive", 0))
        queue.go_to("01-04 09:30")
        queue.run()
        assert (entry.last_run.missed_occurrences, next_start(entry)) == (0, at("01-04 09:31"))

    def test_the_sleep_ends_inside_the_window(self, queue):
        entry = queue.add(**HOURLY, starting_time=time(8), ending_time=time(9, 2))
        queue.run(idle)
        assert next_start(entry) == at("01-05 08:00")

    def test_idleness_counts_only_for_a_recurring_success(self, queue):
        one_off = queue.add()
        queue.run(idle)
        failing = queue.add(**HOURLY)
        queue.run(lambda job: idle(job) or fail(job))
        assert (state(one_off), state(failing)) == (("finished", 0), ("error", 1))


class TestWindow:
    @pytest.mark.parametrize(("now", "starts"), [("10:01:00", True), ("10:01:01", False)])
    def test_a_run_that_fell_due_inside_gets_a_minute_of_grace(self, queue, now, starts):
        entry = queue.add(starting_time=time(8), ending_time=time(10))
        queue.go_to(f"01-04 {now}")
        assert bool(queue.claim()) == starts
        assert starts or (state(entry), next_start(entry)) == (("ready", 0), at("01-05 08:00"))

    def test_a_retry_waits_for_the_next_opening(self, queue):
        entry = queue.add(ending_time=time(9, 5), run_on_tuesday=False, max_attempts=2, rerun_delay=600)
        queue.run(fail)
        assert next_start(entry) == at("01-06 00:00")

    def test_a_daily_job_may_retry_after_midnight(self, queue):
        entry = queue.add(recurring=True, starting_time=time(23), max_attempts=2, rerun_delay=4200)
        queue.go_to("01-04 23:00")
        queue.run(fail)
        assert next_start(entry) == at("01-05 00:10")


class TestExpiration:
    @pytest.mark.parametrize(
        ("step", "status"), [(None, "finished"), (idle, "finished"), (fail, "error"), ("hold", "on_hold")]
    )
    def test_finishes_only_what_waits_to_run(self, queue, step, status):
        entry = queue.add(**HOURLY, expiration=at("01-04 09:03"))
        entry.set_on_hold() if step == "hold" else queue.run(step)
        queue.wait(days=1)
        assert queue.claim() is None
        assert (fresh(entry).status, fresh(entry).expired) == (status, status == "finished")

    def test_cuts_no_run_off(self, queue):
        entry, run = queue.add(expiration=at("01-04 09:03")), queue.claim()
        queue.wait(hours=1)
        queue.maintain()
        queue.complete(run)
        assert (state(entry), fresh(entry).expired) == (("finished", 0), False)


class TestCategories:
    @pytest.mark.parametrize(("limit", "started"), [(None, 3), (1, 1), (2, 2)])
    def test_the_limit(self, queue, limit, started):
        JobQueueCategory.objects.create(code="POST", max_concurrency=limit)
        for _ in range(3):
            queue.add(category="POST", priority=5)
        other = queue.add()
        runs = list(iter(queue.claim, None))
        assert (len(runs), runs[-1].entry) == (started + 1, other)
        queue.complete(runs[0])
        assert bool(queue.claim()) == bool(limit)

    def test_a_hold_changes_no_status_and_its_end_is_that_of_an_outage(self, queue):
        category = JobQueueCategory.objects.create(code="POST", on_hold=True)
        entry = queue.add(**HOURLY, category=category)
        queue.wait(hours=3)
        assert (queue.claim(), state(entry)) == (None, ("ready", 0))
        assert "POST is on hold" in fresh(entry).why_not_starting()
        category.on_hold = False
        category.save(update_fields=["on_hold"])
        assert (queue.drain(), entry.last_run.missed_occurrences) == ([entry], 3)
        assert JobQueueCategory.objects.get().released_at == at("01-04 12:00")


@pytest.mark.parametrize("step", [None, fail])
def test_schedule_arithmetic_that_raises_fails_only_that_entry(queue, monkeypatch, step):
    entry, run = queue.add(**HOURLY), queue.claim()
    for name in ("following", "count_between"):
        monkeypatch.setattr(Schedule, name, lambda *arguments: 1 / 0)
    queue.complete(run, step)
    other = queue.add()
    assert queue.drain() == [other]
    assert (state(entry), entry.last_run.cause) == (("error", 1), "exception" if step else "refused")
