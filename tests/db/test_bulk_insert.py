"""`enqueue_many` copies entries and writes raw SQL; the rows must be those that `enqueue` describes."""

from datetime import UTC, datetime, time, timedelta

import pytest
import time_machine
from django.core.exceptions import ValidationError

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, tracking
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.django_db

FIELDS = [
    {},
    {},
    {"parameters": {"a": 1}, "description": "One"},
    {"parameters": {"a": True}, "description": ""},
    {"parameters": {}, "description": 'It\'s "100%" \\ 😀\n'},
    {"parameter_string": "null", "priority": "7"},
    {"parameter_string": "", "priority": -100},
    {"job_timeout": timedelta(days=2, microseconds=5), "category": "A"},
    {"job_timeout": timedelta(days=1), "starting_time": time(7, 30, 1)},
    {"recurring": True, "cron": "0 7 * * *", "earliest_start": datetime(2031, 1, 1, 0, 0, 0, 1, UTC)},
]


def without_id(entry):
    return {name: repr(value) for name, value in tracking.current(entry).items() if name != "id"}


@pytest.mark.parametrize("use_tz", [True, False])
@time_machine.travel(datetime(2027, 1, 4, 9, tzinfo=UTC), tick=False)
def test_rows_are_the_same_either_way(settings, use_tz):
    settings.USE_TZ = use_tz
    JobQueueCategory.objects.create(code="A")
    singly = [enqueue(noop, **fields) for fields in FIELDS]
    for one, copy in zip(singly, enqueue_many(noop, FIELDS), strict=True):
        stored = JobQueueEntry.objects.get(pk=copy.pk)
        assert without_id(stored) == without_id(JobQueueEntry.objects.get(pk=one.pk))
        assert tracking.current(stored) == tracking.current(copy)


@pytest.mark.parametrize(
    "good, bad",
    [
        ({"priority": 1}, {"priority": 101}),
        ({"parameters": {}}, {"parameters": {"a": {1, 2}}}),
        ({"parameter_string": ""}, {"parameter_string": "\0"}),
        ({"description": ""}, {"description": "x" * 251}),
    ],
)
def test_a_bad_copy_stores_nothing(good, bad):
    with pytest.raises(ValidationError) as refusal:
        enqueue_many(noop, [good, bad])
    assert list(refusal.value.message_dict) == list(bad)
    assert not JobQueueEntry.objects.exists()


def test_entries_start_in_the_order_given():
    entries = enqueue_many(noop, [{"max_attempts": 1 + number % 2} for number in range(2100)])
    assert list(JobQueueEntry.objects.order_by("earliest_start", "id")) == entries
