from datetime import timedelta

import pytest
from django.db import connection

from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from tests.support import evidence
from tests.support.rows import make_entry, make_run
from tests.support.waiting import wait_for


def test_every_settable_field_is_written_and_read_back(api, root):
    JobQueueCategory.objects.create(code="POST")
    JobQueueCalendar.objects.create(code="HQ")
    sent = {
        "object_type": "codeunit",
        "object_id": "70101",
        "description": "Nightly",
        "user": root.pk,
        "parameter_string": "  a b\n",
        "parameters": {"n": [1, None]},
        "email_to": "a@example.com",
        "record_type": "auth.user",
        "record_id": str(root.pk),
        "report_output_type": "csv",
        "earliest_start": "2040-01-01T08:00:00Z",
        "expiration": "2050-01-01T08:00:00Z",
        "recurring": True,
        **{
            f"run_on_{day}day": day != "sun"
            for day in ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")
        },
        "minutes_between_runs": 60,
        "starting_time": "08:00:00",
        "ending_time": "18:00:00",
        "cron": "",
        "next_run_date_formula": "CM",
        "time_zone": "Europe/Berlin",
        "inactivity_timeout_minutes": 7,
        "missed_runs": "all",
        "start_within": "01:00:00",
        "calendar": "HQ",
        "on_closed_day": "previous",
        "category": "POST",
        "priority": -3,
        "concurrency_key": "c",
        "partition": "acme",
        "unique_key": "u",
        "unique_for": "1 00:00:00",
        "unique_until": "end",
        "rerun_delay": 10,
        "max_attempts": 4,
        "retry_backoff": True,
        "stop_on_final_failure": True,
        "job_timeout": "00:30:00",
        "expected_duration": "00:05:00",
        "notify_on_success": True,
        "run_after": [str(make_entry().pk)],
    }
    assert set(sent) == {f.name for f in JobQueueEntry._meta.get_fields() if f.editable}
    created = api.post("entries/", {**sent, "object_id": 70101})
    assert created.status_code == 201, created.json()
    shown = api.get(created["Location"]).json()
    assert {name: shown[name] for name in sent} == sent
    assert (shown["status"], shown["object_number"], shown["object_caption"]) == (
        "on_hold",
        70101,
        "Always fails",
    )


def test_defaults_and_the_request_page_apply(api):
    refused = api.post("entries/", {"object_id": "api.dunning"})
    assert "due_before" in refused.json()["parameters"][0]
    body = {"object_id": "api.dunning", "parameters": {"due_before": "2030-01-01"}}
    assert api.post("entries/", body).json()["max_attempts"] == 3
    assert api.post("entries/", {**body, "max_attempts": 1}).json()["max_attempts"] == 1


def test_a_form_post_leaves_the_weekdays_ticked(api):
    body = {"object_id": "noop", "parameters": '{"a": 1}', "expiration": ""}
    shown = api.post("entries/", body, format="multipart").json()
    assert (shown["run_on_monday"], shown["parameters"], shown["expiration"]) == (True, {"a": 1}, None)


@pytest.mark.parametrize("use_tz", [True, False])
def test_what_a_get_returned_can_be_sent_back_and_changes_nothing(api, settings, use_tz):
    settings.USE_TZ, settings.TIME_ZONE = use_tz, "America/New_York"
    entry = make_entry(recurring=True, minutes_between_runs=5, expiration="2050-01-01T12:00:00Z")
    entry.set_status_to_ready()
    make_run(entry)
    shown = api.get(f"entries/{entry.pk}/").json()
    assert shown["expiration"] == "2050-01-01T07:00:00-05:00"
    assert api.patch(f"entries/{entry.pk}/", shown).json() == shown
    entry.refresh_from_db()
    assert (entry.not_before, entry.revision) == (None, 1)


def test_only_edits_change_the_etag_and_a_stale_one_is_refused(api):
    other, url = make_entry(), f"entries/{make_entry().pk}/"
    first = api.get(url)["ETag"]
    assert api.post(f"{url}set-ready/")["ETag"] == first
    second = api.patch(url, {"priority": 1}, HTTP_IF_MATCH=f"W/{first}")["ETag"]
    third = api.patch(url, {"run_after": [other.pk]}, HTTP_IF_MATCH=second)["ETag"]
    assert len({first, second, third}) == 3
    for stale in (first, second, "nonsense"):
        assert api.patch(url, {"priority": 2}, HTTP_IF_MATCH=stale).status_code == 412
        assert api.delete(url, HTTP_IF_MATCH=stale).status_code == 412
    assert api.get(url).json()["priority"] == 1
    assert [event["detail"] for event in api.results(f"{url}events/")] == ["run_after", "priority", ""]
    assert api.delete(url, HTTP_IF_MATCH="*").status_code == 204
    assert api.get(url).status_code == 404


