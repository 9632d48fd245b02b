import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue import clock, db, enqueue, enqueue_many, notifications
from django_jobqueue.db import transactions
from django_jobqueue.lifecycle import claim, lanes, maintenance
from django_jobqueue.models import (
    JobQueueCategory,
    JobQueueEntry,
    JobQueueLogEntry,
    JobQueueNotification,
    JobQueueState,
)
from django_jobqueue.testing import run_due
from tests.support.testapp.objects.basic import always_fails, noop

pytestmark = pytest.mark.usefixtures("alerts")


def alerted():
    notifications.alert_late_runs()
    return [row.entry for row in JobQueueNotification.objects.filter(kind="late").order_by("pk")]


def start_next():
    with transactions.write():
        claimant = lanes.Claimant()
        return claim.start_next(claimant, lanes.due_lanes(claimant, clock.now())[0])


def test_one_alert_per_late_occurrence(later, mailoutbox):
    entry = enqueue(noop, recurring=True, minutes_between_runs=120, priority=-100)
    enqueue(noop, earliest_start=clock.stored(clock.now() + timedelta(days=1)))
    later(minutes=14)
    assert alerted() == []
    later(minutes=2)
    assert alerted() == [entry]
    later(minutes=30)
    assert alerted() == [entry]
    run_due()
    assert mailoutbox[0].subject == "Job is late: Do nothing"
    assert "No dispatcher is running." in mailoutbox[0].body
    later(hours=2)
    assert alerted() == [entry, entry]


def test_the_setting_sets_the_patience_or_turns_it_off(alerts, later):
    entry = enqueue(noop, category=JobQueueCategory.objects.create(code="EDI"))
    later(seconds=61)
    alerts["LATE_AFTER_SECONDS"] = None
    assert alerted() == []
    alerts["LATE_AFTER_SECONDS"] = 60
    assert alerted() == [entry]


def test_what_waits_on_purpose_is_not_late(later):
    held = enqueue(noop)
    held.set_on_hold()
    enqueue(noop, run_after=[held])
    category = JobQueueCategory.objects.create(code="EDI", on_hold=True)
    in_category = enqueue(noop, category=category)
    later(hours=5)
    assert alerted() == []
    category.on_hold = False
    category.save()
    assert alerted() == []
    later(minutes=16)
    assert alerted() == [in_category]


def test_nothing_is_late_in_a_paused_or_foreign_queue(later):
    entry = enqueue(noop)
    JobQueueState.change(paused=True)
    later(hours=5)
    assert alerted() == []
    JobQueueState.change(paused=False)
    assert alerted() == []
    later(minutes=16)
    JobQueueState.change(environment="production")
    assert alerted() == []
    JobQueueState.change(environment="")
    assert alerted() == [entry]


def test_a_failed_recurring_entry_is_late_when_no_dispatcher_revives_it(later):
    entry = enqueue(always_fails, recurring=True, minutes_between_runs=60)
    enqueue(always_fails)
    enqueue(always_fails, recurring=True, minutes_between_runs=60, stop_on_final_failure=True)
    run_due()
    later(minutes=76)
    assert alerted() == [entry]
    with transactions.write():
        maintenance.expire_and_resume()
    later(minutes=16)
    assert alerted() == [entry]


def test_one_alert_per_overlong_run(later):
    entry = enqueue(noop, expected_duration=timedelta(minutes=5))
    enqueue(noop)
    run, _ = start_next(), start_next()
    later(minutes=4)
    assert alerted() == []
    later(minutes=2)
    assert alerted() == alerted() == [entry]
    row = JobQueueNotification.objects.get()
    assert (row.subject, row.log_entry_id) == ("Job is running long: Do nothing", run.info.log_id)
    assert "Expected duration: 5 min" in row.body


def test_a_run_that_nobody_recovers_is_reported():
    entry = enqueue(noop)
    start_next()
    assert alerted() == []
    JobQueueLogEntry.objects.update(lease_until=db.DatabaseClock() - 901.0)
    assert alerted() == [entry]
    assert "fallen silent" in JobQueueNotification.objects.get().body


@pytest.mark.django_db(transaction=True)  # a transaction of the test's would add savepoints to the count
def test_a_backlog_is_one_message_however_long_it_lasts(later, mailoutbox):
    enqueue_many(noop, [{}] * 1000)
    later(minutes=16)
    for _ in range(3):
        assert len(alerted()) == 20
        notifications.deliver_due()
        later(minutes=40)
    (digest,) = mailoutbox
    assert "More than 20 jobs are late" in digest.body

    with CaptureQueriesContext(connection) as queries:
        notifications.alert_late_runs()
    assert len(queries) < 15
    newcomer = enqueue(noop)
    later(minutes=16)
    assert alerted()[20:] == [newcomer]


def test_rivals_raise_one_alert(transactional_db, later):
    enqueue_many(noop, [{}] * 3)
    later(minutes=16)
    together = threading.Barrier(4)

    def patrol(_):
        together.wait()
        try:
            notifications.alert_late_runs()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(patrol, range(4)))
    assert [entry.notifications.count() for entry in JobQueueEntry.objects.all()] == [1, 1, 1]


def test_cron_raises_the_alert_when_no_dispatcher_is_alive(manage, alerts, mail_server, monkeypatch):
    monkeypatch.setattr(clock, "offset", timedelta(hours=-1))
    enqueue(noop)
    mail_server.start()
    for _ in range(2):
        manage("jobqueue", "health", "--notify", overrides=mail_server.settings).wait()
        assert [mail["Subject"] for mail in mail_server.received] == ["Job is late: Do nothing"]


def test_one_alert_when_a_prerequisite_will_never_succeed(later):
    cancelled = enqueue(noop, delay=86400, description="Import")
    expiring = enqueue(noop, delay=60, expiration=clock.stored(clock.now() + timedelta(minutes=2)))
    first, second, held = [enqueue(noop, run_after=needed) for needed in (cancelled, expiring, cancelled)]
    held.set_on_hold()
    assert alerted() == []
    cancelled.cancel()
    assert alerted() == [first]
    assert "“Import” (Cancelled)" in first.notifications.get().body
    later(minutes=30)
    run_due()
    assert alerted() == alerted() == [first, second]
