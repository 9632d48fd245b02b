import signal

import pytest
from django.contrib.auth.models import Permission

from tests.support import evidence
from tests.support.commands import Command

# A shell's background job ignores SIGINT, and so would every process that a test sends Ctrl-C to.
signal.signal(signal.SIGINT, signal.default_int_handler)

_SLOW = ("example/", "soak/test_soak", "packaging/", "console/test_browser", "beyond/test_stories", "faults/")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Slow files go first, so that no test process is left with one of them at the end."""

    def rank(item):
        path = item.nodeid.removeprefix("tests/")
        return next((place for place, start in enumerate(_SLOW) if path.startswith(start)), len(_SLOW))

    items.sort(key=rank)


@pytest.fixture(autouse=True)
def _evidence_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv(evidence.VARIABLE, str(tmp_path_factory.mktemp("evidence")))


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
