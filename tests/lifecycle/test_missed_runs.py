from datetime import time, timedelta

import pytest

from django_jobqueue.lifecycle import missed_runs
from django_jobqueue.models import JobQueueEntry
from tests.support.driver import START, at, fail, fresh, idle, logged, next_start, state

DAILY_RULES = [
    {"starting_time": time(9)},
    {"minutes_between_runs": 1440},
    {"cron": "0 9 * * *"},
    {"next_run_date_formula": "1D", "starting_time": time(9)},
]
HOURLY = {"recurring": True, "minutes_between_runs": 60}


def skips(entry):
    return list(entry.events.filter(action="skip").values_list("detail", flat=True))


def hours(entry):
    return [f"{moment:%H:%M}" for moment in logged(entry, "scheduled_for")]


@pytest.mark.parametrize("rule", DAILY_RULES)
@pytest.mark.parametrize(("policy", "days"), [("once", [4]), ("skip", []), ("all", [4, 5, 6, 7])])
def test_after_an_outage(queue, rule, policy, days):
    entry = queue.add(recurring=True, missed_runs=policy, **rule)
    queue.go_to("01-07 23:00")
    assert ("too late to start" in entry.why_not_starting()) == (policy == "skip")
    queue.drain()
    assert logged(entry, "scheduled_for") == [at(f"01-0{day} 09:00") for day in days]
    assert (state(entry), next_start(entry)) == (("ready", 0), at("01-08 09:00"))
    expected = "4 runs were too late to start. The first was due at 2027-01-04 09:00:00 UTC."
    assert skips(entry) == ([expected] if policy == "skip" else [])


def test_skip_lets_a_run_start_five_minutes_late(queue):
    entry = queue.add(**HOURLY, missed_runs="skip")
    for now in ("09:05:00", "10:05:01", "13:02:00"):
        queue.go_to(f"01-04 {now}")
        queue.drain()
    assert hours(entry) == ["09:00", "13:00"]


@pytest.mark.parametrize(
    ("policy", "expected"), [("once", ["12:00"]), ("skip", ["14:00"]), ("all", ["12:00", "13:00", "14:00"])]
)
def test_start_within_drops_the_older_occurrences(queue, policy, expected):
    entry = queue.add(**HOURLY, missed_runs=policy, start_within=timedelta(hours=3))
    queue.go_to("01-04 14:30")
    queue.drain()
    assert (hours(entry), len(skips(entry)), next_start(entry)) == (expected, 1, at("01-04 15:00"))


def test_a_late_one_off_expires_visibly(queue, saves):
    entry = queue.add(earliest_start=START, start_within=timedelta(minutes=10), unique_key="a")
    queue.wait(minutes=11)
    assert (entry.upcoming_runs(1), queue.drain()) == ([], [])
    assert (saves[-1].status, fresh(entry).expired, fresh(entry).held_key) == ("finished", True, None)
    assert skips(entry) == ["1 run was too late to start. It was due at 2027-01-04 09:00:00 UTC."]


def test_retries_and_restarts_are_never_too_late(queue):
    entry = queue.add(start_within=timedelta(minutes=1), max_attempts=2, rerun_delay=10)
    queue.run(fail)
    queue.wait(hours=1)
    queue.run(fail)
    entry.restart()
    queue.wait(hours=1)
    assert queue.drain() == [entry]


class TestCatchingUp:
    def test_is_bounded_to_the_newest(self, queue, monkeypatch):
        monkeypatch.setattr(missed_runs, "CATCH_UP_LIMIT", 3)
        entry = queue.add(recurring=True, minutes_between_runs=1, missed_runs="all")
        queue.go_to("03-04 12:00:30")
        queue.drain()
        assert hours(entry) == ["11:58", "11:59", "12:00"]
        assert skips(entry)[0].startswith("85138 runs")

    def test_goes_on_after_a_final_failure(self, queue):
        entry = queue.add(**HOURLY, missed_runs="all", max_attempts=2)
        queue.go_to("01-04 11:30")
        queue.drain(lambda job: job.scheduled_for.hour == 10 and fail(job))
        assert hours(entry) == ["09:00", "10:00", "10:00", "11:00"]

    def test_waits_for_the_window(self, queue):
        entry = queue.add(**HOURLY, missed_runs="all", starting_time=time(9), ending_time=time(10))
        queue.go_to("01-04 23:00")
        assert queue.drain() == []
        queue.go_to("01-05 09:00")
        queue.drain()
        assert hours(entry) == ["09:00", "10:00", "09:00"]

    @pytest.mark.parametrize("action", ["run_now", "wake"])
    def test_an_extra_run_swallows_no_occurrence(self, queue, action):
        entry = queue.add(**HOURLY, missed_runs="all")
        queue.run()
        queue.go_to("01-04 09:30")
        getattr(entry, action)()
        queue.go_to("01-04 11:30")
        queue.drain()
        assert hours(entry) == ["09:00", "09:30", "10:00", "11:00"]

    @pytest.mark.parametrize(
        ("action", "expected"),
        [
            ("run_now", ["11:30", "10:00", "11:00"]),
            ("restart", ["09:00", "10:00", "11:00"]),
            ("set_status_to_ready", ["11:30"]),
        ],
    )
    def test_what_a_person_resumes_after_a_final_failure(self, queue, action, expected):
        entry = queue.add(**HOURLY, missed_runs="all", stop_on_final_failure=True)
        queue.run(fail)
        queue.go_to("01-04 11:30")
        getattr(entry, action)()
        queue.drain()
        assert hours(entry) == ["09:00", *expected]

    @pytest.mark.parametrize("action", [None, "wake", "restart", "run_now"])
    def test_occurrences_slept_through_are_not_missed(self, queue, action):
        entry = queue.add(**HOURLY, missed_runs="all", inactivity_timeout_minutes=200)
        queue.run(idle)
        queue.go_to("01-04 12:10" if action else "01-04 12:20")
        if action:
            getattr(entry, action)()
        assert (queue.drain(), next_start(entry)) == ([entry], at("01-04 13:00"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, ""),
        ({"missed_runs": "skip"}, "; missed runs are skipped"),
        ({"missed_runs": "all"}, "; each missed run is made up"),
        ({"start_within": timedelta(minutes=90)}, "; skipped if more than 1 h 30 min late"),
    ],
)
def test_in_words(fields, words):
    assert JobQueueEntry(**HOURLY, **fields).schedule_in_words() == f"Every hour{words}"
