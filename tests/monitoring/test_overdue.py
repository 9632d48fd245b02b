"""A wait counts from when the entry could first have started, wherever it is shown."""

import os
import time
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from django_jobqueue import clock, enqueue, notifications
from django_jobqueue.models import JobQueueNotification
from django_jobqueue.monitoring import counts, health
from tests.support.rows import ago, make_entry

pytestmark = pytest.mark.django_db

NOOP = ("codeunit", "noop")
DAY = timedelta(days=1)


def is_overdue():
    notifications.alert_late_runs()
    report = health.check()
    return "overdue" in [finding.code for finding in report.problems], JobQueueNotification.objects.exists()


def test_an_earliest_start_in_the_past_is_overdue_only_after_a_wait():
    with time_machine.travel(timezone.now(), tick=False) as traveller:
        enqueue(NOOP, earliest_start=timezone.now() - DAY)
        assert (is_overdue(), health.check().oldest_overdue.seconds) == ((False, False), 0)
        traveller.shift(timedelta(minutes=16))
        assert (is_overdue(), health.check().oldest_overdue.seconds) == ((True, True), 960)


def test_such_an_entry_does_not_hide_one_behind_it_that_is_overdue():
    with time_machine.travel(timezone.now(), tick=False) as traveller:
        late = enqueue(NOOP)
        traveller.shift(timedelta(minutes=20))
        enqueue(NOOP, earliest_start=timezone.now() - DAY)
        oldest = health.check().oldest_overdue
        assert (oldest.id, oldest.seconds, is_overdue()) == (late.pk, 1200, (True, True))


def test_nor_with_naive_times_in_another_zone_than_that_of_the_process(settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    # Django puts it back together with the setting.
    os.environ["TZ"] = "UTC"
    time.tzset()
    with time_machine.travel(time.time(), tick=False) as traveller:
        late = enqueue(NOOP)
        traveller.shift(timedelta(minutes=20))
        enqueue(NOOP, earliest_start=clock.stored_now() - timedelta(hours=1))
        assert health.check().oldest_overdue.id == late.pk


def test_nor_do_many_entries_between_them_that_wait_for_a_prerequisite(monkeypatch):
    monkeypatch.setattr(counts, "_MOST_SEARCHED", 3)
    with time_machine.travel(timezone.now(), tick=False) as traveller:
        never = enqueue(NOOP, earliest_start=timezone.now() + DAY)
        for _ in range(4):
            enqueue(NOOP, run_after=[never])
        traveller.shift(timedelta(minutes=1))
        late = enqueue(NOOP)
        traveller.shift(timedelta(minutes=20))
        enqueue(NOOP, earliest_start=timezone.now() - DAY)
        assert health.check().oldest_overdue.id == late.pk


def test_the_list_agrees(admin_client):
    with time_machine.travel(timezone.now(), tick=False) as traveller:
        enqueue(NOOP, earliest_start=timezone.now() - DAY)
        assert "was due" not in admin_client.get("/admin/django_jobqueue/jobqueueentry/").text
        traveller.shift(timedelta(minutes=2))
        assert "was due" in admin_client.get("/admin/django_jobqueue/jobqueueentry/").text


@pytest.mark.only_on("postgresql")
def test_a_check_leaves_the_callers_session_as_it_was():
    make_entry(status="ready", earliest_start=ago(days=2), last_ready_state=ago(days=1))
    cursor = connection.cursor()

    def session():
        cursor.execute(
            "SELECT current_setting('enable_hashjoin'), current_setting('enable_sort'), COUNT(*) "
            "FROM pg_prepared_statements"
        )
        return cursor.fetchone()

    cursor.execute("SET LOCAL enable_hashjoin = off")
    before = session()
    assert health.check().oldest_overdue
    assert session() == before
