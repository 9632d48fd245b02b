"""What holds for any schedule, tried around the oddest clock changes there are."""

from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from django_jobqueue.scheduling import Occurrence, Schedule

CHANGES = [
    ("UTC", "2028-02-29"),
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-04"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-03"),
    ("Pacific/Apia", "2011-12-30"),  # a day that never was
    ("America/Santiago", "2024-04-07"),  # 24:00 back to 23:00
    ("America/Santiago", "2024-09-08"),  # no midnight
    ("America/Havana", "2024-03-10"),
    ("America/Havana", "2024-11-03"),  # two midnights
    ("America/Nuuk", "2025-03-30"),  # 23:00 on to 00:00
]
TIMES = st.none() | st.builds(time, st.sampled_from([0, 1, 2, 3, 12, 23]), st.sampled_from([0, 15, 30, 59]))
CRONS = ["30 2 * * *", "*/20 * * * *", "15 * * * 0", "0,30 0-3,23 * * *", "0 */2 * * *", "0 0 L * *"]
RULES = st.one_of(
    st.fixed_dictionaries({"minutes_between_runs": st.sampled_from([7, 30, 90, 600, 1500])}),
    st.fixed_dictionaries({"minutes_between_runs": st.sampled_from([1440, 2880, 10080])}),
    st.fixed_dictionaries({"next_run_date_formula": st.sampled_from(["1D", "3D", "CW", "WD1", "CM"])}),
    st.fixed_dictionaries({"cron": st.sampled_from(CRONS)}),
    st.fixed_dictionaries({"starting_time": TIMES.filter(bool)}),
)
CALENDARS = st.sampled_from(
    [None, None, lambda day: day.weekday() > 4 and day.day > 7, lambda day: day.day % 5 < 2]
)

quick = settings(
    max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@st.composite
def situations(draw, rules=RULES, calendars=CALENDARS):
    zone, day = draw(st.sampled_from(CHANGES))
    change = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)
    moments = st.integers(-200, 20).map(lambda quarters: change + timedelta(minutes=15 * quarters))
    fields = {
        "days": draw(st.just(frozenset(range(7))) | st.frozensets(st.integers(0, 6), min_size=1)),
        "starting_time": draw(TIMES),
        "ending_time": draw(TIMES),
        "earliest_start": draw(st.none() | moments),
        "is_closed": draw(calendars),
        "on_closed_day": draw(st.sampled_from(["skip", "next", "previous"])),
    }
    return Schedule(recurring=True, time_zone=zone, **fields | draw(rules)), draw(moments)


def step(schedule, now, count=25):
    runs = [schedule.first(now)]
    while len(runs) < count:
        runs.append(schedule.following(Occurrence.load(runs[-1].dump()), runs[-1].at))
    return runs


@quick
@given(situations())
def test_runs_only_move_forward_and_stay_inside_their_window(situation):
    schedule, now = situation
    runs = [run.at for run in step(schedule, now)]
    assert runs[0] >= max(now, schedule.earliest_start or now)
    assert all(earlier < later for earlier, later in pairwise(runs))
    assert all(schedule.next_start(run) == run and schedule.may_start(run, run) for run in runs)


@quick
@given(situations(), st.integers(0, 23), st.sampled_from([0, 0.5, 0.999]))
def test_jumping_and_counting_agree_with_stepping(situation, index, fraction):
    schedule, now = situation
    runs = step(schedule, now)
    ended = runs[index].at + (runs[index + 1].at - runs[index].at) * fraction
    ended = ended.astimezone(ZoneInfo(schedule.time_zone))
    assert schedule.count_between(runs[0], ended) == index
    # However late a run ends, the grid stays where it was.
    assert schedule.following(runs[0], ended).at == runs[index + 1].at
    assert schedule.following(runs[index], ended).at == runs[index + 1].at


@quick
@given(situations(st.fixed_dictionaries({"minutes_between_runs": st.just(30)}), st.none()))
def test_the_window_agrees_with_the_wall_clock_on_ordinary_days(situation):
    schedule, now = situation
    now += timedelta(days=14)
    local = now.astimezone(ZoneInfo(schedule.time_zone))
    opens, closes = schedule.starting_time or time.min, schedule.ending_time or time.max
    today, yesterday = local.weekday() in schedule.days, (local.weekday() - 1) % 7 in schedule.days
    if opens <= closes:
        inside = today and opens <= local.time() <= closes
    else:
        inside = (today and opens <= local.time()) or (yesterday and local.time() <= closes)
    assert (schedule.next_start(now) == now) == inside


@settings(quick, max_examples=50)
@given(st.sampled_from([*CRONS, "5 4 1,15 * 3", "0 9 */2 1-6 1-5"]), st.integers(0, 10**6))
def test_cron_agrees_with_cronsim_where_clocks_never_change(cron, minutes):
    now = datetime(2027, 1, 1, 0, 0, 30, tzinfo=ZoneInfo("Asia/Kolkata")) + timedelta(minutes=minutes)
    theirs = CronSim(cron, now)
    ours = Schedule(recurring=True, cron=cron, time_zone="Asia/Kolkata").upcoming(10, now)
    assert ours == [next(theirs) for _ in range(10)]
