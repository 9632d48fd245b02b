"""Jobs for the tests of reports, notifications and users."""

import resource
import time
from datetime import date
from decimal import Decimal

import psutil
from django import forms
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage

from django_jobqueue import GiveUp, codeunit, report
from tests.support import evidence
from tests.support.testapp.models import Note

#: What the report `outbox.given` returns, when it runs in the test's own process.
given = {}


@report("outbox.given", "Customer list")
def given_report(job):
    return given["returned"]


class Period(forms.Form):
    until = forms.DateField()


@report("outbox.balances", "Balances", form=Period)
def balances(job):
    evidence.note("report_ran", entry=job.entry.pk)
    return ["Customer", "Until", "Balance"], [("Müller", job.parameters["until"], Decimal("12.50"))]


@report("outbox.long", "Long report")
def long_report(job):
    """Notes its memory at every 5,000th row."""

    def rows():
        for number in range(job.parameters["rows"]):
            if number % 5000 == 0:
                evidence.note("memory", entry=job.entry.pk, bytes=psutil.Process().memory_info().rss)
            yield number, f"{number:x<200}", date(2026, 1, 1), Decimal(number) / 100

    return ["No.", "Text", "Date", "Amount"], rows()


@report("outbox.notes", "All notes")
def all_notes(job):
    return Note.objects.order_by("pk")


@report("outbox.stuck", "Stuck report")
def stuck(job):
    def rows():
        yield from ([number] for number in range(500))
        evidence.note("stuck", entry=job.entry.pk)
        time.sleep(600)

    return ["No."], rows()


@report("outbox.file", "Bank file")
def bank_file(job):
    return ContentFile(b"bank data", name="payments.xml")


class StuckStorage(FileSystemStorage):
    """An upload that never ends."""

    def _save(self, name, content):
        super()._save(name, content)
        evidence.note("uploading")
        time.sleep(600)


def noting_peak_memory(run):
    def middleware(job):
        result = run(job)
        evidence.note(
            "peak", entry=job.entry.pk, kilobytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        )
        return result

    return middleware


def failing_afterwards(run):
    def middleware(job):
        run(job)
        raise RuntimeError("The tenant could not be left.")

    return middleware


@codeunit("outbox.bank", "Import bank statement")
def bank_import(job):
    """Fails while the gate `broken` is open."""
    if evidence.is_open("broken"):
        raise RuntimeError("The bank is closed.")


@codeunit("outbox.fails_with", "Post invoice")
def fails_with(job):
    raise RuntimeError(job.parameters["error"])


class Login(forms.Form):
    name = forms.CharField()
    word = forms.CharField(widget=forms.PasswordInput)


@codeunit("outbox.login", "Log in", form=Login)
def log_in(job):
    if job.parameters["word"] != "correct":
        raise GiveUp(f"Rejected: {job.parameters['word']}")


@codeunit("outbox.guarded", "Change notes", permissions=["testapp.change_note"])
def guarded(job):
    return job.user and job.user.get_username()


@codeunit("outbox.whoami", "Name the user")
def whoami(job):
    return job.user and job.user.get_username()
