from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from math import ceil

from django_jobqueue.reports import Table

from .models import Customer, Invoice

PERIODS = 3


def table(customers: Iterable[Customer], as_of: date, period_days: int) -> Table:
    """A row for each customer who owed something on that day."""
    periods = [f"{n * period_days + 1}-{(n + 1) * period_days} days" for n in range(PERIODS)]
    ages = ["Not due", *periods, f"Over {PERIODS * period_days} days"]
    unpaid = Invoice.objects.filter(customer__in=customers, posted_on__lte=as_of).exclude(paid_on__lte=as_of)
    owed: dict[Customer, list[Decimal]] = {}
    for invoice in unpaid.select_related("customer").order_by("customer"):
        age = ceil((as_of - invoice.due_on).days / period_days)
        amounts = owed.setdefault(invoice.customer, [Decimal("0.00")] * len(ages))
        amounts[min(max(age, 0), len(ages) - 1)] += invoice.amount
    rows = [[customer.number, customer.name, *amounts, sum(amounts)] for customer, amounts in owed.items()]
    return Table(["No.", "Customer", *ages, "Balance"], rows, totals=[*ages, "Balance"])
