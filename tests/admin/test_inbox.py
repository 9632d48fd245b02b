"""What is unread, and what the pages say of a delivery."""

import re

import pytest
from django.core.files.base import ContentFile

from django_jobqueue import enqueue, notifications
from django_jobqueue.testing import run_due
from tests.admin.pages import url
from tests.notifications.conftest import alerts, later, mail_server  # noqa: F401
from tests.notifications.failing import fail, rows
from tests.support.rows import make_notification
from tests.support.testapp.objects.outbox import given, given_report

# ruff: noqa: F811
LIST = url("changelist", model="notification")


@pytest.fixture
def operator(staff):
    return staff("ops", "view_jobqueuenotification")


def unread(client):
    found = re.search(r'Notifications <span class="jq-unread"[^>]*>([^<]+)', client.get(LIST).text)
    return found and found[1]


@pytest.mark.parametrize("addresses", [[], ["a@example.com", "b@example.com"]])
def test_the_systems_failure_is_unread_until_an_operator_marks_it(alerts, operator, boss, staff, addresses):
    alerts["ALERT_EMAILS"] = addresses
    stranger = staff("stranger")
    first, _second = fail("Alpha", "Bravo")
    assert (unread(operator), unread(boss), unread(stranger)) == ("2", "2", None)
    assert operator.get(LIST).text.count(">New<") == 2

    row = first.notifications.last()
    read = url("read", row.pk, model="notification")
    stranger.post(read)
    assert unread(boss) == "2"
    assert read in operator.get(url("change", row.pk, model="notification")).text
    operator.post(read)
    assert (unread(boss), first.notifications.filter(read_at=None).count()) == ("1", 0)
    boss.post(LIST, {"action": "mark_as_read", "_selected_action": [row.pk for row in rows.all()]})
    assert unread(operator) is None


def test_an_owners_failure_is_unread_only_for_the_owner(alerts, operator, staff):
    ann = staff("ann")
    fail("Alpha", user=ann.user)
    assert (unread(ann), unread(operator)) == ("1", None)
    operator.post(LIST, {"action": "mark_as_read", "_selected_action": [row.pk for row in rows.all()]})
    assert unread(ann) == "1"


def test_own_and_ownerless_ones_share_one_capped_count(operator):
    for number in range(50):
        make_notification(kind="late", body=number)
        make_notification(user=operator.user)
    assert unread(operator) == "99+"
    rows.last().delete()
    assert unread(operator) == "99"


@pytest.mark.parametrize("is_systems", [False, True])
def test_a_refused_report_mail_is_shown_to_its_owner(mail_server, later, staff, monkeypatch, is_systems):
    ann, bob = staff("ann", is_superuser=is_systems), staff("bob")
    mail_server.start()
    monkeypatch.setitem(given, "returned", ContentFile(b"x"))
    enqueue(given_report, email_to="gone@example.com, cfo@example.com", user=None if is_systems else ann.user)
    run_due()
    inbox = ann.get(url("changelist", model="report")).text
    assert re.search("gone@example.com: .*Not sent.*550 No such user.*cfo@example.com: Sent", inbox)
    assert (unread(ann), unread(bob)) == ("1", None)
    assert "550 No such user" in ann.get(LIST).text

    ann.post(url("read", rows.get(delivered_at=None).pk, model="notification"))
    later(hours=1)
    notifications.deliver_due()
    assert (unread(ann), rows.get(delivered_at=None).delivery_attempts) == (None, 2)


def test_a_servers_answer_stays_text(mail_server, boss, monkeypatch):
    mail_server.replies["RCPT"] = '550 <img src="x">'
    mail_server.start()
    monkeypatch.setitem(given, "returned", ContentFile(b"x"))
    enqueue(given_report, email_to="cfo@example.com")
    run_due()
    for page in (LIST, url("changelist", model="report"), url("change", rows.get().pk, model="notification")):
        assert "550 &lt;img src=" in boss.get(page).text


def test_a_message_that_waits_for_a_digest_says_until_when(alerts, later, operator):
    (entry,) = fail("Alpha")
    for _ in range(3):
        entry.restart()
        run_due()
    held = rows.get(delivered_at=None)
    for page in (LIST, url("change", held.pk, model="notification")):
        (until,) = re.findall('Waits for a digest until <time datetime="([^"]+)', operator.get(page).text)
        assert held.deliver_at.fromisoformat(until) == held.deliver_at
    later(hours=1)
    assert "Waiting to be sent" in operator.get(LIST).text
