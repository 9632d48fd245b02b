from datetime import date, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.core.mail import send_mail
from django.db.models import Count, Sum

from django_jobqueue import GiveUp, Job, codeunit, enqueue, enqueue_many, report
from django_jobqueue.models import JobQueueEntry

from . import billing, long_running, rate_service, tenants  # noqa: F401  (most register jobs too)
from .models import Company, EdiMessage, ExchangeRate, JournalLine, LedgerLine

HEAD_OFFICE = ZoneInfo("Europe/Berlin")
FINANCE = "finance@example.com"


class DayOptions(forms.Form):
    day = forms.DateField()


def _day_of(job: Job) -> date:
    """The day that this run is for, however late it starts."""
    assert job.scheduled_for is not None
    return job.scheduled_for.astimezone(HEAD_OFFICE).date()


@codeunit(
    50300,
    "Post a company's day",
    form=DayOptions,
    atomic=True,
    defaults={"category": "LEDGER", "max_attempts": 5, "rerun_delay": 30, "unique_for": timedelta(days=60)},
)
def post_day(job: Job) -> dict[str, int]:
    """Copies the day's journal of the company in Record to Process to its ledger."""
    company, day = job.record, job.parameters["day"]
    if company.locked_until and day <= company.locked_until:
        raise GiveUp(f"The books of {company} are locked until {company.locked_until}.")
    journal = JournalLine.objects.filter(company=company, posting_date=day)
    for line in journal:
        LedgerLine.objects.create(
            company=company, posting_date=day, document=line.document, amount=line.amount
        )
    return {"posted": len(journal)}


def enqueue_postings(day: date) -> list[JobQueueEntry]:
    """Asking twice for one day returns the same entries."""
    return enqueue_many(
        post_day,
        (
            {
                "description": f"Post {day} for {company}",
                "record": company,
                "parameters": {"day": day},
                "unique_key": f"post:{company.code}:{day}",
                "concurrency_key": f"ledger:{company.code}",
            }
            for company in Company.objects.all()
        ),
    )


@codeunit(
    50301, "Start the nightly postings", atomic=True, defaults={"missed_runs": "all", "max_attempts": 3}
)
def start_postings(job: Job) -> dict[str, int]:
    return {"companies": len(enqueue_postings(_day_of(job)))}


@codeunit(50302, "Close the month", atomic=True, defaults={"max_attempts": 3})
def close_month(job: Job) -> None:
    """Orders the month-end report, behind every posting that has not succeeded yet."""
    day = _day_of(job)
    enqueue(
        month_end,
        description=f"Month end {day:%Y-%m}",
        parameters={"day": day},
        run_after=JobQueueEntry.objects.filter(category="LEDGER").exclude(status="finished"),
    )


@report(50310, "Month end", form=DayOptions, defaults={"report_output_type": "xlsx", "email_to": FINANCE})
def month_end(job: Job) -> tuple[list[str], Any]:
    """Each company's postings from the first of the month up to the day."""
    day = job.parameters["day"]
    lines = LedgerLine.objects.filter(posting_date__range=(day.replace(day=1), day))
    totals = lines.values_list("company__name").annotate(Count("pk"), Sum("amount")).order_by("company__name")
    return ["Company", "Lines", "Amount"], totals


@codeunit(50320, "Import supplier invoices", atomic=True, defaults={"inactivity_timeout_minutes": 60})
def import_supplier_invoices(job: Job) -> dict[str, int]:
    """Moves what the EDI webhook received to the journal, and sleeps when there is nothing."""
    messages = list(EdiMessage.objects.all())
    for message in messages:
        JournalLine.objects.create(
            company_id=message.company_id,
            posting_date=message.posting_date,
            document=message.document,
            amount=message.amount,
        )
        message.delete()
    if not messages:
        job.nothing_to_do()
    return {"imported": len(messages)}


@codeunit(
    50330,
    "Import exchange rates",
    defaults={"missed_runs": "all", "max_attempts": 5, "rerun_delay": 10, "retry_backoff": True},
)
def import_rates(job: Job) -> None:
    day = _day_of(job)
    for currency, rate in rate_service.rates_on(day).items():
        ExchangeRate.objects.update_or_create(day=day, currency=currency, defaults={"rate": rate})


@codeunit(
    50340,
    "Remind finance of the journal",
    defaults={"missed_runs": "skip", "start_within": timedelta(hours=2)},
)
def remind_finance(job: Job) -> None:
    """Worth reading over the morning coffee, and not at midnight."""
    count = JournalLine.objects.filter(posting_date=_day_of(job)).count()
    send_mail("Today's journal", f"Lines to check before tonight's posting: {count}.", None, [FINANCE])
