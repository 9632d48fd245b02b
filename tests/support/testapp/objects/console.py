import datetime
import time

from django import forms

from django_jobqueue import codeunit, report
from tests.support import evidence
from tests.support.testapp.models import Note

MARKUP = '<img src="x" id="injected" onerror="window.injected = true">'


class StatementOptions(forms.Form):
    customer = forms.CharField(max_length=100)
    as_of = forms.DateField(initial=datetime.date.today)
    copies = forms.IntegerField(min_value=1, initial=1)


@report(
    "console.statement", "Customer statement", form=StatementOptions, defaults={"report_output_type": "csv"}
)
def statement(job):
    return ["Customer", "Copies"], [(job.parameters["customer"], job.parameters["copies"])]


@codeunit(
    "console.patient",
    "Try patiently",
    defaults={"max_attempts": 5, "rerun_delay": 10, "notify_on_success": True},
)
def patient(job):
    """Has defaults of its own."""


@codeunit("console.guarded", "Change notes", permissions=["testapp.change_note"])
def guarded(job):
    pass


@codeunit("console.printer", "Print labels")
def printer(job):
    """Fails until it is mended, and then waits halfway until it is let go."""
    print(f"Printing {job.parameter_string}", flush=True)
    if not evidence.is_open("mended"):
        raise RuntimeError(f"Paper jam at {job.parameter_string}")
    job.progress(3, 4, job.parameter_string)
    while job.parameters.get("slow") and not evidence.is_open("go"):
        time.sleep(0.02)
    return {"printed": job.parameter_string}


@codeunit("console.locker", "Hold a transaction open", atomic=True)
def locker(job):
    Note.objects.create(text="Never committed")
    print("Posting", flush=True)
    evidence.note("locked")
    time.sleep(600)
