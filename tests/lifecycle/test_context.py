"""`ENQUEUE_HOOKS`, and what a job loads only at first use."""

from contextlib import suppress
from dataclasses import replace

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.core.management.base import SystemCheckError

from django_jobqueue import InvalidTransition, enqueue, enqueue_many
from django_jobqueue.models import JobQueueEntry
from tests.support.driver import edit, fresh, logged
from tests.support.testapp.models import Note
from tests.support.testapp.objects.rules import scripted

NOTED = {}


def hook(context):
    context.update(NOTED)


def swallowing(run):
    def middleware(job):
        with suppress(Exception):
            return run(job)

    return middleware


def renaming(run):
    def middleware(job):
        Note.objects.update(text="as middleware left it")
        return run(replace(job, attempt=7))

    return middleware


@pytest.fixture
def noted(settings, db):
    settings.JOBQUEUE = {"ENQUEUE_HOOKS": [f"{__name__}.hook"]}
    NOTED.clear()
    NOTED["tenant"] = "alpha"
    return NOTED


def test_without_hooks_nothing_is_stored(queue):
    entry = queue.add()
    assert entry.context == fresh(entry).context == {}
    assert JobQueueEntry.objects.filter(context__isnull=True).count() == 1
    queue.run(lambda job: job.context)
    assert logged(entry, "result") == [{}]


def test_no_context_filters_as_an_empty_one(noted):
    tenants = enqueue(scripted)
    noted.clear()
    plain = enqueue(scripted)
    entries = JobQueueEntry.objects.order_by("pk")
    assert list(entries.filter(context={})) == list(entries.exclude(context={"tenant": "alpha"})) == [plain]
    assert list(entries.exclude(context={})) == list(entries.filter(context={"tenant": "alpha"})) == [tenants]


def test_each_way_of_creating_calls_the_hooks_and_the_job_gets_it(queue, noted):
    saved = JobQueueEntry(object_id=(first := enqueue(scripted)).object_id, context={"tenant": "forged"})
    saved.save()
    saved.set_status_to_ready()
    entries = [first, saved, *enqueue_many(scripted, [{}, {"description": "other"}])]
    noted["tenant"] = "beta"
    queue.drain(lambda job: job.context)
    assert [logged(entry, "result") for entry in entries] == [[{"tenant": "alpha"}]] * 4


def test_only_a_new_owner_renews_it(noted, make_user):
    entry = enqueue(scripted)
    noted["tenant"] = "beta"
    assert fresh(edit(entry, description="other")).context == {"tenant": "alpha"}
    assert fresh(edit(entry, user=make_user("ann"))).context == {"tenant": "beta"}
    noted.clear()
    assert fresh(edit(entry, user=None)).context == {}


def test_it_cannot_be_set(noted):
    with pytest.raises(ValidationError, match="context"):
        enqueue(scripted, context={"tenant": "beta"})
    with pytest.raises(InvalidTransition, match="context"):
        edit(enqueue(scripted), context={"tenant": "beta"})


@pytest.mark.parametrize(
    ("value", "said"), [("x" * 8192, "larger than 8 KB"), (object(), "not JSON")], ids=["large", "object"]
)
def test_what_cannot_be_stored_is_refused(noted, value, said):
    noted["tenant"] = value
    with pytest.raises(ValidationError, match=said):
        enqueue(scripted)
    assert not JobQueueEntry.objects.exists()


def test_the_record_is_loaded_inside_middleware(queue, settings):
    settings.JOBQUEUE = {"MIDDLEWARE": [f"{__name__}.renaming"]}
    entry = queue.add(record=Note.objects.create(text="as enqueued"))
    queue.run(lambda job: [job.record.text, job.attempt])
    assert logged(entry, "result") == [["as middleware left it", 7]]


def test_a_missing_record_refuses_the_run_whatever_middleware_catches(queue, settings):
    settings.JOBQUEUE = {"MIDDLEWARE": [f"{__name__}.swallowing"]}
    entry = queue.add(record=Note.objects.create(text="gone"))
    Note.objects.all().delete()
    called = []
    queue.run(called.append)
    assert (logged(entry, "cause"), called) == (["refused"], [])


def test_a_hook_that_cannot_be_imported_fails_the_system_check(settings):
    settings.JOBQUEUE = {"ENQUEUE_HOOKS": ["shop.no_such_hook"]}
    with pytest.raises(SystemCheckError, match=r"ENQUEUE_HOOKS.*no_such_hook"):
        call_command("check")
