"""A job that is debounced, one that snoozes, and one that keeps a checkpoint."""

import csv
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from django_jobqueue import Job, Snooze, codeunit
from django_jobqueue.models import JobQueueEntry

from .models import Company, JournalLine, LedgerLine

ACCRUAL = "ACCRUAL"
APPROVAL_PERIOD = timedelta(days=7)
ROWS_PER_COMMIT = 500


@codeunit(50360, "Recalculate the accrual", defaults={"max_attempts": 3})
def recalculate_accrual(job: Job, company: Company, day: date) -> None:
    """Keeps one ledger line at the total of the day's journal."""
    of_day = {"company": company, "posting_date": day}
    total = JournalLine.objects.filter(**of_day).aggregate(total=Sum("amount", default=0))["total"]
    # Entries that share the key never run at once, so no second line can appear in between.
    if not LedgerLine.objects.filter(**of_day, document=ACCRUAL).update(amount=total):
        LedgerLine.objects.create(**of_day, document=ACCRUAL, amount=total)


@transaction.atomic
def book(company: Company, day: date, document: str, amount: Decimal) -> JobQueueEntry:
    """Many bookings share one recalculation, and the last is always followed by one."""
    JournalLine.objects.create(company=company, posting_date=day, document=document, amount=amount)
    debounced = recalculate_accrual.using(unique_key=f"accrual:{company.code}:{day}", unique_until="start")
    return debounced.enqueue(company, day)


@codeunit(50370, "Pay a supplier's invoice", atomic=True)
def pay_invoice(job: Job, invoice: JournalLine) -> None:
    """An invoice counts as approved once it is in the ledger."""
    ledger = LedgerLine.objects.filter(company=invoice.company_id)
    if not ledger.filter(document=invoice.document).exists():
        raise Snooze(f"Waiting for the approval of {invoice}.", after=APPROVAL_PERIOD)
    ledger.create(
        company_id=invoice.company_id,
        posting_date=invoice.posting_date,
        document=f"PAY {invoice}",
        amount=-invoice.amount,
    )


def order_payment(invoice: JournalLine) -> JobQueueEntry:
    """Without an approval in time, the payment fails for good, and that raises the alert."""
    deadline = timezone.now() + APPROVAL_PERIOD
    return pay_invoice.using(unique_key=f"pay:{invoice.pk}", expiration=deadline).enqueue(invoice)


@transaction.atomic
def approve(invoice: JournalLine) -> None:
    LedgerLine.objects.create(
        company_id=invoice.company_id,
        posting_date=invoice.posting_date,
        document=invoice.document,
        amount=invoice.amount,
    )
    for payment in JobQueueEntry.objects.filter(unique_key=f"pay:{invoice.pk}"):
        payment.wake()


@codeunit(
    50380,
    "Import a journal",
    permissions=["closing.add_journalline"],
    defaults={"max_attempts": 5, "rerun_delay": 10},
)
def import_journal(job: Job, company: Company, name: str) -> int:
    """Reads date, document and amount from a CSV file in the media storage, each row once."""
    done: int = job.state or 0
    with default_storage.open(name) as file:
        rows = islice(csv.reader(line.decode() for line in file), done, None)
        while portion := list(islice(rows, ROWS_PER_COMMIT)):
            done += len(portion)
            with transaction.atomic():
                JournalLine.objects.bulk_create(
                    JournalLine(company=company, posting_date=day, document=document, amount=amount)
                    for day, document, amount in portion
                )
                job.checkpoint(done)
            job.progress(done)
            job.check_stop()
    return done
