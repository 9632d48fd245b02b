"""Debouncing, snoozes, checkpoints and cancels: the example's jobs, with real processes and `run_due()`."""

import os
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

import psutil
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.models import Count

from django_jobqueue import clock, enqueue
from django_jobqueue.lifecycle import checkpoints, maintenance
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification
from django_jobqueue.testing import run_due
from example_project.closing import long_running as example
from example_project.closing.models import Company, JournalLine, LedgerLine
from tests.support import evidence
from tests.support.commands import database_settings
from tests.support.driver import fresh, logged
from tests.support.faults import state, wait_until_drained
from tests.support.testapp.models import Note
from tests.support.testapp.objects import long_running as staged
from tests.support.testapp.objects.basic import noop
from tests.support.waiting import wait_for, wait_for_status

DAY = date(2027, 1, 4)
ROWS = int(os.environ.get("JOBQUEUE_TEST_IMPORT_ROWS", 2000))
REPEATABLE_READ = {"postgresql": 3, "mysql": "repeatable read"}


@pytest.fixture
def company(transactional_db):
    return Company.objects.create(code="N", name="North")


@pytest.fixture
def journal_file(settings, tmp_path):
    settings.MEDIA_ROOT = str(tmp_path)
    rows = "".join(f"{DAY},{number},1.00\n" for number in range(ROWS))
    return default_storage.save("journal.csv", ContentFile(rows))


@pytest.fixture
def options(request, transactional_db):
    """Of the connections of this process, and for those of a runner."""
    usual = connection.settings_dict["OPTIONS"]
    # With the default of 5 s, one of eight writers can starve on a busy machine.
    own = {"timeout": 60} if connection.vendor == "sqlite" else {}
    if request.param == "repeatable read":
        own["isolation_level"] = REPEATABLE_READ[connection.vendor]
    connection.close()
    connection.settings_dict["OPTIONS"] = usual | own
    yield own
    connection.close()
    connection.settings_dict["OPTIONS"] = usual


def middleware(function):
    return {"MIDDLEWARE": [f"{function.__module__}.{function.__name__}"]}


def halted(times=1):
    """The job's process."""
    notes = wait_for(lambda: evidence.notes("halted")[times - 1 :], 90, "the job to halt")
    return psutil.Process(notes[0]["pid"])


def book(company, amount):
    return example.book(company, DAY, "B", Decimal(amount))


def accrual():
    return LedgerLine.objects.get(document=example.ACCRUAL).amount


def invoice(company, document):
    return JournalLine.objects.create(company=company, posting_date=DAY, document=document, amount=5)


def paid():
    return list(LedgerLine.objects.filter(amount__lt=0).values_list("document", flat=True))


def assert_each_row_once():
    counts = JournalLine.objects.aggregate(rows=Count("pk"), documents=Count("document", distinct=True))
    assert counts == {"rows": ROWS, "documents": ROWS}


@pytest.mark.parametrize(
    "options",
    ["default", pytest.param("repeatable read", marks=pytest.mark.only_on(*REPEATABLE_READ))],
    indirect=True,
)
def test_two_hundred_bookings_share_their_recalculations(options, company, runner, race):
    runner(overrides={"DATABASES": {"default": database_settings(OPTIONS=options)}})
    wait_for_status(book(company, 0), "finished", 60)

    def clerk(first):
        for amount in range(first, first + 40, 8):
            book(company, amount)

    for booked in range(0, 200, 40):
        assert race(*(partial(clerk, booked + first) for first in range(1, 9))) == [None] * 8
        # Without a gap the holder is always locked, and no booking would meet a run.
        wait_for(lambda: not JobQueueEntry.objects.filter(status="ready").exists(), 90)
    wait_until_drained()
    runs = list(JobQueueLogEntry.objects.values_list("status", flat=True))
    print(f"{len(runs) - 1} runs for 200 bookings")
    assert (accrual(), set(runs)) == (sum(range(201)), {"success"})
    # On PostgreSQL, a caller whose snapshot is older than the holder gets an entry of its own.
    assert len(runs) < (200 if "isolation_level" in options else 150)


def test_a_booking_during_the_run_and_one_that_commits_late_are_both_counted(company, runner, race):
    first = book(company, 1)
    runner(jobqueue=middleware(staged.halt_before_the_first_write))
    halted()
    second = book(company, 2)
    # The other worker has passed over it, or it would not have come to this one.
    wait_for_status(enqueue(noop), "finished")
    assert second != first and state(second) == ("ready", 0, [])
    if connection.vendor == "sqlite":
        # Nothing can start or end beside a writer.
        assert book(company, 4) == second
        evidence.open_gate()
    else:
        with transaction.atomic():
            assert book(company, 4) == second
            evidence.open_gate()
            wait_for_status(first, "finished")
            assert race(lambda: wait_for_status(enqueue(noop), "finished").status) == ["finished"]
            assert state(second) == ("ready", 0, [])
    wait_for_status(second, "finished")
    assert accrual() == 7


