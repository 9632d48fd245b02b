"""An edit of the window or the weekdays keeps the next start while that is valid."""

from datetime import time

import pytest

from tests.support.driver import at, edit, next_start

HALF_HOURLY = {"minutes_between_runs": 30}


@pytest.mark.parametrize(
    ("rule", "change", "expected"),
    [
        (HALF_HOURLY, {"ending_time": time(17)}, "01-04 09:30"),
        (HALF_HOURLY, {"starting_time": time(6)}, "01-04 09:30"),
        (HALF_HOURLY, {"run_on_sunday": False}, "01-04 09:30"),
        (HALF_HOURLY, {"time_zone": "Europe/Berlin"}, "01-04 09:30"),
        (HALF_HOURLY, {"starting_time": time(12)}, "01-04 12:00"),
        (HALF_HOURLY, {"ending_time": time(9, 20)}, "01-05 00:00"),
        (HALF_HOURLY, {"run_on_monday": False}, "01-05 00:00"),
        ({"rerun_delay": 1800}, {"ending_time": time(17)}, "01-04 09:30"),
        ({"minutes_between_runs": 1440}, {"run_on_sunday": False}, "01-05 09:00"),
        ({"minutes_between_runs": 1440}, {"run_on_tuesday": False}, "01-06 09:00"),
        ({"minutes_between_runs": 10080, "starting_time": time(9)}, {"run_on_sunday": False}, "01-11 09:00"),
    ],
)
def test_it_never_runs_at_once(queue, rule, change, expected):
    entry = queue.add(recurring=True, **rule)
    queue.run()
    queue.wait(minutes=10)
    assert edit(entry, **change).earliest_start == at(expected)


@pytest.mark.parametrize(("opens", "expected"), [(time(6), "01-05 06:00"), (time(9, 5), "01-05 09:05")])
def test_one_that_waits_for_the_window_moves_with_its_opening(queue, opens, expected):
    entry = queue.add(recurring=True, **HALF_HOURLY, starting_time=time(8), ending_time=time(9, 20))
    queue.run()
    queue.wait(minutes=10)
    assert edit(entry, starting_time=opens).earliest_start == at(expected)


def test_an_edit_during_a_run_keeps_the_rhythm(queue):
    entry = queue.add(recurring=True, **HALF_HOURLY)
    run = queue.claim()
    queue.wait(minutes=10)
    edit(entry, ending_time=time(17))
    queue.complete(run)
    assert next_start(entry) == at("01-04 09:30")
