"""The example project's closing app, with real processes whose clocks are set to the story's day."""

import json
import threading
from datetime import date, datetime, timedelta
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from itertools import pairwise

import pytest
from django.db import connection
from django.db.models import Sum
from django.utils import timezone
from openpyxl import load_workbook

from django_jobqueue import clock
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from example_project.closing import jobs, seed, views
from example_project.closing.models import Company, EdiMessage, ExchangeRate, JournalLine, LedgerLine
from tests.support import evidence
from tests.support.driver import fresh, logged
from tests.support.testapp.objects import stories
from tests.support.waiting import wait_for, wait_for_status

NIGHTLY, CLOSE, EDI, RATES, REMINDER = "50301", "50302", "50320", "50330", "50340"


def berlin(text):
    return datetime.fromisoformat(text).replace(tzinfo=jobs.HEAD_OFFICE)


@pytest.fixture
def it_is(monkeypatch):
    def set_clocks(text):
        monkeypatch.setattr(clock, "offset", berlin(text) - timezone.now())
        monkeypatch.setenv(stories.CLOCK_VARIABLE, str(clock.offset.total_seconds()))

    return set_clocks


@pytest.fixture
def group(transactional_db, it_is, settings):
    """Seeds the app at that time, and returns the named recurring entries. The others are deleted."""

    def set_up(now, *object_ids):
        it_is(now)
        settings.RATES_URL = "set for each runner"
        seed.seed(berlin(now).date())
        JobQueueEntry.objects.exclude(object_id__in=object_ids).delete()
        return [JobQueueEntry.objects.get(object_id=object_id) for object_id in object_ids]

    return set_up


class Mailbox:
    def __init__(self, directory):
        self._directory = directory
        self.settings = {
            "EMAIL_BACKEND": "django.core.mail.backends.filebased.EmailBackend",
            "EMAIL_FILE_PATH": directory,
        }

    def messages(self):
        texts = b"".join(path.read_bytes() for path in sorted(self._directory.glob("*.log")))
        return [message_from_bytes(text) for text in texts.split(b"-" * 79 + b"\n")[:-1]]


@pytest.fixture
def mailbox(tmp_path):
    return Mailbox(tmp_path / "mail")