def test_a_payment_waits_for_its_approval_or_raises_one_alert(company, runner):
    approved, forgotten = invoice(company, "A"), invoice(company, "F")
    payments = [example.order_payment(each) for each in (approved, forgotten)]
    runner("--workers", 1, jobqueue={"ALERT_EMAILS": ["ops@example.com"]})
    for payment in payments:
        assert state(wait_for_status(payment, "on_hold_inactive", 60)) == ("on_hold_inactive", 0, [""])
    assert "Waiting for the approval of A." in payments[0].why_not_starting()
    assert not JobQueueNotification.objects.exists()

    example.approve(approved)
    wait_for_status(payments[0], "finished")
    assert logged(payments[0], "attempt") == [1, 1]

    JobQueueEntry.objects.filter(pk=payments[1].pk).update(expiration=clock.now())
    assert "expired while it was snoozed" in wait_for_status(payments[1], "error").error_message
    alerts = JobQueueNotification.objects.values_list("kind", flat=True)
    assert (list(alerts), logged(payments[1], "snoozed"), paid()) == (["final_failure"], [True], ["PAY A"])


def test_an_import_outlives_a_deploy_and_two_kills(company, journal_file, runner):
    entry = example.import_journal.using(rerun_delay=0).enqueue(company, journal_file)
    start = partial(
        runner,
        "--workers",
        1,
        jobqueue=middleware(staged.halt_the_import),
        env={"JOBQUEUE_TEST_IMPORT_ROWS": str(ROWS)},
    )
    old = start()
    halted(1)
    assert old.stop() == 0
    assert (state(entry), JournalLine.objects.count()) == (("ready", 0, ["shutdown"]), ROWS // 4)

    doomed = start()
    halted(2)
    doomed.kill()
    assert JournalLine.objects.count() == ROWS // 2 - example.ROWS_PER_COMMIT
    # Instead of waiting for the lease to end.
    JobQueueLogEntry.objects.open().update(lease_until=0)
    maintenance.recover_runs([entry.last_run.pk])

    start()
    halted(3).kill()
    assert entry.get_result(90) == ROWS
    assert (logged(entry, "cause"), logged(entry, "attempt")) == (
        ["shutdown", "lost", "crash", ""],
        [1, 1, 2, 3],
    )
    assert_each_row_once()


def test_an_open_transaction_holds_up_neither_the_lease_nor_stop_nor_cancel(runner):
    entry = enqueue(staged.hang_before_the_commit)
    runner("--workers", 1, jobqueue={"LEASE_SECONDS": 8})
    halted()
    if connection.vendor != "sqlite":
        granted = logged(entry, "lease_until")
        wait_for(lambda: logged(entry, "lease_until") != granted, what="a renewal")
    entry.stop()
    assert state(wait_for_status(entry, "on_hold")) == ("on_hold", 0, ["stopped"])
    assert checkpoints.state_of(entry) == "committed"

    atomic = enqueue(staged.hang_with_the_write_lock, max_attempts=3)
    halted(2)
    atomic.cancel()
    assert state(wait_for_status(atomic, "finished")) == ("finished", 0, ["stopped"])
    assert atomic.cancelled and not Note.objects.exists() and not JobQueueNotification.objects.exists()


def test_run_once_neither_snoozes_the_entry_nor_touches_its_checkpoint(transactional_db):
    entry = enqueue(staged.count_and_snooze)
    run_due()
    entry.wake()
    entry.run_once()
    assert (logged(entry, "snoozed"), state(entry)) == ([True, True], ("ready", 0, ["", ""]))
    run_due()
    assert logged(entry, "progress_message") == ["From None to 1.", "From None to 1.", "From 1 to 2."]


def test_all_three_under_run_due(db, journal_file):
    company = Company.objects.create(code="N", name="North")
    example.import_journal.enqueue(company, journal_file)
    run_due()
    assert_each_row_once()

    assert len({book(company, amount) for amount in (1, 2, 4)}) == len(run_due()) == 1
    assert accrual() == ROWS + 7

    approved, forgotten = invoice(company, "A"), invoice(company, "F")
    payments = [example.order_payment(each) for each in (approved, forgotten)]
    assert [run.snoozed for run in run_due(advance=timedelta(days=6))] == [True, True]
    example.approve(approved)
    run_due(advance=timedelta(days=2))
    assert ([fresh(each).status for each in payments], paid()) == (["finished", "error"], ["PAY A"])
    assert JobQueueNotification.objects.get().kind == "final_failure"


def test_run_due_rolls_back_an_atomic_job_that_snoozes(db):
    enqueue(staged.write_and_snooze)
    assert ([run.snoozed for run in run_due()], Note.objects.count()) == ([True], 0)
