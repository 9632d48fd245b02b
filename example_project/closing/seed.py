from datetime import date, time
from decimal import Decimal
from typing import Any

from django.db import transaction

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory

from . import billing, jobs, rate_service, tenants
from .models import Company, JournalLine, Subscriber

TOWNS = "Augsburg Bamberg Bayreuth Erlangen Ingolstadt Kempten Landshut Passau Regensburg Rosenheim"
TRADES = "Brauerei Getränke Logistik Gastro"


@transaction.atomic
def seed(today: date) -> None:
    """Forty companies with a day's journal, and the recurring entries. A second call does nothing."""
    if Company.objects.exists():
        return
    names = [f"{trade} {town} GmbH" for town in TOWNS.split() for trade in TRADES.split()]
    Company.objects.bulk_create(Company(code=f"M{n:02}", name=name) for n, name in enumerate(names, 1))
    write_journal(today)

    JobQueueCategory.objects.create(code="LEDGER", description="Nightly postings", max_concurrency=4)
    JobQueueCalendar.objects.create(code="BAVARIA", description="Bavaria", country="DE", region="BY")
    recurring: dict[str, Any] = {"recurring": True, "time_zone": jobs.HEAD_OFFICE.key}
    nightly = enqueue(jobs.start_postings, starting_time=time(22), **recurring)
    enqueue(
        jobs.close_month,
        next_run_date_formula="CM",
        starting_time=time(22),
        calendar="BAVARIA",
        on_closed_day="previous",
        run_after=[nightly],
        **recurring,
    )
    enqueue(jobs.import_supplier_invoices, rerun_delay=1, **recurring)
    enqueue(jobs.remind_finance, starting_time=time(7), **recurring)
    rates = enqueue(jobs.import_rates, starting_time=time(16, 30), **recurring)
    if not rate_service.address():
        rates.set_on_hold()


def write_journal(day: date) -> None:
    JournalLine.objects.bulk_create(
        JournalLine(
            company=company,
            posting_date=day,
            document=f"{company.code}-{day:%y%m%d}-{line}",
            amount=Decimal(4_990 + (n * 7 + line) * 31_417 % 500_000) / 100,
        )
        for n, company in enumerate(Company.objects.all())
        for line in range(1, 6)
    )


def seed_month_end(today: date, accountant: Any) -> None:
    """A billing batch in which three members fail, and documents for the tax service."""
    companies = list(Company.objects.all()[:3])
    Subscriber.objects.bulk_create(
        Subscriber(
            number=f"S{n:03}",
            company=companies[n % len(companies)],
            monthly_fee=Decimal(39 + n % 4 * 20),
            has_mandate=n not in (7, 19),
            blocked=n == 12,
        )
        for n in range(1, 25)
    )
    billing.bill_month(f"{today:%Y-%m}", accountant)
    tenants.create_tax_category()
    for company in companies:
        tenants.report(
            company, JournalLine.objects.filter(company=company).values_list("document", flat=True)
        )
