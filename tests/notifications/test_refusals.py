"""What a real mail server or webhook refuses: for now or for good, the recipient or one message."""

import pytest
from aiosmtpd.smtp import AuthResult
from django.core.files.base import ContentFile

from django_jobqueue import enqueue, notifications
from django_jobqueue.testing import run_due
from tests.notifications.failing import fail, rows
from tests.support.testapp.objects.outbox import given, given_report

SIX = ["Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot"]


@pytest.fixture
def after(later):
    """Delivers what is due after that time, and returns how many rows still wait."""

    def deliver(**distance):
        later(**distance)
        notifications.deliver_due()
        return rows.exclude(deliver_at=None).count()

    return deliver


def texts(mail_server):
    return "\n".join(mail.get_content() for mail in mail_server.received)


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize("reply", ["550 Not wanted", "554 5.7.1 Not wanted"])
def test_a_permanent_refusal_is_given_up_after_a_week(alerts, mail_server, after, stage, reply):
    mail_server.replies[stage] = reply
    mail_server.start()
    fail(*SIX)
    assert (after(days=6), after(days=2)) == (6, 0)
    assert set(rows.values_list("delivered_at", "delivery_error")) == {
        (None, f"The mail server refused it: {reply}")
    }
    assert mail_server.offered <= 6  # Of a server that takes nothing, no digest is split.


@pytest.mark.parametrize(
    ("stage", "reply"),
    [
        ("HELO", "554 No service here"),
        ("MAIL", "451 Try later"),
        ("MAIL", "530 5.7.0 Authentication required"),
        ("RCPT", "450 Greylisted"),
        ("RCPT", "530 5.7.0 Must issue STARTTLS first"),
        ("DATA", "452 4.3.1 Disk full"),
        ("DATA", "421 Shutting down"),
    ],
)
def test_an_outage_is_never_given_up(alerts, mail_server, after, stage, reply):
    mail_server.replies[stage] = reply
    mail_server.start()
    fail(*SIX)
    assert [after(days=10) for _ in range(12)] == [6] * 12
    assert reply[4:] in rows.first().delivery_error
    mail_server.replies.clear()
    assert (after(minutes=16), len(mail_server.received)) == (0, 1)


def test_a_wrong_password_is_an_outage(alerts, mail_server, after, settings):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"right", handled=False)

    mail_server.start(authenticator=check, auth_require_tls=False)
    settings.EMAIL_HOST_USER, settings.EMAIL_HOST_PASSWORD = "queue", "wrong"
    fail("Alpha")
    assert after(days=120) == 1
    assert "535" in rows.get().delivery_error
    settings.EMAIL_HOST_PASSWORD = "right"
    assert (after(minutes=1), len(mail_server.received)) == (0, 1)


@pytest.mark.parametrize(
    "address", ["ann@example.com, bob@example.com", "ann@", "a@example.com\nBcc: b@example.com"]
)
def test_an_address_that_django_refuses_is_given_up(db, mail_server, after, make_user, address):
    mail_server.start()
    ann = make_user("ann")
    ann.email = address
    ann.save()
    fail("Alpha", user=ann)
    assert (after(days=6), after(days=2), mail_server.offered) == (1, 0, 0)
    assert "Error" in rows.get(delivered_at=None).delivery_error


def test_a_refused_alert_holds_back_no_other(alerts, mail_server, after):
    mail_server.start()
    *_, refused = fail(*SIX, "casino")
    assert [word for word in SIX if word not in texts(mail_server)] == []
    assert mail_server.received[0]["Subject"] == "A job queue notification was refused"
    assert "/jobqueuenotification/" in mail_server.received[0].get_content()
    row = rows.get(delivered_at=None)
    assert (row.entry, row.delivery_error) == (
        refused,
        "The mail server refused it: 550 5.7.1 Looks like spam",
    )
    assert set(rows.exclude(delivered_at=None).values_list("delivery_error", flat=True)) == {""}

    # Nor does it spoil a later digest, or bring a notice at each try.
    mail_server.received.clear()
    after(hours=2)
    fail(*SIX)
    assert [mail["Subject"] for mail in mail_server.received] == ["Job queue digest: Final failure (6)"]
    assert (after(days=6), after(days=1)) == (1, 0)


def test_a_refused_kind_among_many_is_split_off_whole(alerts, mail_server):
    mail_server.start()
    fail(*(f"Invoice {number}: {'timeout' if number % 10 else 'casino'}" for number in range(60)))
    assert (len(mail_server.received), rows.filter(delivered_at=None).count()) == (2, 6)