@pytest.fixture
def bank(monkeypatch):
    """The rate service. It gives its `refusals` first, one per request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path.lstrip("/"))
            status, headers = server.refusals.pop(0) if server.refusals else (200, {})
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps({"USD": f"1.{self.path[-2:]}"}).encode())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.refusals = [], []
        server.settings = {"RATES_URL": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def lines(model):
    return sorted(model.objects.values_list("company", "posting_date", "document", "amount"))


def test_forty_companies_post_exactly_once_through_any_kill(group, runner):
    group("2027-01-05 22:00")
    nights = [date(2027, 1, 4), date(2027, 1, 5)]
    seed.write_journal(nights[0])
    postings = [jobs.enqueue_postings(night) for night in nights]
    assert jobs.enqueue_postings(nights[0]) == postings[0]
    JobQueueEntry.objects.update(rerun_delay=0)
    unfinished = JobQueueEntry.objects.exclude(status="finished")
    options = {"jobqueue": {"MIDDLEWARE": [f"{stories.__name__}.kill_at_random"], "LEASE_SECONDS": 5}}

    first = runner("--workers", 5, **options)
    wait_for(lambda: unfinished.count() < 60, 120)
    first.kill()
    second = runner("--workers", 5, **options)
    wait_for(lambda: not unfinished.exists(), 150)
    assert second.stop() == 0

    assert len({note["moment"] for note in evidence.notes("killed")}) == 3
    assert lines(LedgerLine) == lines(JournalLine)
    assert LedgerLine.objects.count() == 400
    assert jobs.enqueue_postings(nights[1]) == postings[1]
    runs = list(JobQueueLogEntry.objects.select_related("entry").order_by("pk"))
    assert sum(run.status == "success" for run in runs) == 80
    at_once = [sum(other.started_at <= run.started_at < other.ended_at for other in runs) for run in runs]
    assert 2 <= max(at_once) <= 4
    for company in Company.objects.all():
        own = [run for run in runs if run.entry.record_id == company.code]
        for earlier, later in pairwise(own):
            assert earlier.ended_at <= later.started_at
            assert earlier.parameters["day"] <= later.parameters["day"]


def test_the_month_end_report_waits_for_every_posting(group, it_is, burst, mailbox):
    # 31 May 2029 is a Thursday, and Corpus Christi in Bavaria.
    _nightly, close = group("2029-05-30 12:00", NIGHTLY, CLOSE)
    assert close.earliest_start == berlin("2029-05-30 22:00")
    Company.objects.filter(code="M07").update(locked_until=date(2029, 5, 31))
    it_is("2029-05-30 22:00")
    burst(overrides=mailbox.settings)

    report, stuck = JobQueueEntry.objects.get(object_type="report"), JobQueueEntry.objects.get(status="error")
    assert "succeed: “Post 2029-05-30 for Logistik Bamberg GmbH” (Error)." in report.why_not_starting()
    assert (report.last_run, mailbox.messages()) == (None, [])

    Company.objects.update(locked_until=None)
    stuck.restart()
    burst(overrides=mailbox.settings)
    (message,) = mailbox.messages()
    (attachment,) = [part for part in message.walk() if (part.get_filename() or "").endswith(".xlsx")]
    header, *rows = load_workbook(BytesIO(attachment.get_payload(decode=True))).active.values
    assert (message["To"], header, len(rows)) == (jobs.FINANCE, ("Company", "Lines", "Amount"), 40)
    assert sum(row[2] for row in rows) == pytest.approx(
        float(JournalLine.objects.aggregate(s=Sum("amount"))["s"])
    )
    assert fresh(close).earliest_start == berlin("2029-06-29 22:00")


def test_a_webhook_wakes_the_edi_import(group, runner, rf, settings):
    def webhook(document, token="agreed"):
        data = {"company": "M01", "posting_date": "2027-01-04", "document": document, "amount": "9.90"}
        try:
            return views.edi_webhook(
                rf.post("/", data, headers={"Authorization": f"Bearer {token}"})
            ).status_code
        finally:
            if threading.current_thread() is not threading.main_thread():
                connection.close()

    def imported(document):
        return JournalLine.objects.filter(document=document).exists()

    settings.EDI_WEBHOOK_TOKEN = "agreed"
    (entry,) = group("2027-01-04 09:00", EDI)
    runner(jobqueue={"MIDDLEWARE": [f"{stories.__name__}.pause_before_the_commit"]})

    # The run has found the inbox empty, and is about to sleep for an hour.
    wait_for(lambda: evidence.notes("paused"), 60)
    caller = threading.Thread(target=webhook, args=["during a run"])
    caller.start()
    if connection.vendor != "sqlite":  # there the webhook waits for the job's write lock
        wait_for(lambda: fresh(entry).wake_requested)
    evidence.open_gate()
    caller.join()
    wait_for(lambda: imported("during a run"))
    wait_for_status(entry, "on_hold_inactive")

    assert (webhook("forged", token="guessed"), webhook(""), webhook("asleep")) == (403, 400, 202)
    wait_for(lambda: imported("asleep"))
    wait_for_status(entry, "on_hold_inactive")

    entry.set_on_hold()
    webhook("on hold")
    assert (fresh(entry).status, EdiMessage.objects.count()) == ("on_hold", 1)
    entry.set_status_to_ready()
    wait_for(lambda: imported("on hold"))


def test_after_an_outage_rates_catch_up_and_reminders_do_not(group, it_is, burst, bank, mailbox):
    _rates, reminder = group("2027-01-04 06:00", RATES, REMINDER)
    it_is("2027-01-07 00:00")
    burst(overrides=bank.settings | mailbox.settings)

    assert bank.asked == ["2027-01-04", "2027-01-05", "2027-01-06"]
    assert [(r.day.day, float(r.rate)) for r in ExchangeRate.objects.order_by("pk")] == [
        (4, 1.04),
        (5, 1.05),
        (6, 1.06),
    ]
    assert (mailbox.messages(), fresh(reminder).earliest_start) == ([], berlin("2027-01-07 07:00"))
    assert reminder.events.get().detail.startswith("3 runs were too late")


def test_a_rate_limit_is_waited_out_and_a_wrong_password_alerts_once(group, it_is, burst, bank, mailbox):
    (rates,) = group("2027-01-04 06:00", RATES)
    bank.refusals = [(429, {"Retry-After": "90"}), (401, {})]
    options = {
        "overrides": bank.settings | mailbox.settings,
        "jobqueue": {"ALERT_EMAILS": ["ops@example.com"]},
    }
    it_is("2027-01-04 16:30")
    burst(**options)
    assert fresh(rates).earliest_start - rates.last_run.ended_at == timedelta(seconds=90)
    assert mailbox.messages() == []

    it_is("2027-01-04 16:45")
    burst(**options)
    assert (fresh(rates).status, logged(rates, "attempt"), len(bank.asked)) == ("error", [1, 2], 2)
    (alert,) = mailbox.messages()
    assert (alert["To"], "rejected our password" in alert.as_string()) == ("ops@example.com", True)


def test_cron_alerts_once_about_a_job_that_did_not_start(group, it_is, manage, mailbox):
    group("2027-01-04 06:00", NIGHTLY)
    options = {"overrides": mailbox.settings, "jobqueue": {"ALERT_EMAILS": ["ops@example.com"]}}
    counts = []
    for now in ("22:10", "22:20", "23:20"):
        it_is(f"2027-01-04 {now}")
        assert manage("jobqueue", "health", "--notify", **options).wait() != 0
        counts.append(len(mailbox.messages()))
    assert counts == [0, 1, 1]
    assert "Start the nightly postings" in mailbox.messages()[0]["Subject"]
