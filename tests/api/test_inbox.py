"""Deliveries and marking as read."""

from datetime import datetime, timedelta

from django.core.files.base import ContentFile

from django_jobqueue import enqueue
from django_jobqueue.testing import run_due
from tests.notifications.conftest import alerts, later, mail_server  # noqa: F401
from tests.notifications.failing import fail, rows
from tests.support.testapp.objects.outbox import given, given_report

# ruff: noqa: F811


def test_an_operator_marks_the_systems_failure_as_read(alerts, make_user, client_of):
    alerts["ALERT_EMAILS"] = ["a@example.com", "b@example.com"]
    fail("Alpha")
    path = f"notifications/{rows.first().pk}/mark-read/"
    assert client_of(make_user("stranger")).post(path).status_code == 404
    operator = client_of(make_user("ops", "view_jobqueuenotification"))
    assert operator.post(path).json()["read_at"]
    assert operator.results("notifications/?unread=true") == []


def test_a_message_that_waits_for_a_digest_says_until_when(alerts, later, api):
    for _ in range(11):
        fail("Alpha")
    held, last_sent, *_ = api.results("notifications/")
    assert last_sent["digest_at"] is None
    waits = datetime.fromisoformat(held["digest_at"]) - datetime.fromisoformat(last_sent["delivered_at"])
    assert waits == timedelta(minutes=5)


def test_a_message_that_waits_for_a_server_waits_for_no_digest(alerts, later, mail_server, api):
    fail("Alpha")
    (row,) = api.results("notifications/")
    assert (bool(row["deliver_at"]), row["digest_at"]) == (True, None)


def test_an_owner_sees_what_became_of_a_reports_mails(mail_server, make_user, client_of, monkeypatch):
    ann = make_user("ann")
    mail_server.start()
    monkeypatch.setitem(given, "returned", ContentFile(b"x"))
    enqueue(given_report, email_to="gone@example.com, cfo@example.com", user=ann)
    run_due()
    (report,) = client_of(ann).results("reports/")
    assert [
        (mail["recipient"], bool(mail["delivered_at"]), mail["delivery_error"]) for mail in report["mails"]
    ] == [
        ("gone@example.com", False, "The mail server refused it: 550 No such user"),
        ("cfo@example.com", True, ""),
    ]
    assert [row["recipient"] for row in client_of(ann).results("notifications/?unread=true")] == [
        "gone@example.com"
    ]
