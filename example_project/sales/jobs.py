from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.db.models import F
from django.utils import timezone

from django_jobqueue import Job, codeunit

from . import edi
from .forms import ReminderOptions
from .models import Customer, Invoice

DAYS_BETWEEN_REMINDERS = 7


@codeunit(
    50100,
    "Send reminders",
    form=ReminderOptions,
    permissions=["sales.change_invoice"],
    defaults={"parameters": {"grace_days": 5}, "max_attempts": 3, "rerun_delay": 300},
)
def send_reminders(job: Job) -> dict[str, int]:
    """Mails the customer about each overdue invoice, at most once a week."""
    today = timezone.localdate()
    overdue = Invoice.objects.select_related("customer").filter(
        posted_on__isnull=False, paid_on=None, due_on__lt=today - timedelta(job.parameters["grace_days"])
    )
    invoices = overdue.exclude(reminded_on__gt=today - timedelta(DAYS_BETWEEN_REMINDERS))
    for done, invoice in enumerate(invoices, 1):
        job.check_stop()
        text = f"Invoice {invoice} over {invoice.amount} EUR was due on {invoice.due_on}."
        send_mail(f"Reminder: invoice {invoice}", text, None, [invoice.customer.email])
        # Noted one by one, so that a retry goes on where this attempt failed.
        Invoice.objects.filter(pk=invoice.pk).update(reminded_on=today)
        job.progress(done, len(invoices), str(invoice.customer))
    return {"sent": len(invoices)}


@codeunit(50110, "Import EDI invoices")
def import_edi(job: Job) -> dict[str, int]:
    """Reads the EDI inbox, and sleeps while it is empty."""
    received = [edi.receive(path) for path in sorted(settings.EDI_INBOX.glob("*.json"))]
    if not received:
        job.nothing_to_do()
    return {"imported": received.count(True), "rejected": received.count(False)}


@codeunit(
    50120,
    "Post invoices",
    atomic=True,
    permissions=["sales.change_invoice"],
    defaults={"category": "POSTING", "max_attempts": 3, "rerun_delay": 30},
)
def post_invoices(job: Job) -> dict[str, int]:
    """Posts the invoices of the customer in Record to Process or, without one, everyone's.

    The category lets one posting run at a time, so two never pick the same invoice.
    """
    invoices = Invoice.objects.filter(posted_on=None)
    if job.record:
        invoices = invoices.filter(customer=job.record)
    for done, invoice in enumerate(invoices, 1):
        Customer.objects.filter(pk=invoice.customer_id).update(sales=F("sales") + invoice.amount)
        invoice.posted_on = timezone.localdate()
        invoice.save(update_fields=["posted_on"])
        job.progress(done, len(invoices), invoice.number)
    return {"posted": len(invoices)}
