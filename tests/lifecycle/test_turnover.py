"""Recording and claiming in one transaction: what it costs, and that it stores what single steps store."""

from datetime import UTC, datetime, time, timedelta

import pytest
import time_machine
from django.db import OperationalError, connection, transaction
from django.db.models.signals import post_save
from django.test.utils import CaptureQueriesContext

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.db.base import Backend
from django_jobqueue.db.postgresql import PostgreSQL
from django_jobqueue.job import Progress
from django_jobqueue.lifecycle import claim, lanes, receivers, turnover
from django_jobqueue.lifecycle.claim import NoRun
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry, JobQueueState, tracking
from django_jobqueue.runtime.worker import claimer as claimer_module
from tests.support.staging import claimer as new_claimer
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.django_db(transaction=True)

MONDAY = datetime(2027, 1, 4, 9, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _lanes_are_never_read_again(monkeypatch):
    monkeypatch.setattr(claimer_module, "SAME_LANE_SECONDS", 3600)


def drain(outcome=None, during=lambda run: None, falls_back=False):
    claimer, order = new_claimer(), []
    while (run := claimer.claim()) is not NoRun.NOTHING_DUE:
        while isinstance(run, tuple):
            order.append(run.entry.description)
            during(run)
            run = claimer.record(run, outcome or Outcome(output=""), and_claim=True)[1]
    assert bool(claimer.fallbacks) == falls_back
    return order


def comparable(values):
    return {name: value for name, value in values.items() if name not in ("id", "entry_id", "open_for")}


def everything_stored(fields, outcome, late, between, falls_back=False):
    saves, open_rows = [], []

    def note(instance, **kwargs):
        before = instance.previous and comparable(tracking.current(instance.previous))
        saves.append(
            (before, comparable(tracking.current(instance)), kwargs["created"], kwargs["update_fields"])
        )

    def during(run):
        row = JobQueueLogEntry.objects.values().get(open_for=run.entry.pk)
        assert row.pop("lease_until") > 0
        open_rows.append((comparable(row), run.info[1:], comparable(tracking.current(run.entry))))
        between(JobQueueEntry.objects.get(pk=run.entry.pk))

    post_save.connect(note, JobQueueEntry)
    try:
        with time_machine.travel(MONDAY, tick=False) as traveller:
            enqueue_many(noop, [fields] * 6)
            traveller.shift(late)
            drain(outcome, during, falls_back)
    finally:
        post_save.disconnect(note, JobQueueEntry)
    rows = [
        list(map(comparable, m.objects.order_by("pk").values())) for m in (JobQueueEntry, JobQueueLogEntry)
    ]
    JobQueueLogEntry.objects.all().delete()
    JobQueueEntry.objects.all().delete()
    return rows, open_rows, saves


def nothing(entry):
    pass


def rename(entry):
    entry.description = "Renamed during the run"
    entry.save()


RICH = Outcome(result={"a": [1, "é", None]}, output="100% 'done'\n", progress=Progress(2, 3, "two"))
PLAIN, IDLE, AT_ONCE = Outcome(output=""), Outcome(output="", nothing_to_do=True), timedelta()
EVERY_HOUR = {"recurring": True, "minutes_between_runs": 60}

CASES = {
    "one-off": ({}, PLAIN, AT_ONCE, nothing),
    "parameters and result": (
        {"parameters": {"a": 1.5}, "parameter_string": "%s ' \\"},
        RICH,
        AT_ONCE,
        nothing,
    ),
    "category and owner": ({"category": "FREE", "priority": 7, "user_id": 77}, PLAIN, AT_ONCE, nothing),
    "limited category": ({"category": "ONE"}, PLAIN, AT_ONCE, nothing),
    "keys": ({"concurrency_key": "k", "unique_key": "u"}, PLAIN, AT_ONCE, nothing),
    "unique key": ({"unique_key": "u"}, PLAIN, AT_ONCE, nothing),
    "recurring": (EVERY_HOUR, PLAIN, AT_ONCE, nothing),
    "idle": (EVERY_HOUR, IDLE, AT_ONCE, nothing),
    "after an outage": (EVERY_HOUR, PLAIN, timedelta(hours=3), nothing),
    "catching up": ({**EVERY_HOUR, "missed_runs": "all"}, PLAIN, timedelta(hours=2), nothing),
    "window closed": ({"ending_time": time(10)}, PLAIN, timedelta(hours=3), nothing),
    "expired": ({"expiration": MONDAY + timedelta(hours=1)}, PLAIN, timedelta(hours=3), nothing),
    "failure": ({"max_attempts": 2}, Outcome(cause="exception", message="No."), AT_ONCE, nothing),
    "held during the run": (EVERY_HOUR, PLAIN, AT_ONCE, JobQueueEntry.set_on_hold),
    "edited during the run": ({}, PLAIN, AT_ONCE, rename),
}


def refuse(*arguments, **options):
    raise OperationalError("Not this time.")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("no_pause_for_writers")
def test_single_steps_store_and_send_the_same(case, monkeypatch, django_user_model):
    django_user_model.objects.create(pk=77, username="ann")
    JobQueueCategory.objects.create(code="FREE")
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
    joined = everything_stored(*CASES[case])
    monkeypatch.setattr(turnover, "commit", refuse)
    monkeypatch.setattr(PostgreSQL, "sender", Backend.sender)
    # Maintenance expires and puts off nothing here, so every case claims at least once.
    assert joined == everything_stored(*CASES[case], falls_back=True)


def test_a_fallback_is_logged_with_its_cause_and_count(monkeypatch, caplog):
    enqueue_many(noop, [{}] * 3)
    monkeypatch.setattr(turnover, "commit", refuse)
    assert len(drain(falls_back=True)) == 3
    assert [message.partition("after an error ")[2] for message in caplog.messages] == [
        f"({count} so far): OperationalError('Not this time.')" for count in (1, 2, 4)
    ]


@pytest.fixture
def only_a_quiet_receiver(monkeypatch):
    """The test project's own has work to do after each commit."""
    heard = []
    everyone = receivers.connected

    def connected(signal):
        return [
            *filter(receivers.is_own, everyone(signal)),
            lambda instance, **kwargs: heard.append(instance),
        ]

    monkeypatch.setattr(receivers, "connected", connected)
    return heard


RETRIED = Outcome(cause="exception", message="No.")

#: Fields and outcome; then round trips per job on PostgreSQL, and statements elsewhere.
COSTS = {
    "plain": (lambda number: {}, PLAIN, 2, 10),
    "recurring": (lambda number: EVERY_HOUR, PLAIN, 2, 10),
    "owned": (lambda number: {"user_id": 77, "category": "FREE"}, PLAIN, 2, 10),
    "limited category": (lambda number: {"category": "ONE"}, PLAIN, 2, 11),
    "one key": (lambda number: {"concurrency_key": "k"}, PLAIN, 3, 11),
    "a key each": (lambda number: {"concurrency_key": str(number)}, PLAIN, 2, 10),
    "retried later": (lambda number: {"max_attempts": 2, "rerun_delay": 600}, RETRIED, 3, 10),
}


@pytest.mark.parametrize("case", COSTS)
def test_what_a_job_costs_with_a_receiver(only_a_quiet_receiver, django_user_model, case):
    fields, outcome, joined, one_by_one = COSTS[case]
    django_user_model.objects.create(pk=77, username="ann")
    JobQueueCategory.objects.create(code="FREE")
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)

    def statements(jobs):
        enqueue_many(noop, map(fields, range(jobs)))
        with CaptureQueriesContext(connection) as queries:
            assert len(drain(outcome)) == jobs
        # Django notes these even when it has nothing to send.
        unsent = ("BEGIN", "COMMIT") if connection.vendor == "postgresql" else ()
        return len(
            [query for query in queries if query["sql"] not in unsent and "PREPARE" not in query["sql"]]
        )

    assert (statements(30) - statements(10)) / 20 == (
        joined if connection.vendor == "postgresql" else one_by_one
    )
    assert len(only_a_quiet_receiver) >= 40 * 3


