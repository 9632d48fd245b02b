"""Short spellings for schedules in Berlin. 2027-01-04 is a Monday."""

from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from django_jobqueue.scheduling import Schedule

BERLIN = ZoneInfo("Europe/Berlin")
WORKDAYS = frozenset(range(5))


def at(text):
    """Berlin time in 2027, written as 01-04 09:00; a year or an offset may be added."""
    moment = datetime.fromisoformat(text if text[4] == "-" else f"2027-{text}")
    # In UTC, because a time in the repeated hour never equals one of another zone.
    return (moment if moment.tzinfo else moment.replace(tzinfo=BERLIN)).astimezone(UTC)


def times(*texts):
    return [at(text) for text in texts]


def schedule(start=None, end=None, minutes=0, formula="", **fields):
    return Schedule(
        starting_time=start and time.fromisoformat(start),
        ending_time=end and time.fromisoformat(end),
        minutes_between_runs=minutes,
        next_run_date_formula=formula,
        **{"recurring": True, "time_zone": "Europe/Berlin", **fields},
    )


def one_off(**fields):
    return schedule(recurring=False, **fields)


def assert_runs(plan, after, *expected):
    runs = plan.upcoming(len(expected), at(after))
    assert runs == times(*expected)
    assert all(run.tzinfo is UTC and plan.may_start(run, run) for run in runs)
