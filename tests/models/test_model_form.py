"""A project's own `ModelForm` on an entry, a calendar or a category, with any of its fields."""

from datetime import time

import pytest
from django.core.exceptions import ValidationError
from django.forms import modelform_factory

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.django_db

EDITABLE = [field.name for field in JobQueueEntry._meta.fields if field.editable]
TYPED = [
    "",
    "0",
    "-1",
    "on",
    "report",
    "no such thing",
    "a\x00",
    "9" * 30,
    "23:00",
    "0001-01-01",
    "[1]",
    "NaN",
]


def form_for(entry, **data):
    return modelform_factory(JobQueueEntry, fields=list(data))(data, instance=entry)


@pytest.fixture
def daily():
    return enqueue(noop, recurring=True, starting_time=time(8))


def test_a_problem_with_a_field_that_the_form_lacks_is_shown_at_the_top(daily):
    form = form_for(daily, starting_time="", time_zone="", cron="")
    assert list(form.errors) == ["__all__"]
    assert form.non_field_errors()[0].startswith("Recurring Job: A recurring job needs")


def test_a_problem_with_a_field_of_the_form_stays_beside_it(daily):
    assert list(form_for(daily, starting_time="08:00", time_zone="Mars/Olympus").errors) == ["time_zone"]


def test_a_new_entry_needs_its_object_from_the_form_or_the_instance():
    assert form_for(None, priority="3").errors == {
        "__all__": ["Object ID to Run: This field cannot be blank."]
    }
    assert form_for(JobQueueEntry(object_id="noop"), priority="3").save().priority == 3


def test_a_held_unique_key_is_a_form_error(queue):
    holder, other = queue.add(unique_key="only", priority=1), queue.add()
    assert list(form_for(other, unique_key="only").errors) == ["unique_key"]
    assert list(form_for(JobQueueEntry(object_id="noop", unique_key="only"), priority="3").errors) == [
        "__all__"
    ]
    assert form_for(holder, unique_key="only").is_valid()
    queue.run()
    assert form_for(other, unique_key="only").save().held_key


def test_full_clean_names_the_field_unless_it_is_excluded(daily):
    daily.time_zone = "Mars/Olympus"
    for exclude, key in ((None, "time_zone"), (iter(["time_zone"]), "__all__")):
        with pytest.raises(ValidationError, match="Mars") as refused:
            daily.full_clean(exclude)
        assert list(refused.value.message_dict) == [key]


@pytest.mark.parametrize("is_new", [True, False])
def test_any_value_in_any_field_is_a_form_error_or_is_saved(daily, is_new):
    saved = refused = 0
    for name in EDITABLE:
        for text in TYPED:
            entry = JobQueueEntry(object_id="noop") if is_new else JobQueueEntry.objects.get(pk=daily.pk)
            form = form_for(entry, **{name: text})
            if form.is_valid():
                form.save()
                saved += 1
            else:
                assert set(form.errors) <= {name, "__all__"}
                refused += 1
    assert saved and refused


def test_a_calendars_problem_with_a_field_that_the_form_lacks_is_shown_at_the_top():
    form = modelform_factory(JobQueueCalendar, fields=["code", "region"])({"code": "A", "region": "BY"})
    assert form.errors == {"__all__": ["Country: A region needs its country."]}


@pytest.mark.parametrize(
    ("model", "stored"), [(JobQueueCalendar, {"country": "DE", "region": "BY"}), (JobQueueCategory, {})]
)
def test_any_value_in_any_field_of_the_set_up_is_a_form_error_or_is_saved(model, stored):
    outcomes = set()
    for name in [field.name for field in model._meta.fields if field.editable]:
        for text in [*TYPED, "FR", "[[1]]", '{"a": 1}', "null"]:
            instance = model(code="A", **stored)
            instance.save()
            form = modelform_factory(model, fields=[name])({name: text}, instance=instance)
            if form.is_valid():
                form.save()
            outcomes.add(form.is_valid())
    assert outcomes == {True, False}