def test_a_receiver_sees_the_rows_as_written_and_the_usual_planner(only_a_quiet_receiver, monkeypatch):
    seen = []

    def look(instance, **kwargs):
        runs = JobQueueLogEntry.objects.filter(entry=instance.pk).values_list("status", flat=True)
        seen.append((instance.status, JobQueueEntry.objects.get(pk=instance.pk).status, *runs))
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT name FROM pg_settings WHERE setting <> reset_val AND name ~ 'enable|jit|plan'"
                )
                assert cursor.fetchall() == []
        seen.append("went on")

    enqueue_many(noop, [{}] * 2)
    monkeypatch.setattr(receivers, "connected", lambda signal: [look])
    drain()
    assert seen == [("in_process",) * 3, "went on", ("finished", "finished", "success"), "went on"] * 2


def test_what_a_receiver_does_about_a_success_decides_what_starts_next(monkeypatch):
    _first, second, _third = enqueue_many(noop, [{"description": name} for name in "abc"])

    def hold_the_next(instance, **kwargs):
        if (instance.description, instance.status) == ("a", "finished"):
            second.set_on_hold()

    monkeypatch.setattr(receivers, "connected", lambda signal: [hold_the_next])
    assert drain() == ["a", "c"]


def test_work_after_a_commit_comes_before_the_next_claim(monkeypatch):
    enqueue_many(noop, [{}] * 3)
    running = []

    def after_success(instance, **kwargs):
        if instance.status == "finished":
            transaction.on_commit(lambda: running.append(JobQueueLogEntry.objects.open().count()))

    monkeypatch.setattr(receivers, "connected", lambda signal: [after_success])
    drain()
    assert running == [0, 0, 0]


