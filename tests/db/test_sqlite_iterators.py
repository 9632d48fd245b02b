"""Reading ahead is for the queue's own SQLite connections, and changes nothing else in the project."""

import os
import shutil
import subprocess
import sys
import textwrap
from functools import partial

import pytest

from tests.support.commands import ROOT
from tests.support.marks import once_per_django

pytestmark = once_per_django

SETTINGS = """
import os
SECRET_KEY = "test"
STATIC_URL = "/static/"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django_jobqueue", "django_q"]
DATABASES = {
    name: {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{name}.sqlite3", "OPTIONS": {"timeout": 0.1}}
    for name in ("default", "other")
}
DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=" + os.environ["JOURNAL_MODE"]
"""
FILL = """
import django
django.setup()
from django.contrib.auth.models import Group
from django.core.management import call_command
call_command("migrate", "auth", verbosity=0)
Group.objects.bulk_create(Group(name=str(number)) for number in range(1500))
"""
START = """
import sqlite3, django
django.setup()
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import connection, connections
for alias in connections:
    assert Group.objects.using(alias).first()

def can_commit(alias="default"):
    with sqlite3.connect(f"{alias}.sqlite3", timeout=0.1, isolation_level=None) as other:
        try:
            other.execute("UPDATE auth_group SET name = name || '.' WHERE id = 1")
        except sqlite3.OperationalError:
            return False
    return True
"""


def run_in(directory, script, journal_mode="delete", settings="", start=START):
    (directory / "settings.py").write_text(SETTINGS + settings)
    done = subprocess.run(
        [sys.executable, "-c", start + textwrap.dedent(script)],
        cwd=directory,
        env={
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "settings",
            "JOURNAL_MODE": journal_mode,
            "PYTHONPATH": str(ROOT),
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.split()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    directory = tmp_path_factory.mktemp("groups")
    run_in(directory, FILL, start="")
    return directory / "default.sqlite3"


@pytest.fixture
def project(tmp_path, database):
    """Runs a script in a project with two SQLite databases, and returns what it prints."""
    for alias in ("default", "other"):
        shutil.copy(database, tmp_path / f"{alias}.sqlite3")
    return partial(run_in, tmp_path)


def test_no_class_is_patched_and_another_alias_is_left_alone(project):
    script = """
        from django.db.backends.sqlite3.base import DatabaseWrapper
        rows = Group.objects.using("other").iterator(10)
        next(rows)
        print(DatabaseWrapper.chunked_cursor.__module__, can_commit("other"))
    """
    assert project(script) == ["django.db.backends.base.base", "False"]


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_a_loop_may_write_and_lets_others_write_even_as_a_threads_first_query(project, journal_mode):
    script = """
        from concurrent.futures import ThreadPoolExecutor

        def loop():
            seen = []
            for group in Group.objects.order_by("pk").iterator(10):
                seen.append(group.pk)
                if group.pk % 500 == 0:
                    assert can_commit()
                    group.save()
            return seen == list(range(1, 1501)) and not connection.execute_wrappers

        print(ThreadPoolExecutor().submit(loop).result(), loop())
    """
    assert project(script, journal_mode) == ["True", "True"]


@pytest.mark.parametrize(("journal_mode", "reads_ahead"), [("delete", "True"), ("wal", "False")])
def test_it_reads_ahead_only_where_the_journal_mode_needs_it(project, journal_mode, reads_ahead):
    script = """
        from django.db.models import Func, IntegerField
        read = []
        connection.connection.create_function("noted", 1, lambda key: read.append(key) or key)
        noted = Func("pk", function="noted", output_field=IntegerField())
        rows = Group.objects.annotate(key=noted).iterator(10)
        next(rows)
        print(len(read) == 1500)
        del rows
        print(connection.execute_wrappers)
    """
    assert project(script, journal_mode) == [reads_ahead, "[]"]


def test_the_projects_own_tests_can_iterate_on_a_second_alias(project):
    script = """
        import unittest
        from django.test import SimpleTestCase

        class WithoutDatabases(SimpleTestCase):
            def test_nothing(self):
                self.assertEqual(self.databases, set())

        unittest.defaultTestLoader.loadTestsFromTestCase(WithoutDatabases).run(unittest.TestResult())
        print(*(len(list(Group.objects.using(alias).iterator())) for alias in connections))
    """
    assert project(script) == ["1500", "1500"]


def test_under_the_debug_toolbar(project):
    settings = textwrap.dedent("""
        DEBUG = True
        ALLOWED_HOSTS = ["*"]
        ROOT_URLCONF = "__main__"
        INTERNAL_IPS = ["127.0.0.1"]
        INSTALLED_APPS += ["django.contrib.staticfiles", "debug_toolbar"]
        MIDDLEWARE = ["debug_toolbar.middleware.DebugToolbarMiddleware"]
        TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
    """)
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from django.http import HttpResponse
        from django.test import Client
        from django.urls import include, path

        def view(request):
            for alias in connections:
                rows = Group.objects.using(alias).iterator(10)
                next(rows)
                print(can_commit(alias), 1 + len(list(rows)))
            return HttpResponse("<body></body>")

        urlpatterns = [path("", view), path("debug/", include("debug_toolbar.urls"))]
        for get in (Client().get, lambda url: ThreadPoolExecutor().submit(Client().get, url).result()):
            assert b"2 queries" in get("/").content
    """
    assert project(script, settings=settings) == ["True", "1500", "False", "1500"] * 2


def test_a_python_without_sqlite_starts_a_postgresql_project(project):
    script = """
        import sys, django
        sys.modules["_sqlite3"] = None
        django.setup()
        import django_jobqueue.testing, django_jobqueue.runtime.dispatcher
        print("sqlite3" in sys.modules)
    """
    settings = 'DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "unused"}}'
    assert project(script, settings=settings, start="") == ["False"]


def test_linked_entries_load_into_another_alias(project):
    script = """
        from django_jobqueue.models import JobQueueEntry
        for alias in connections:
            call_command("migrate", database=alias, verbosity=0)
        first, second = JobQueueEntry.objects.bulk_create(JobQueueEntry(object_id="any") for _ in range(2))
        second.run_after.add(first)
        call_command("dumpdata", "django_jobqueue.jobqueueentry", output="entries.json", verbosity=0)
        JobQueueEntry.objects.all().delete()
        call_command("loaddata", "entries.json", database="other", verbosity=0)
        print(JobQueueEntry.objects.using("other").filter(run_after=first.pk).get().revision)
    """
    assert project(script) == ["2"]
