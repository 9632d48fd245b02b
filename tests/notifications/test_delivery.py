"""Delivery to a real mail server and a real webhook."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import openpyxl
import pytest
from django.core.files.base import ContentFile
from django.db import connection

from django_jobqueue import clock, enqueue, notifications
from django_jobqueue.models import JobQueueNotification, JobQueueState
from django_jobqueue.notifications import channels, deliveries, outbox, recipients, sending, wording
from django_jobqueue.testing import run_due
from tests.support import evidence
from tests.support.testapp.objects.basic import always_fails, noop
from tests.support.testapp.objects.outbox import balances, given, given_report
from tests.support.waiting import wait_for, wait_for_status

rows = JobQueueNotification.objects


def post(subject="Alarm"):
    outbox.post(
        JobQueueNotification.Kind.FINAL_FAILURE, wording.Message(subject, "Text"), recipients.of_alert(None)
    )


def deliver_in_a_thread():
    try:
        notifications.deliver_due()
    finally:
        connection.close()


def test_dead_servers_lose_nothing_and_delay_no_job(runner, mail_server, webhook, settings, tmp_path):
    settings.MEDIA_ROOT = str(tmp_path / "media")
    enqueue(always_fails, max_attempts=2)
    enqueue(
        balances, parameters={"until": "2026-03-31"}, report_output_type="xlsx", email_to="cfo@example.com"
    )
    command = runner(overrides=mail_server.settings)
    wait_for(lambda: rows.exclude(delivery_error="").count() == 3)
    wait_for_status(enqueue(noop), "finished")
    assert not rows.exclude(delivered_at=None)
    stored = str(list(rows.values()))

    mail_server.start()
    webhook.start()
    wait_for(lambda: not rows.filter(delivered_at=None), 90)
    assert command.stop() == 0
    mails = {mail["To"]: mail for mail in mail_server.received}
    (hook,) = webhook.received
    assert (len(mail_server.received), hook["title"], hook["type"]) == (
        2,
        "Job failed: Always fails",
        "failure",
    )
    for text in (mails["ops@example.com"].get_content(), hook["message"]):
        assert "Attempts: 2 of 2" in text
        assert "The printer is on fire." in text
    (attachment,) = mails["cfo@example.com"].iter_attachments()
    assert openpyxl.load_workbook(io.BytesIO(attachment.get_content())).active["C2"].value == 12.5
    assert len(evidence.notes("report_ran")) == 1
    assert webhook.SECRET not in stored + command.output


def test_retries_back_off_and_never_give_up(alerts, mail_server, later):
    post()
    waits = []
    for _ in range(14):
        notifications.deliver_due()
        notifications.deliver_due()
        waits.append((clock.aware(rows.get().deliver_at) - clock.now()).total_seconds())
        later(seconds=waits[-1] + 0.01)
    assert waits == pytest.approx([2, 4, 8, 16, 32, 64, 128, 256, 512, *[900] * 5], abs=0.01)
    assert "ConnectionRefusedError" in rows.get().delivery_error
    mail_server.start()
    notifications.deliver_due()
    assert len(mail_server.received) == 1
    assert rows.values_list("deliver_at", "delivery_error", "delivery_attempts").get() == (None, "", 15)


def test_a_refused_address_holds_up_no_other(alerts, mail_server):
    alerts["ALERT_EMAILS"] = ["gone@example.com", "ops@example.com"]
    mail_server.start()
    post("Größe")
    notifications.deliver_due()
    assert [(mail["To"], mail["Subject"]) for mail in mail_server.received] == [("ops@example.com", "Größe")]
    assert "No such user" in rows.get(delivered_at=None).delivery_error


def test_a_hanging_server_holds_up_no_other_and_no_transaction(transactional_db, mail_server, webhook):
    mail_server.hang()
    webhook.start()
    post("First")
    with ThreadPoolExecutor() as pool:
        round_ = pool.submit(deliver_in_a_thread)
        wait_for(lambda: webhook.received)
        post("Second")
        wait_for(lambda: len(webhook.received) == 2)
        assert (
            rows.filter(recipient="ops@example.com", delivery_attempts=0).update(read_at=clock.stored_now())
            == 2
        )
        mail_server.stop()
        round_.result()
    assert rows.filter(deliver_at__isnull=False).count() == 2


@pytest.mark.parametrize(
    ("module", "limit", "error"),
    [(channels, "MAIL_TIMEOUT_SECONDS", "timed out"), (sending, "LONGEST_SEND_SECONDS", "No answer")],
)
def test_a_send_times_out(alerts, mail_server, monkeypatch, module, limit, error):
    monkeypatch.setattr(module, limit, 0.2)
    mail_server.hang()
    post()
    notifications.deliver_due()
    assert error in rows.get(deliver_at__isnull=False).delivery_error


def test_rivals_send_each_message_once(transactional_db, alerts, mail_server):
    alerts["ALERT_EMAILS"] = [f"ops{number}@example.com" for number in range(10)]
    mail_server.start()
    post()
    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: (together.wait(), deliver_in_a_thread()), range(3)))
    assert sorted(mail["To"] for mail in mail_server.received) == alerts["ALERT_EMAILS"]


def test_a_rival_that_read_the_same_row_gets_nothing(alerts, monkeypatch):
    post()
    destination, choose = rows.get().destination, deliveries._one_message

    def choose_while_a_rival_claims(*arguments):
        chosen = choose(*arguments)
        monkeypatch.setattr(deliveries, "_one_message", choose)
        assert deliveries.claim(destination, clock.now())
        return chosen

    monkeypatch.setattr(deliveries, "_one_message", choose_while_a_rival_claims)
    assert deliveries.claim(destination, clock.now()) is None


def test_the_claim_of_a_dead_sender_ends(alerts, later, mailoutbox):
    post()
    deliveries.claim(rows.get().destination, clock.now())
    notifications.deliver_due()
    assert mailoutbox == []
    later(seconds=(deliveries.CLAIM + timedelta(seconds=1)).total_seconds())
    notifications.deliver_due()
    assert len(mailoutbox) == 1


def test_nothing_is_delivered_from_another_environments_database(alerts, mailoutbox):
    post()
    JobQueueState.change(environment="production")
    notifications.deliver_due()
    assert mailoutbox == []
    alerts["ENVIRONMENT"] = "production"
    notifications.deliver_due()
    assert len(mailoutbox) == 1


def test_a_webhook_that_refuses_gets_it_later_even_under_a_new_token(alerts, webhook, later, caplog):
    webhook.status = 503
    webhook.start()
    post()
    notifications.deliver_due()
    assert rows.get(delivered_at=None).recipient == "json:// #1"
    assert webhook.SECRET not in str(list(rows.values())) + caplog.text
    webhook.status, alerts["ALERT_URLS"] = 200, [webhook.url.replace(webhook.SECRET, "new")]
    later(minutes=1)
    notifications.deliver_due()
    assert [message["title"] for message in webhook.received] == ["Alarm"]


def test_what_is_wrong_with_a_url_is_named_and_the_message_kept(alerts, later, monkeypatch):
    def error():
        later(hours=1)
        notifications.deliver_due()
        return rows.get(deliver_at__isnull=False).delivery_error

    alerts["ALERT_URLS"] = ["nosuchservice://s3cr3t"]
    post()
    assert error() == "Apprise does not understand this URL."
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "the alerts extra: pip install 'apprise" in error()
    alerts["ALERT_URLS"] = []
    assert "no longer in JOBQUEUE['ALERT_URLS']" in error()


def test_only_what_can_never_arrive_is_given_up_and_only_after_a_week(alerts, mail_server, later):
    alerts["ALERT_EMAILS"], alerts["ALERT_URLS"] = ["gone@example.com"], ["json://127.0.0.1/removed"]
    post()
    alerts["ALERT_URLS"] = []

    def waiting_after(**distance):
        later(**distance)
        notifications.deliver_due()
        return sorted(rows.exclude(deliver_at=None).values_list("recipient", flat=True))

    assert waiting_after(days=6) == ["gone@example.com", "json:// #1"]
    assert waiting_after(days=2) == ["gone@example.com"]
    post()
    mail_server.start()
    assert waiting_after(hours=1) == ["gone@example.com"]
    assert waiting_after(days=7) == []
    assert not rows.exclude(delivered_at=None)
    assert "No such user" in rows.filter(recipient="gone@example.com").first().delivery_error


def test_a_report_that_the_server_finds_too_large_is_announced(db, mail_server, monkeypatch):
    mail_server.start(data_size_limit=5000)
    monkeypatch.setitem(given, "returned", ContentFile(b"x" * 10_000))
    enqueue(given_report, email_to="cfo@example.com")
    run_due()
    (mail,) = mail_server.received
    assert "too large" in mail.get_content()
    assert rows.get().delivered_at
