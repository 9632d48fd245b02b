"""Only the hooks fill an entry's context, and middleware comes before the parameters are loaded."""

import pytest

from django_jobqueue import enqueue
from django_jobqueue.testing import run_due
from tests.admin.pages import Form, url
from tests.lifecycle import test_context
from tests.support.driver import fresh
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import send_note
from tests.support.testapp.objects.basic import noop
from tests.transfer.helpers import exported, load, own

pytestmark = pytest.mark.django_db
FORGED = {"tenant": "forged"}
TENANT = {"tenant": "alphaville"}


def note_tenant(context):
    context.update(TENANT)


def name_tenant(run):
    return lambda job: job.context["tenant"]


@pytest.fixture(autouse=True)
def _hook(settings):
    settings.JOBQUEUE = {"ENQUEUE_HOOKS": [f"{__name__}.note_tenant"]}


def test_replace_renews_it(monkeypatch):
    fields = {"unique_key": "k", "unique_until": "start"}
    holder = enqueue(noop, **fields)
    monkeypatch.setitem(TENANT, "tenant", "beta")
    enqueue(noop, **fields)
    assert fresh(holder).context == {"tenant": "alphaville"}
    enqueue(noop, **fields, on_duplicate="replace")
    assert fresh(holder).context == {"tenant": "beta"}


def test_middleware_gets_it(settings):
    settings.JOBQUEUE = settings.JOBQUEUE | {"MIDDLEWARE": [f"{__name__}.name_tenant"]}
    enqueue(noop)
    assert [run.result for run in run_due()] == ["alphaville"]


def test_no_form_or_request_sets_it(admin_client):
    entry = enqueue(noop)
    assert Form(admin_client, url("change", entry.pk)).submit(priority="1", context='{"tenant": "forged"}')
    route, body = "/api/jobqueue/entries/", {"object_id": "noop", "context": FORGED}
    for answer in (
        admin_client.post(route, body, "application/json"),
        admin_client.patch(f"{route}{entry.pk}/", body, "application/json"),
    ):
        assert (answer.status_code, list(answer.json())) == (400, ["context"])
    assert (fresh(entry).priority, fresh(entry).context) == (1, TENANT)


def test_no_file_sets_it():
    entry = enqueue(noop)
    load(own({"id": str(entry.pk), "priority": 1, "context": FORGED}, {"context": FORGED}))
    assert fresh(entry).priority == 1
    assert [each.context for each in type(entry).objects.all()] == [TENANT] * 2


@pytest.mark.parametrize("format", ["json", "csv"])
def test_it_is_not_exported(format):
    entry = enqueue(noop, recurring=True, minutes_between_runs=5)
    file = exported(format).decode()
    assert (str(entry.pk) in file, "alphaville" in file) == (True, False)


def test_arguments_are_loaded_inside_middleware(settings):
    settings.JOBQUEUE = {"MIDDLEWARE": [f"{test_context.__name__}.renaming"]}
    send_note.using(record=None).enqueue(Note.objects.create(text="as enqueued"))
    assert [run.result["text"] for run in run_due()] == ["as middleware left it"]


def test_arguments_that_cannot_be_loaded_refuse_the_run_whatever_middleware_catches(settings):
    settings.JOBQUEUE = {"MIDDLEWARE": [f"{test_context.__name__}.swallowing"]}
    send_note.using(record=None).enqueue(Note.objects.create())
    Note.objects.all().delete()
    assert [run.cause for run in run_due()] == ["refused"]