def test_a_server_that_begins_to_refuse_everything_gets_one_digest_afterwards(alerts, mail_server, after):
    mail_server.start()
    fail("casino")
    mail_server.replies["DATA"] = "550 5.4.5 Daily user sending limit exceeded"
    fail(*["Alpha"] * 60)
    assert mail_server.offered < 25
    mail_server.replies.clear()
    mail_server.received.clear()
    assert (after(minutes=2), len(mail_server.received)) == (1, 1)


def test_refused_alerts_come_as_one_digest_once_the_filter_relents(alerts, mail_server, after):
    mail_server.start()
    fail(*["casino"] * 12)
    assert len(mail_server.received) == 1
    mail_server.filter_reply = None
    assert (after(hours=1), len(mail_server.received)) == (0, 3)


def test_refused_alerts_one_after_another_bring_one_notice(alerts, mail_server, later):
    mail_server.start()
    for _ in range(4):
        fail("casino")
    assert len(mail_server.received) == 1


def test_a_filter_that_only_defers_holds_back_no_other_for_long(alerts, mail_server, after):
    mail_server.filter_reply = "451 4.7.1 Try later"
    mail_server.start()
    fail(*SIX, "casino")
    assert [after(minutes=5) for _ in range(8)] == [7] * 7 + [1]
    assert after(days=120) == 1


def test_an_alert_that_a_webhook_refuses_holds_back_no_other_for_long(alerts, webhook, after):
    alerts["ALERT_EMAILS"] = []
    webhook.start()
    fail(*SIX, "casino")
    assert [after(minutes=5) for _ in range(8)] == [7] * 7 + [1]
    assert [word for word in SIX if word not in str(webhook.received)] == []


def test_a_webhook_that_was_down_for_long_gets_one_digest(alerts, webhook, after):
    alerts["ALERT_EMAILS"] = []
    webhook.status = 503
    webhook.start()
    fail(*SIX)
    assert [after(days=1) for _ in range(10)] == [6] * 10
    webhook.status = 200
    assert (after(minutes=16), len(webhook.received)) == (0, 1)


@pytest.mark.parametrize(
    ("errors", "largest", "has_groups"), [(SIX, 1800, True), ([word * 40 for word in SIX], 1200, False)]
)
def test_a_digest_that_is_too_large_is_shortened(alerts, mail_server, errors, largest, has_groups):
    mail_server.largest = largest
    mail_server.start()
    fail(*errors)
    (mail,) = mail_server.received
    assert mail["Subject"] == "Job queue digest: Final failure (6)"
    assert "/admin/django_jobqueue/jobqueuenotification/" in mail.get_content()
    assert ("Alpha" in mail.get_content()) == has_groups
    assert rows.last().delivery_error == "Shortened. The mail server refused it: 554 Message too big"


def test_an_alert_that_is_too_large_comes_as_a_link(alerts, mail_server):
    mail_server.start(data_size_limit=1500)
    fail("long " * 400)
    (mail,) = mail_server.received
    assert mail["Subject"] == "Job failed: Post invoice"
    assert f"/jobqueuenotification/{rows.get().pk}/change/" in mail.get_content()


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("554 Message too big", "too large"),
        ("554 5.3.4 No", "too large"),
        ("550 Message size exceeds the limit", "too large"),
        ("552 No", "too large"),
        ("552 5.7.0 This kind of file is blocked", "did not take the file"),
        (None, "did not take the file"),
    ],
)
def test_a_report_that_is_refused_comes_as_a_link(db, mail_server, after, monkeypatch, reply, told):
    mail_server.largest, mail_server.size_reply = 5000, reply
    mail_server.start()
    monkeypatch.setitem(given, "returned", ContentFile(b"x" * 10_000))
    enqueue(given_report, email_to="cfo@example.com")
    run_due()
    for _ in range(8 if reply is None else 0):
        after(minutes=5)
    (mail,) = mail_server.received
    assert told in mail.get_content()
    assert "/admin/django_jobqueue/jobqueuereport/" in mail.get_content()
    assert rows.get().delivery_error.startswith("Without the file.")


def test_a_description_that_looks_like_an_encoded_word_stays_text(alerts, mail_server):
    mail_server.start()
    fail("Alpha", description="=?utf-8?q?Paid=0ABcc:_x?=")
    assert mail_server.received[0]["Subject"] == "Job failed: = ?utf-8?q?Paid=0ABcc:_x?="