@pytest.mark.only_on("postgresql")
def test_enqueue_costs_one_statement(no_project_receivers, django_assert_num_queries):
    with django_assert_num_queries(1):
        enqueue(noop, parameters={"a": 1})


def test_order_holds_across_lanes(no_project_receivers):
    for code in "AB":
        JobQueueCategory.objects.create(code=code)
    for name, category, priority in [
        ("2", "A", 0),
        ("3", "B", 0),
        ("4", "A", 0),
        ("6", None, -1),
        ("1", "B", 5),
    ]:
        enqueue(noop, description=name, category=category, priority=priority)
    enqueue(noop, description="5")
    assert drain() == list("123456")


def test_an_entry_that_a_success_frees_goes_first_under_the_same_key(no_project_receivers):
    first = enqueue(noop, description="a", concurrency_key="k")
    enqueue(noop, description="b", concurrency_key="k", run_after=first)
    enqueue(noop, description="c", concurrency_key="k")
    enqueue(noop, description="d")
    assert drain() == list("abcd")


def test_a_higher_priority_overtakes_in_the_middle_of_a_lane(no_project_receivers):
    enqueue_many(noop, [{"description": name} for name in "abc"])

    def during(run):
        if run.entry.description == "a":
            enqueue(noop, description="urgent", priority=1)

    assert drain(during=during) == ["a", "urgent", "b", "c"]


@pytest.mark.parametrize(
    "halt",
    [lambda: JobQueueState.change(paused=True), lambda: JobQueueCategory.objects.update(on_hold=True)],
    ids=["pause", "category hold"],
)
def test_a_halt_applies_in_the_middle_of_a_lane(no_project_receivers, halt):
    JobQueueCategory.objects.create(code="A")
    enqueue_many(noop, [{"description": name, "category": "A"} for name in "abc"])
    assert drain(during=lambda run: halt()) == ["a"]


def test_an_outcome_cannot_overwrite_a_recovered_run(no_project_receivers):
    entry, claimer = enqueue(noop), new_claimer()
    run = claimer.claim()
    new_claimer().record(run, Outcome(cause="lost"), and_claim=False)
    assert claimer.record(run, Outcome(), and_claim=True) == (None, None)
    entry.refresh_from_db()
    assert (entry.status, entry.last_run.cause) == ("error", "lost")


def test_a_claim_whose_commit_was_not_heard_of_is_taken_up(no_project_receivers, monkeypatch):
    entry, claimer = enqueue(noop), new_claimer()
    commit = turnover.commit

    def commit_and_break(*arguments, **options):
        commit(*arguments, **options)
        raise OperationalError("The connection was lost.")

    second = enqueue(noop)
    monkeypatch.setattr(turnover, "commit", commit_and_break)
    run = claimer.claim()
    assert run.info.log_id == entry.log_entries.get().pk
    monkeypatch.setattr(
        claimer, "_position", lanes.Position(lanes.due_lanes(claimer.claimant, datetime.now(UTC))[0])
    )
    assert claimer.record(run, Outcome(), and_claim=True) == (None, None)
    assert claimer.claim().info.log_id == second.log_entries.get().pk
    assert [each.log_entries.get().status for each in (entry, second)] == ["success", "in_process"]


def test_a_lane_holds_plain_numbers_on_every_database():
    JobQueueCategory.objects.create(code="A", max_concurrency=2)
    enqueue(noop, category="A", priority=3)
    (lane,) = lanes.due_lanes(lanes.Claimant(), datetime.now(UTC))
    assert repr((lane.priority, lane.limit)) == "(3, 2)"


@pytest.mark.parametrize(
    "change",
    [
        lambda: JobQueueState.change(paused=True),
        lambda: JobQueueCategory.objects.update(on_hold=True),
        lambda: JobQueueCategory.objects.update(max_concurrency=1),
    ],
    ids=["pause", "category hold", "new limit"],
)
def test_a_claim_does_not_trust_lanes_that_were_read_earlier(change):
    JobQueueCategory.objects.create(code="A")
    enqueue(noop, category="A")
    (lane,) = lanes.due_lanes(claimant := lanes.Claimant(), datetime.now(UTC))
    change()
    with transaction.atomic():
        assert claim.start_next(claimant, lane) is NoRun.NOTHING_DUE


def test_a_success_is_heard_once_when_the_next_entry_is_unusual():
    heard = []

    def note(instance, **kwargs):
        heard.append((instance.description, instance.status))

    enqueue(noop, description="a", **EVERY_HOUR)
    JobQueueEntry.objects.create(object_id="noop", description="b").run_now()
    post_save.connect(note, JobQueueEntry)
    try:
        drain()
    finally:
        post_save.disconnect(note, JobQueueEntry)
    assert heard == [("a", "in_process"), ("a", "ready"), ("b", "in_process"), ("b", "finished")]
