"""`@task(max_attempts=3)`."""

from copy import deepcopy
from datetime import timedelta

import django
import pytest
from django.core import checks
from django.core.exceptions import ValidationError

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.testing import run_due
from tests.support.testapp.objects.basic import noop
from tests.tasks.framework import OURS, InvalidTask, task

pytestmark = pytest.mark.skipif(django.VERSION[:2] == (6, 0), reason="Its @task passes no options on.")


def double(number):
    return 2 * number


def test_they_win_over_options_and_survive_using(db, settings, monkeypatch):
    settings.TASKS = {"default": OURS | {"OPTIONS": {"max_attempts": 2, "rerun_delay": 7}}}
    defined = task(max_attempts=5, description="Twice", priority=3, partition="acme")(double)
    monkeypatch.setitem(globals(), "double", defined)  # as the decorator does; a copy looks it up there
    changed = defined.using(queue_name="mail")
    result = changed.enqueue(1)
    entry = JobQueueEntry.objects.get()
    assert (entry.max_attempts, entry.description, entry.priority) == (5, "Twice", 3)
    assert (entry.rerun_delay, entry.category_id, entry.partition) == (7, "mail", "acme")
    assert {defined.get_result(result.id).task, deepcopy(changed)} == {changed}


def test_they_are_the_defaults_of_any_entry_of_the_task(db):
    assert enqueue(task(max_attempts=5)(double), parameters={"args": [1]}).max_attempts == 5


def test_a_misspelt_one_is_a_check_error_and_is_not_enqueued(db):
    defined = task(max_atempts=5)(double)
    (error,) = [each for each in checks.run_checks(tags=["django_jobqueue"]) if "double" in each.msg]
    assert (error.id, "Did you mean “max_attempts”" in error.msg) == ("django_jobqueue.E008", True)
    with pytest.raises(ValidationError, match="Did you mean"):
        defined.enqueue(1)


@pytest.mark.parametrize("name", ["category", "parameters", "earliest_start", "recurring"])
def test_what_the_backend_fills_in_is_refused(name):
    with pytest.raises(InvalidTask, match=name):
        task(**{name: None})(double)


def test_a_held_unique_key_gives_the_holders_whole_result(db):
    defined = task(unique_key="one", unique_for=timedelta(hours=1))(double)
    first = defined.enqueue(1)
    run_due()
    second = defined.enqueue(5)
    assert (second.id, second.args, second.return_value, second.attempts) == (first.id, [1], 2, 1)


def test_another_objects_entry_is_not_passed_off_as_the_result(db):
    enqueue(noop, unique_key="one")
    with pytest.raises(ValidationError) as refusal:
        task(unique_key="one")(double).enqueue(1)
    assert "unique_key" in refusal.value.message_dict