def test_a_circle_is_refused_with_the_rest_of_its_edit(api):
    first, second = make_entry(), make_entry()
    second.run_after.add(first)
    response = api.patch(f"entries/{first.pk}/", {"priority": 9, "run_after": [second.pk]})
    first.refresh_from_db()
    assert (response.status_code, list(response.json()), first.priority) == (400, ["run_after"], 0)


def test_a_deleted_owner_turns_into_the_system_only_on_request(api, make_user):
    url = f"entries/{make_entry(user=(ann := make_user('ann'))).pk}/"
    ann.delete()
    assert api.patch(url, api.get(url).json()).json()["owner_is_gone"] is True
    assert api.patch(url, {"user": None, "owner_name": ""}).json()["owner_is_gone"] is False


def test_actions_answer_with_the_entry_or_409(api, root):
    entry = make_entry(earliest_start="2040-01-01T00:00:00Z")
    steps = [
        *(("wake", "on_hold"), ("stop", 409), ("set-ready", "ready"), ("restart", 409), ("wake", "ready")),
        *(("set-on-hold", "on_hold"), ("restart", "ready"), ("run-now", "ready"), ("reset", 409)),
    ]
    for action, expected in steps:
        response = api.post(f"entries/{entry.pk}/{action}/")
        assert response.json().get("status", response.status_code) == expected, action
    assert set(entry.events.values_list("user", flat=True)) == {root.pk}


def test_a_running_entry_cannot_be_deleted(api):
    entry = make_entry(status="in_process")
    make_run(entry, status="in_process")
    response = api.delete(f"entries/{entry.pk}/")
    assert (response.status_code, "running" in response.json()["detail"]) == (409, True)


def test_the_preview_stores_nothing(api):
    body = {"recurring": True, "next_run_date_formula": "CM", "starting_time": "6:00"}
    shown = api.post("entries/preview/?count=2&after=2031-01-15T00:00:00Z", body).json()
    assert shown["upcoming_runs"] == ["2031-01-31T06:00:00Z", "2031-02-28T06:00:00Z"]
    assert "06:00" in shown["schedule_in_words"]
    assert list(api.post("entries/preview/", {**body, "next_run_date_formula": "1X"}).json()) == [
        "next_run_date_formula"
    ]
    assert not JobQueueEntry.objects.exists()
    saved = make_entry(recurring=True, cron="0 6 1 * *")
    assert api.get(f"entries/{saved.pk}/upcoming-runs/?count=1&after=2031-01-15").json()["upcoming_runs"] == [
        "2031-02-01T06:00:00Z"
    ]


def test_an_entry_with_a_broken_schedule_can_be_read_and_mended(api):
    entry = make_entry(recurring=True, cron="0 6 * * *")
    JobQueueEntry.objects.update(cron="never")
    assert "Invalid" in api.get(f"entries/{entry.pk}/").json()["schedule_in_words"]
    assert api.patch(f"entries/{entry.pk}/", {"cron": "0 7 * * *"}).status_code == 200


def test_run_once_progress_and_stop_under_atomic_requests(transactional_db, api, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    done = api.post(f"entries/{make_entry('api.talkative').pk}/run-once/")
    assert (done.status_code, done.json()["result"], done.json()["output"]) == (
        *(200, {"pages": 5}),
        "first line\nsecond line\n",
    )

    # On SQLite this job keeps every other transaction from beginning.
    entry = make_entry("api.locking", job_timeout=timedelta(seconds=50))
    started = api.post(f"entries/{entry.pk}/run-once/?wait=false")
    assert (started.status_code, started.json()["status"]) == (202, "in_process")
    wait_for(lambda: evidence.notes("started", entry))
    wait_for(lambda: api.get(f"entries/{entry.pk}/").json()["last_run"]["progress_done"] == 1)
    assert api.post(f"entries/{entry.pk}/stop/").status_code == 200
    wait_for(lambda: api.get(started["Location"]).json()["cause"] == "stopped")
