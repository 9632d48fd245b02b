import gc
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from threading import Barrier

import pytest
import time_machine
from django.conf import settings
from django.contrib.auth.models import Permission
from django.core.management import CommandError, call_command
from django.db import connection, connections
from django.db.models.signals import post_save

from django_jobqueue import db as queue_db
from django_jobqueue.db import sqlite
from django_jobqueue.lifecycle import receivers
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from django_jobqueue.testing import time_travel
from tests.support import evidence, flush, servers
from tests.support.commands import Command
from tests.support.driver import START, Queue
from tests.support.testapp.models import Note

# A shell's background job ignores SIGINT, and so would every process that a test sends Ctrl-C to.
signal.signal(signal.SIGINT, signal.default_int_handler)

_SLOW = (
    "project/example/",
    "soak/test_soak",
    "project/packaging/",
    "admin/test_themes",
    "admin/test_back_button",
    "admin/test_browser",
    "admin/test_card_in_browser",
    "arguments/test_typing",
    "project/docs/",
    "tasks/test_wagtail",
    "api/test_schema",
    "scenarios/",
    "compatibility/",
    "db/",
    "runtime/",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Slow files go first, so that no test process is left with one of them at the end."""

    def rank(item):
        path = item.nodeid.removeprefix("tests/")
        return next((place for place, start in enumerate(_SLOW) if path.startswith(start)), len(_SLOW))

    items.sort(key=rank)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported here stays to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    for marker in item.iter_markers("only_on"):
        if connection.vendor not in marker.args:
            pytest.skip(f"Only on {' and '.join(marker.args)}.")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with pytest.MonkeyPatch.context() as patch:
        with django_db_blocker.unblock():
            flush.replace_djangos(patch)
            if connection.vendor == "postgresql":
                # No test crashes the shared server.
                with connection.cursor() as cursor:
                    name = connection.settings_dict["NAME"]
                    cursor.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
            connection.close()
        yield


@pytest.fixture(autouse=True)
def _evidence_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv(evidence.VARIABLE, str(tmp_path_factory.mktemp("evidence")))


@pytest.fixture(autouse=True)
def _no_run_notes_left():
    """A test that leaves a run open would leave its files too, and a rollback frees its ID."""
    yield
    if prefix := queue_db.backend().file_beside("-run-"):
        for note in prefix.parent.glob(f"{prefix.name}*"):
            note.unlink(missing_ok=True)


@pytest.fixture
def manage(transactional_db, tmp_path):
    """Starts a management command: `manage("jobqueue", "list", jobqueue={...}, overrides={...})`."""
    started = []

    def start(*arguments, **options):
        started.append(Command(arguments, tmp_path, **options))
        return started[-1]

    yield start
    for command in started:
        command.kill()
        print(command.output)


@pytest.fixture
def runner(manage):
    """Starts `run_jobqueue`, with two workers unless the arguments say otherwise."""
    return lambda *arguments, **options: manage("run_jobqueue", "--workers", 2, *arguments, **options)


@pytest.fixture
def burst(runner):
    """Runs what is due in real processes, and returns the finished command."""

    def run(*arguments, **options):
        command = runner("--burst", *arguments, **options)
        assert command.wait() == 0, command.output
        return command

    return run


@pytest.fixture
def make_user(db, django_user_model):
    """`make_user("ann", "view_jobqueueentry", is_staff=True)`; the password is the name."""

    def make(name, *permissions, **fields):
        user = django_user_model.objects.create_user(name, password=name, **fields)
        user.user_permissions.set([Permission.objects.get(codename=code) for code in permissions])
        return user

    return make


@pytest.fixture
def no_pause_for_writers(monkeypatch):
    """By a clock that stands still, SQLite's pause for other writers would come before every commit."""
    monkeypatch.setattr(sqlite, "PAUSE_SECONDS", 0)


@pytest.fixture
def queue(transactional_db, no_pause_for_writers):
    with time_machine.travel(START, tick=False) as traveller:
        time_travel.begin()
        yield Queue(traveller)


@pytest.fixture
def no_project_receivers(monkeypatch):
    everyone = receivers.connected
    monkeypatch.setattr(
        receivers, "connected", lambda signal: list(filter(receivers.is_own, everyone(signal)))
    )


@pytest.fixture
def listen():
    """Connects a `post_save` receiver for entries until the test ends."""
    connected = []

    def connect(function):
        def receiver(instance, **kwargs):
            function(instance)

        connected.append(receiver)
        post_save.connect(receiver, JobQueueEntry)

    yield connect
    for receiver in connected:
        post_save.disconnect(receiver, JobQueueEntry)


@pytest.fixture
def saves(listen):
    """The instance of each `post_save`."""
    seen = []
    listen(seen.append)
    return seen


@pytest.fixture
def race(transactional_db):
    """Calls the functions at the same moment, each on a connection of its own. Returns results or errors."""

    def run(*functions):
        together = Barrier(len(functions))

        def contend(function):
            try:
                connections["default"].ensure_connection()
                together.wait(60)
                return function()
            except Exception as error:
                return error
            finally:
                connections.close_all()

        with ThreadPoolExecutor(len(functions)) as pool:
            return list(pool.map(contend, functions))

    return run


@pytest.fixture
def with_shop():
    """The settings of a process that has the shop app."""
    return {"INSTALLED_APPS": [*settings.INSTALLED_APPS, "tests.support.shop"]}


@pytest.fixture
def jobqueue_json(db):
    """Calls a subcommand in this process, and returns its JSON."""

    def call(*arguments):
        call_command("jobqueue", *arguments, "--json", stdout=(out := StringIO()))
        return json.loads(out.getvalue())

    return call


class Result:
    def __init__(self, arguments):
        out, self.code, self.error = StringIO(), 0, ""
        try:
            call_command("jobqueue", *map(str, arguments), stdout=out, stderr=StringIO())
        except CommandError as error:
            self.code, self.error = error.returncode, str(error)
        self.text = out.getvalue()

    @property
    def json(self):
        return json.loads(self.text)


@pytest.fixture
def jobqueue(db):
    return lambda *arguments: Result(arguments)


@pytest.fixture(scope="module")
def _throwaway_server(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        server = servers.like(connection)
    with server:
        server.is_migrated = False
        yield server


@pytest.fixture
def server(transactional_db, _throwaway_server):
    """A database server to break. The test and its commands use it instead of the shared one.

    Name it before `runner`, so that the runners end first.
    """
    usual = dict(connection.settings_dict)
    connection.close()
    connection.settings_dict.update(_throwaway_server.database())
    try:
        if not _throwaway_server.is_migrated:
            call_command("migrate", run_syncdb=True, verbosity=0)
            _throwaway_server.is_migrated = True
        yield _throwaway_server
        connection.close()
        if _throwaway_server.process:
            _throwaway_server.thaw()
        _throwaway_server.start()
        for model in (JobQueueLogEntry, JobQueueEntry, JobQueueCategory, Note):
            model.objects.all().delete()
    finally:
        connection.close()
        connection.settings_dict.update(usual)
