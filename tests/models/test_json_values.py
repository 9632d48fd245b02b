"""Every JSON value comes back as it was stored, whatever the server."""

import random
from importlib import import_module

import pytest
from django.apps import apps
from django.core.checks import run_checks
from django.db import connection

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.db import json_columns
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from tests.support.driver import edit, fresh, logged
from tests.support.testapp.objects.rules import scripted

_random = random.Random(1)
VALUES = {
    "whole": [10**25 + 1, -(2**63) - 1, 2**64, 2**1000],
    "fractions": [_random.random() * 10 ** _random.randint(-300, 15) for _ in range(100)],
    "others": [1.0, 5e-324, True, None, "1e+23", '"1e+23\\', "é\N{PARTY POPPER}"],
}
LARGE_FLOATS = {"floats": [1e16, 1e23, -1.2345678901234567e40, 1.7976931348623157e308]}


def hook(context):
    context.update(VALUES)


def same(one, other):
    """Also of the same type: in Python 1e16 equals 10**16."""
    return repr(sorted(one.items())) == repr(sorted(other.items()))


@pytest.mark.parametrize("values", [VALUES, LARGE_FLOATS])
def test_through_enqueue_and_a_run(queue, values):
    entries = [
        queue.add(parameters=values),
        *enqueue_many(scripted, [{"parameters": values}]),
        enqueue_many(scripted, [{"parameters": values}, {"parameters": {}}])[0],
    ]
    queue.drain(lambda job: job.parameters)
    for entry in entries:
        for stored in (fresh(entry).parameters, *logged(entry, "parameters"), *logged(entry, "result")):
            assert same(stored, values)


@pytest.mark.parametrize("values", [VALUES, LARGE_FLOATS])
def test_through_save(db, values):
    entry = JobQueueEntry.objects.create(object_id="scripted", parameters=values, declaration=values)
    assert same(fresh(entry).parameters, values) and same(fresh(entry).declaration, values)
    assert same(fresh(edit(enqueue(scripted), parameters=values)).parameters, values)


def test_in_the_context(db, settings):
    settings.JOBQUEUE = {"ENQUEUE_HOOKS": [f"{__name__}.hook"]}
    assert same(fresh(enqueue(scripted)).context, VALUES)


def test_filters_find_them(db):
    wanted = {"customer": 7, "tags": ["a"]}
    entry, _other = enqueue(scripted, parameters=wanted), enqueue(scripted)
    for condition in ({"parameters": wanted}, {"parameters__customer": 7}, {"parameters__has_key": "tags"}):
        assert list(JobQueueEntry.objects.filter(**condition)) == [entry]
    assert list(JobQueueEntry.objects.exclude(parameters={})) == [entry]


@pytest.mark.only_on("mysql")
class TestTablesOfRelease1:
    @pytest.fixture
    def entry(self, queue):
        if connection.mysql_is_mariadb:
            pytest.skip("Only on Oracle's MySQL.")
        entry = queue.add(parameters={"a": [1.5, "é\N{PARTY POPPER}"]})
        queue.run(lambda job: job.parameters)
        with connection.cursor() as cursor:
            for model, nullable in ((JobQueueEntry, "declaration"), (JobQueueLogEntry, "result")):
                table = model._meta.db_table
                cursor.execute(f"ALTER TABLE {table} MODIFY parameters json NOT NULL, MODIFY {nullable} json")
        return entry

    def migrate(self):
        with connection.schema_editor() as editor:
            import_module("django_jobqueue.migrations.0002_release_2").store_json_as_text(apps, editor)

    def warnings(self):
        return [each for each in run_checks(databases=["default"]) if each.id == "django_jobqueue.W022"]

    def assert_converted(self, queue, entry):
        assert not self.warnings()
        assert logged(entry, "result") == logged(entry, "parameters") == [entry.parameters]
        assert JobQueueEntry.objects.get(parameters=entry.parameters, declaration__isnull=True) == entry
        test_through_enqueue_and_a_run(queue, VALUES)

    def test_small_ones_are_converted(self, queue, entry):
        self.migrate()
        self.assert_converted(queue, entry)

    def test_large_ones_still_work_and_a_check_gives_the_statement(self, queue, entry, monkeypatch):
        monkeypatch.setattr(json_columns, "SMALL_TABLE_BYTES", 1000)
        self.migrate()
        assert JobQueueEntry.objects.get(parameters=entry.parameters) == entry
        warnings = self.warnings()
        assert len(warnings) == 2
        with connection.cursor() as cursor:
            for warning in warnings:
                cursor.execute(warning.hint[warning.hint.index("ALTER") :])
        self.assert_converted(queue, entry)
