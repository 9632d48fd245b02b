from datetime import time, timedelta
from decimal import Decimal

from django.conf import settings
from django.core.mail import EmailMessage, send_mail
from django.db.models import F
from django.utils import timezone

from django_jobqueue import Job, codeunit, report, schedule
from django_jobqueue.models import JobQueueCategory
from django_jobqueue.reports import Table

from . import aging, edi
from .forms import AgingOptions, ReminderOptions
from .models import Customer, Invoice

DAYS_BETWEEN_REMINDERS = 7


@codeunit(
    "sales.send_invoice",
    permissions=["sales.view_invoice"],
    retry_on=[OSError],
    defaults={"max_attempts": 5, "rerun_delay": 60},
)
def send_invoice(job: Job, invoice: Invoice, cc: list[str] | None = None) -> Decimal:
    """Mails the invoice to its customer, and returns its amount."""
    text = f"Invoice {invoice} over {invoice.amount} EUR is due on {invoice.due_on}."
    EmailMessage(f"Invoice {invoice}", text, to=[invoice.customer.email], cc=cc).send()
    return invoice.amount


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


@report(
    50200,
    "Aged receivables",
    form=AgingOptions,
    permissions=["sales.view_invoice"],
    defaults={"parameters": {"period_days": 30}},
)
def aged_receivables(job: Job) -> Table:
    """What each customer owes, by how long it is overdue."""
    options = job.parameters
    customers = options["customers"] or Customer.objects.all()
    # The document names the options as they are left here, so it says what the empty ones stood for.
    options["as_of"] = options["as_of"] or timezone.localdate()
    options["customers"] = options["customers"] or "All"
    options["currency"] = "EUR"
    return aging.table(customers, options["as_of"], options["period_days"])


schedule("sales.edi", import_edi, recurring=True, rerun_delay=15)
schedule(
    "sales.reminders",
    send_reminders,
    recurring=True,
    starting_time=time(7),
    run_on_saturday=False,
    run_on_sunday=False,
    start_within=timedelta(hours=4),
)
schedule(
    "sales.posting",
    post_invoices,
    recurring=True,
    starting_time=time(22),
    category=JobQueueCategory(code="POSTING", description="Batch posting", max_concurrency=1),
)
schedule(
    "sales.aging",
    aged_receivables,
    recurring=True,
    next_run_date_formula="CM",
    starting_time=time(23),
    report_output_type="xlsx",
    email_to="finance@example.com",
)
schedule(
    "sales.edi_log",
    ("command", "clean_up_edi_log"),
    parameter_string="--days 30",
    recurring=True,
    cron="0 3 * * 0",
)
