"""On SQLite, nobody waits for a job's transaction without being told."""

import pytest
from django.db import connection
from django.test import Client

from django_jobqueue import enqueue
from django_jobqueue.db import run_notes
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.monitoring import write_lock
from tests.admin.pages import url
from tests.support.rows import ago, make_entry, make_report, make_run
from tests.support.testapp.objects.basic import noop

pytestmark = [pytest.mark.only_on("sqlite"), pytest.mark.django_db(transaction=True)]


@pytest.fixture
def lock(monkeypatch, settings):
    """Takes the lock as a job would, on a connection of its own."""
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django_jobqueue.middleware.WriteLockMiddleware"]
    monkeypatch.setattr(write_lock, "PATIENCE_SECONDS", 0.1)
    other = connection.copy()
    other.inc_thread_sharing()

    def take(mode="IMMEDIATE"):
        other.cursor().execute(f"BEGIN {mode}")
        return other

    yield take
    other.close()


def run_of(object_id):
    entry = make_entry(object_id, description=f"Job {object_id}", status="in_process")
    return make_run(entry, ago(minutes=3), status="in_process", object_id=object_id, lease_until=2e10)


@pytest.mark.parametrize("atomic_requests", [False, True])
def test_a_login_is_told_to_wait_but_not_for_whom(lock, make_user, monkeypatch, atomic_requests):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", atomic_requests)
    make_user("ann", is_staff=True)
    run_of("console.locker")
    holder = lock()
    login = {"username": "ann", "password": "ann"}
    response = Client().post("/admin/login/", login)
    assert response.status_code == 503
    assert "A background job has been running for 3 min" in response.text and "locker" not in response.text
    as_json = Client().post("/admin/login/", login, headers={"Accept": "application/json"})
    assert "A background job" in as_json.json()["detail"]
    holder.close()
    assert Client().post("/admin/login/", login).status_code == 302


def test_a_button_names_the_job_and_a_report_still_downloads(lock, boss, settings):
    settings.MIDDLEWARE = settings.MIDDLEWARE[:-1]
    run_of("noop")
    run, entry, report = run_of("console.locker"), enqueue(noop), make_report(user=boss.user)
    lock()
    for action in ("set_on_hold", "run_once"):
        response = boss.post(url("action", entry.pk, action))
        assert response.status_code == 503
        assert "“Job console.locker” has been running" in response.text and "Job noop" not in response.text
        assert url("change", run.pk, model="logentry") in response.text
    assert "in one transaction" in boss.get(url("changelist")).text
    assert b"".join(boss.get(url("download", report.pk, model="report")).streaming_content) == b"a,b\n"


def test_the_stop_of_another_job_is_reported_and_prolongs_no_wait(lock, boss, monkeypatch):
    monkeypatch.setattr(write_lock, "_STOPPING_SECONDS", float("inf"))
    run_of("console.locker")
    other = run_of("noop")
    lock()
    try:
        response = boss.post(url("action", other.entry_id, "stop"))
        assert run_notes.stop_requested(other.pk)
    finally:
        run_notes.discard(other.pk)
    assert response.status_code == 503 and "“Job noop” has been told to stop." in response.text
    assert "could not be completed" not in response.text and "It is probably this job" in response.text


def test_a_job_that_is_not_atomic_is_only_a_possible_cause(lock, boss):
    entry = run_of("noop").entry
    lock()
    text = boss.post(url("action", entry.pk, "set_on_hold")).text
    assert "It may be another program" in text and "probably" not in text


def test_a_lock_that_keeps_readers_out_gets_a_page_too(lock, boss):
    lock("EXCLUSIVE")
    response = boss.get(url("changelist"))
    assert response.status_code == 503 and "usually a job in one long transaction" in response.text


def test_a_lock_that_is_no_jobs_is_waited_for(lock, boss, monkeypatch):
    entry = enqueue(noop)
    holder = lock()
    check = write_lock._check

    def check_and_let_go(waited):
        check(waited)
        holder.close()

    monkeypatch.setattr(write_lock, "_check", check_and_let_go)
    assert boss.post(url("action", entry.pk, "set_on_hold")).status_code == 302
    assert JobQueueEntry.objects.get().status == "on_hold"
