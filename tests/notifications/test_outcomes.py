"""Who is told what, and how often."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import AnonymousUser
from django.db import transaction
from django.utils import translation

from django_jobqueue import enqueue, enqueue_many, notifications
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueEntry, JobQueueNotification
from django_jobqueue.notifications.outbox import notify_of_outcome
from django_jobqueue.testing import entry_change, run_due
from tests.support.testapp.objects.basic import always_fails, noop
from tests.support.testapp.objects.outbox import bank_import, log_in


@pytest.fixture
def ann(make_user):
    return make_user("ann", email="ann@example.com")


def told():
    return list(JobQueueNotification.objects.order_by("pk").values_list("kind", "recipient"))


def test_a_final_failure_tells_the_owner_and_the_alert_addresses_once(alerts, ann, mailoutbox):
    alerts["ALERT_EMAILS"] = ["ops@example.com", "ANN@example.com"]
    entry = enqueue(always_fails, user=ann, max_attempts=3, description="Print\nBcc: labels")
    run_due()
    entry.refresh_from_db()
    entry.priority = 5
    entry.save()
    entry.set_on_hold()
    run_due()
    assert sorted(mail.to for mail in mailoutbox) == [["ann@example.com"], ["ops@example.com"]]
    assert mailoutbox[0].subject == "Job failed: Print Bcc: labels"
    assert "Attempts: 3 of 3\nError: RuntimeError: The printer is on fire." in mailoutbox[0].body
    assert {row.log_entry for row in entry.notifications.all()} == {entry.last_run}


@pytest.mark.parametrize(
    "site", ["https://erp.example.com", "https://erp.example.com/", "https://example.com/erp"]
)
def test_the_message_links_to_the_run(alerts, mailoutbox, site):
    alerts["SITE_URL"] = site
    enqueue(always_fails)
    (log,) = run_due()
    link = f"{site.rstrip('/')}/admin/django_jobqueue/jobqueuelogentry/{log.pk}/change/"
    assert link in mailoutbox[0].body.splitlines()


@pytest.mark.parametrize("urls", ["django.conf.urls.i18n", "no.such.module", None])
def test_without_an_admin_it_still_goes_out(alerts, mailoutbox, settings, urls):
    settings.ROOT_URLCONF = urls
    enqueue(always_fails)
    (log,) = run_due()
    assert f"Log entry: {log.pk}" in mailoutbox[0].body


def test_only_the_first_success_after_a_final_failure_is_a_recovery(
    alerts, later, bank_is_closed, mailoutbox
):
    enqueue(bank_import, recurring=True, minutes_between_runs=1)
    run_due()
    bank_is_closed(False)
    assert len(run_due(150)) == 2
    assert [mail.subject for mail in mailoutbox] == [
        "Job failed: Import bank statement",
        "Job recovered: Import bank statement",
    ]
    assert "Next occurrence:" in mailoutbox[0].body
    assert "Earlier error: RuntimeError: The bank is closed." in mailoutbox[1].body


def test_a_retry_that_succeeds_tells_nobody(alerts, later, bank_is_closed):
    enqueue(bank_import, max_attempts=2, rerun_delay=10)
    run_due()
    bank_is_closed(False)
    assert [log.status for log in run_due(11)] == ["success"]
    assert told() == []


def test_notify_on_success_tells_only_the_owner_and_not_twice(alerts, ann, bank_is_closed):
    entry = enqueue(bank_import, user=ann, notify_on_success=True)
    run_due()
    JobQueueNotification.objects.all().delete()
    bank_is_closed(False)
    for action in (entry.restart, entry.run_now):
        action()
        run_due()
    entry.refresh_from_db()
    entry.description = "Renamed"
    entry.save()
    assert told() == [("recovered", ann.email), ("recovered", "ops@example.com"), ("success", ann.email)]


def test_with_nobody_to_mail_it_still_shows_in_the_admin(make_user, ann, mailoutbox):
    bob = make_user("bob")
    enqueue_many(always_fails, [{}, {"user": bob}, {"user": ann}])
    ann.is_active = False
    ann.save()
    run_due()
    assert (told(), mailoutbox) == ([("final_failure", "")] * 3, [])
    assert [row.user for row in notifications.visible_to(bob)] == [bob]
    assert notifications.visible_to(make_user("ops", "view_jobqueuenotification")).count() == 3
    assert not notifications.visible_to(AnonymousUser())
    assert not notifications.visible_to(ann)


def test_the_rows_share_the_failures_transaction(alerts):
    entry = enqueue(noop)
    with transaction.atomic(), translation.override("de"):
        claim.refuse(JobQueueEntry.objects.get(), lanes.Claimant(), "No.")
        assert entry.notifications.get().subject == "Job failed: Do nothing"
        transaction.set_rollback(True)
    assert told() == []


def test_ordinary_saves_cost_no_query(db, django_assert_num_queries):
    changes = [
        entry_change(after={"status": "ready"}),
        entry_change({"status": "ready", "notify_on_success": True}, {"status": "in_process"}),
        entry_change({"status": "in_process"}, {"status": "finished", "succeeded_at": "2026-01-01T00:00Z"}),
        entry_change({"status": "in_process", "max_attempts": 2}, {"status": "error", "attempts": 1}),
    ]
    with django_assert_num_queries(0):
        for entry in changes:
            notify_of_outcome(entry)


def test_a_rejected_password_alerts_once_and_is_never_quoted(alerts, mailoutbox):
    entry = enqueue(log_in, parameters={"name": "edi", "word": "hunter2"}, max_attempts=5)
    run_due()
    entry.refresh_from_db()
    entry.parameters = {"name": "edi", "word": "correct"}
    entry.save()
    entry.restart()
    run_due()
    failure, recovery = (mail.body for mail in mailoutbox)
    assert "Attempts: 1 of 5" in failure
    assert '{"name": "edi", "word": "********"}' in failure
    assert "Rejected: ********" in failure
    assert "Rejected: ********" in recovery


def test_an_entry_that_fails_every_minute_sends_a_digest(alerts, later, mailoutbox, bank_is_closed):
    enqueue(bank_import, recurring=True, minutes_between_runs=1)
    assert len(run_due(timedelta(minutes=10, seconds=30))) == 11
    assert len(mailoutbox) == 3
    later(minutes=50)
    notifications.deliver_due()
    assert [mail.subject for mail in mailoutbox[3:]] == ["Job failed: Import bank statement (digest of 8)"]
    assert "The bank is closed." in mailoutbox[3].body

    run_due()
    assert len(mailoutbox) == 4
    # Good news does not wait, and takes along what was held back.
    bank_is_closed(False)
    run_due(60)
    assert [mail.subject for mail in mailoutbox[4:]] == ["Job recovered: Import bank statement (digest of 2)"]
    assert not JobQueueNotification.objects.filter(delivered_at=None)


def test_a_flapping_entry_sends_a_digest_that_ends_with_its_true_state(
    alerts, later, mailoutbox, bank_is_closed
):
    entry = enqueue(bank_import)
    for turn in range(10):
        bank_is_closed(turn % 2 == 0)
        entry.run_now()
        run_due()
    assert len(mailoutbox) == 3
    later(hours=1)
    notifications.deliver_due()
    (digest,) = mailoutbox[3:]
    assert digest.subject == "Job recovered: Import bank statement (digest of 7)"
    assert "Recovered (4), Final failure (3)" in digest.body


def test_many_entries_failing_at_once_make_one_digest(alerts, mailoutbox):
    enqueue_many(always_fails, [{"description": f"Company {number}."} for number in range(25)])
    run_due()
    (digest,) = mailoutbox
    assert digest.subject == "Job queue digest: Final failure (25)"
    assert all(f"Company {number}." in digest.body for number in range(25))


def test_entries_failing_one_after_another_are_slowed_down(alerts, later, mailoutbox):
    for _ in range(14):
        enqueue(always_fails)
        run_due()
    assert len(mailoutbox) == 10
    later(minutes=5)
    notifications.deliver_due()
    assert [mail.subject for mail in mailoutbox[10:]] == ["Job queue digest: Final failure (4)"]
