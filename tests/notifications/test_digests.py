"""How many messages a flood of failures brings, and what they say."""

from collections import Counter
from datetime import timedelta
from itertools import product
from string import ascii_lowercase

import pytest

from django_jobqueue import clock, enqueue, notifications
from django_jobqueue.models import JobQueueEntry, JobQueueNotification
from django_jobqueue.notifications import deliveries, digests
from django_jobqueue.testing import run_due
from tests.notifications.failing import enqueue_failing, fail, rows
from tests.support.capped import capped
from tests.support.marks import once_per_django
from tests.support.testapp.objects.basic import always_fails
from tests.support.testapp.objects.outbox import bank_import
from tests.support.waiting import wait_for

TIMES = "\N{MULTIPLICATION SIGN}"
POSTING = "Job failed: Post invoice (codeunit outbox.fails_with): RuntimeError:"


def digest_of(errors):
    columns = {"kind": "final_failure", "subject": "Failed", "object_name": "codeunit post", "body": "Text"}
    return digests.digest([JobQueueNotification(pk=n, error=e, **columns) for n, e in enumerate(errors, 1)])


def groups(body):
    """The lines before the first blank one, as counts and errors."""
    lines = body.replace("\r", "").partition("\n\n")[0].splitlines()
    return [(int(line.split()[0]), line.partition("): ")[2]) for line in lines]


@pytest.mark.timeout(400)
def test_500_failures_bring_ten_mails_and_a_digest(runner, alerts, mail_server, monkeypatch):
    mail_server.start()
    commands = [runner("--workers", 1, overrides=mail_server.settings) for _ in range(2)]
    for number in range(1, 11):
        enqueue_failing("The bank is closed.")
        wait_for(lambda number=number: rows.exclude(delivered_at=None).count() == number, 60)
    digest_at = rows.last().delivered_at + timedelta(minutes=5)
    enqueue_failing(*["The bank is closed."] * 400, "The disk is full.", *["The bank is closed."] * 89)
    wait_for(lambda: JobQueueEntry.objects.filter(status="error").count() == 500, 200, "500 failures")
    wait_for(lambda: not rows.filter(deliver_at__lte=clock.now()).exists(), 60, "the alerts to be put off")
    assert [command.stop() for command in commands] == [0, 0]
    assert Counter(rows.values_list("kind", "deliver_at")) == {
        ("final_failure", None): 10,
        ("final_failure", digest_at): 490,
    }
    assert len(mail_server.received) == 10

    monkeypatch.setattr(clock, "offset", timedelta(minutes=5))
    notifications.deliver_due()
    (digest,) = mail_server.received[10:]
    assert digest.get_content().splitlines()[:2] == [
        f"1 {TIMES} {POSTING} The disk is full.",
        f"489 {TIMES} {POSTING} The bank is closed.",
    ]


def test_a_failure_that_arrives_while_others_are_put_off_waits_too(alerts, later, mailoutbox, monkeypatch):
    for _ in range(10):
        fail("Early")
    monkeypatch.setattr(deliveries, "_MOST_ROWS", 2)  # Leaves rows due, as a newcomer would be.
    fail(*["Late"] * 3)
    notifications.deliver_due()
    assert len(mailoutbox) == 10


def test_a_message_that_another_process_is_sending_counts(alerts, later, mailoutbox, monkeypatch):
    for _ in range(9):
        fail("Early")
    with monkeypatch.context() as patch:
        patch.setattr(notifications, "deliver_due", lambda: None)
        fail("Tenth")
    assert deliveries.claim("email:ops@example.com", clock.now())
    fail("Eleventh")
    assert len(mailoutbox) == 9


def test_groups_are_by_object_and_error_and_the_rarest_comes_first(alerts, mailoutbox):
    enqueue_failing(*["Closed."] * 4, *["The printer is on fire."] * 2, "Wrong pin=4711.\nSorry.")
    for _ in range(3):
        enqueue(always_fails)
    run_due()
    assert mailoutbox[0].body.splitlines()[:4] == [
        f"1 {TIMES} {POSTING} Wrong pin=******** Sorry.",
        f"2 {TIMES} {POSTING} The printer is on fire.",
        f"3 {TIMES} Job failed: Always fails (codeunit 70101): RuntimeError: The printer is on fire.",
        f"4 {TIMES} {POSTING} Closed.",
    ]


def test_good_news_comes_last(alerts, mailoutbox, bank_is_closed):
    entry = enqueue(bank_import)
    run_due()
    bank_is_closed(False)
    entry.restart()
    fail(*["Closed."] * 6)
    assert [count for count, _error in groups(mailoutbox[1].body.replace("bank)", "bank): "))] == [6, 1]


def test_errors_that_differ_only_in_their_records_are_one_group():
    errors = [f"Invoice 'N{number}' of 0{number}-2026: HTTP 503" for number in range(400)]
    body = digest_of([*errors[:200], "Invoice 'X' of 1-2026: HTTP 401", *errors[200:]]).body
    assert groups(body) == [(1, "Invoice … of …: HTTP 401"), (400, "Invoice … of …: HTTP 503")]
    assert [error for error in errors[:-1] if error not in body] == []


def test_numbers_that_repeat_are_causes():
    errors = [f"Code {number}" for number in range(8, 0, -1) for _ in range(number)]
    assert groups(digest_of(errors).body) == [(number, f"Code {number}") for number in range(1, 9)]


def words(count):
    return ["".join(letters) for letters in list(product(ascii_lowercase, repeat=4))[:count]]


def test_every_group_is_named_and_an_unusual_exception_comes_first():
    errors = [f"LookupError: No customer {word} {'.' * 200}" for word in words(2000)] + ["OSError: Disk full"]
    assert groups(digest_of(errors).body) == [(1, error) for error in [errors[-1], *errors[:-1]]]


@once_per_django
@pytest.mark.parametrize("error", ["Word {word}", "Invoice {number} " * 25], ids=["all differ", "all alike"])
def test_the_cost_is_linear_at_ten_times_the_largest_digest(error):
    errors = [error.format(word=word, number=number) for number, word in enumerate(words(50_000))]
    assert (
        capped(
            lambda: sum(count for count, _ in groups(digest_of(errors).body)), megabytes=400, cpu_seconds=20
        )
        == 50_000
    )


@pytest.mark.parametrize("piece", ["a", "a-", "1 ", "'", '" ', " "])
def test_the_cost_is_linear_in_the_error(piece):
    assert capped(lambda: len(groups(digest_of([f"x{piece * 200_000}"] * 3).body))) == 1


def test_what_release_1_left_waiting_is_grouped_too(alerts, later, mailoutbox, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(notifications, "deliver_due", lambda: None)
        fail(*["Closed."] * 6, "Odd.")
    rows.update(object_name=None, error=None)
    fail("Closed.")
    assert mailoutbox[0].body.splitlines()[:2] == [
        f"1 {TIMES} {POSTING} Odd.",
        f"7 {TIMES} {POSTING} Closed.",
    ]
