"""Behind a primary/replica router, the queue reads from the primary."""

import pytest
from django.core.exceptions import ValidationError
from django.db import connection, connections, transaction
from django.db.backends.dummy import base as dummy
from django.forms import modelform_factory

from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from tests.support.driver import at, fail, fresh, next_start
from tests.support.testapp.models import Note


@pytest.fixture(autouse=True)
def _replica(settings):
    settings.DATABASE_ROUTERS = ["tests.support.replica.Router"]


class Behind:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"


@pytest.fixture
def dead_replica():
    """The settings' name for a router whose replica fails every query, whoever makes it."""
    connections["replica"] = dummy.DatabaseWrapper(dict(connection.settings_dict), "replica")
    yield f"{__name__}.Behind"
    del connections["replica"]


def test_a_record_that_was_just_created_is_found(queue):
    with transaction.atomic():
        note = Note.objects.create(text="new")
        queue.add(record=note)
    seen = []
    queue.run(lambda job: seen.append(job.record))
    assert seen == [note]


def test_closing_a_day_moves_the_entry_off_it(queue):
    calendar = JobQueueCalendar.objects.create(code="WORK")
    entry = queue.add(calendar="WORK", recurring=True, cron="0 12 * * *")
    calendar.closed_days = ["2027-01-04"]
    calendar.save()
    assert next_start(entry) == at("01-05 12:00")


def test_an_owned_entry_in_a_category_fails_and_is_restarted(queue, make_user):
    JobQueueCategory.objects.create(code="MAIL", max_concurrency=1)
    entry = queue.add(user=make_user("ann"), category="MAIL")
    queue.run(fail)
    fresh(entry).restart()
    queue.run()
    assert (fresh(entry).status, fresh(entry).owner_label) == ("finished", "ann")


def test_managers_relations_and_forms_use_the_primary(queue, make_user, settings, dead_replica):
    ann = make_user("ann")
    category = JobQueueCategory.objects.create(code="MAIL")
    first = queue.add(user=ann, category="MAIL")
    second = queue.add(run_after=[first])
    queue.run()
    settings.DATABASE_ROUTERS = [dead_replica]

    first.refresh_from_db()
    assert (first.status, first.user, first.category) == ("finished", ann, category)
    assert list(second.run_after.all()) == list(category.entries.all()) == [first]
    run = JobQueueLogEntry.objects.prefetch_related("user").defer("output").get()
    assert (run.entry, run.user, run.output) == (first, ann, "")
    assert modelform_factory(JobQueueEntry, fields=["category"])(
        {"category": "MAIL"}, instance=second
    ).is_valid()
    first.clean_fields()
    first.category_id = "NONE"
    with pytest.raises(ValidationError) as caught:
        first.clean_fields()
    assert list(caught.value.message_dict) == ["category"]
    assert JobQueueEntry.objects.using("replica").db == "replica"
