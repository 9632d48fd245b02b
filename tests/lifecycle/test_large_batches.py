"""`enqueue_many` with large parameters."""

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models.signals import post_delete
from django.test.utils import CaptureQueriesContext

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.db import portions
from django_jobqueue.lifecycle import overflow
from django_jobqueue.models import JobQueueEntry
from tests.support.capped import capped
from tests.support.testapp.objects.basic import noop


def parameters(number, size=250_000):
    # With the emoji, Python spends four bytes on each character.
    return {"text": f"{number:x<{size}}😀"}


@pytest.mark.parametrize(
    "more",
    [lambda number: {}, lambda number: {"unique_key": str(number % 40), "max_attempts": number + 1}],
    ids=["alike", "keyed and all different"],
)
def test_a_generator_of_large_entries_takes_little_memory(transactional_db, monkeypatch, more):
    monkeypatch.setattr(portions, "MOST_BYTES", portions.MOST_BYTES // 4)
    monkeypatch.setattr(overflow, "KEPT_BYTES", overflow.KEPT_BYTES // 4)

    def enqueue_all():
        fields = ({"parameters": parameters(number), **more(number)} for number in range(80))
        return [entry.pk for entry in enqueue_many(noop, fields)]

    keys = capped(enqueue_all, megabytes=35, cpu_seconds=20)
    assert (len(keys), JobQueueEntry.objects.count()) == (80, 40 if more(0) else 80)
    for number in (0, 39):
        assert JobQueueEntry.objects.get(pk=keys[number]).parameters == parameters(number)


@pytest.fixture
def batch(db, monkeypatch):
    """Too large to stay in memory."""
    monkeypatch.setattr(portions, "MOST_BYTES", 10_000)
    monkeypatch.setattr(overflow, "KEPT_BYTES", 10_000)
    return [{"parameters": parameters(number, 4000), "parameter_string": str(number)} for number in range(8)]


def as_given(entries):
    return [{"parameters": each.parameters, "parameter_string": each.parameter_string} for each in entries]


def test_callers_and_receivers_get_every_entrys_parameters(batch, saves, django_assert_num_queries):
    entries = enqueue_many(noop, batch)
    with django_assert_num_queries(0):
        assert as_given(saves) == batch
    assert "parameters" in entries[-1].get_deferred_fields()
    entries[-1].priority = 5
    entries[-1].save()
    assert entries[-1].events.get().detail == "priority"
    assert as_given(entries) == as_given(JobQueueEntry.objects.order_by("pk")) == batch


def test_a_returned_entry_is_whole_for_a_post_delete_receiver(batch):
    deleted = []

    def note(instance, **kwargs):
        deleted.extend(as_given([instance]))

    post_delete.connect(note, JobQueueEntry)
    try:
        enqueue_many(noop, batch)[-1].delete()
    finally:
        post_delete.disconnect(note, JobQueueEntry)
    assert deleted == batch[-1:]


def test_a_large_batch_is_all_or_nothing(batch, listen):
    with pytest.raises(ValidationError):
        enqueue_many(noop, [*batch, {"priority": 101}])
    listen(lambda entry: 1 / (7 - int(entry.parameter_string)))
    with pytest.raises(ZeroDivisionError):
        enqueue_many(noop, batch)
    assert not JobQueueEntry.objects.exists()


def test_ordinary_entries_take_one_insert_for_two_thousand(db):
    with CaptureQueriesContext(connection) as queries:
        enqueue(noop, parameters=parameters(0))
        entries = enqueue_many(noop, ({"parameters": parameters(number, 1900)} for number in range(2200)))
    assert sum("INSERT" in query["sql"] for query in queries) == 3
    assert not entries[-1].get_deferred_fields()
