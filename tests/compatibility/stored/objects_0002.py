"""The code of the project that the rows of 0002 belong to."""

from datetime import date, timedelta
from decimal import Decimal

from django.contrib.auth.models import User

from django_jobqueue import GiveUp, Snooze, codeunit

#: The test changes these, as a person would who mends a cause.
blocked = {"Contoso"}
approved = set()


def note_tenant(context):
    context["tenant"] = "alpha"


@codeunit("stored.remind")
def remind(job, customer: User, due: date, amount: Decimal, cc: list[str] | None = None):
    return [customer.username, due.isoformat(), str(amount + 1), cc, job.context]


@codeunit("stored.bill")
def bill(job, customer: str):
    if customer in blocked:
        raise GiveUp("The account is blocked.")
    return customer


@codeunit("stored.summary")
def summary(job):
    return [job.batch.status, job.batch.counts()["succeeded"]]


@codeunit("stored.pay")
def pay(job, number: str):
    if number not in approved:
        raise Snooze("Waiting for approval.", after=timedelta(days=1))
    return "paid"


@codeunit("stored.import")
def import_rows(job):
    if job.state is None:
        job.checkpoint({"row": 20})
        raise OSError("The connection broke.")
    return job.state
