import json
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand
from django.db import transaction
from django.utils import timezone

from django_jobqueue import enqueue

from ....closing import seed as closing
from ....sales.jobs import aged_receivables, post_invoices
from ....sales.models import Customer, Invoice
from ...jobs import send_payments

USERNAME = PASSWORD = "demo"

CUSTOMERS = {
    "C100": "Alpenblick Hotel",
    "C200": "Café am Markt",
    "C300": "Hafenkantine Nord",
    "C400": "Müller & Töchter Feinkost",
    "C500": "Stadtwerke Casino",
}


class Command(BaseCommand):
    help = "Fills an empty database with a login, customers, invoices and a first few jobs."

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> None:
        if User.objects.filter(username=USERNAME).exists() or Customer.objects.exists():
            return
        user = User.objects.create_superuser(USERNAME, "demo@example.com", PASSWORD)
        customers = [
            Customer.objects.create(number=number, name=name, email=f"{number.lower()}@example.com")
            for number, name in CUSTOMERS.items()
        ]
        _write_invoices(customers)
        _fill_edi_inbox()
        postings = [
            enqueue(
                post_invoices, record=customer, user=user, description=f"Post invoices of {customer.name}"
            )
            for customer in customers
        ]
        enqueue(aged_receivables, user=user, run_after=postings)
        closing.seed(timezone.localdate())
        closing.seed_month_end(timezone.localdate(), user)
        enqueue(send_payments)


def _write_invoices(customers: list[Customer]) -> None:
    today = timezone.localdate()
    Invoice.objects.bulk_create(
        Invoice(
            number=f"INV-{1001 + n}",
            customer=customers[n % len(customers)],
            amount=Decimal(12_050 + n * 73_310 % 240_000) / 100,
            due_on=today + timedelta(4 * n - 110),
        )
        for n in range(36)
    )


def _fill_edi_inbox() -> None:
    settings.EDI_INBOX.mkdir(exist_ok=True)
    due_on = str(timezone.localdate() + timedelta(30))
    for n, customer in enumerate(CUSTOMERS, 1):
        document = {"number": f"WEB-{n}", "customer": customer, "amount": f"{n * 89}.90", "due_on": due_on}
        (settings.EDI_INBOX / f"web-{n}.json").write_text(json.dumps(document))
