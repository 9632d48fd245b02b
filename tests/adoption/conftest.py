import json
from importlib.util import find_spec
from io import StringIO

import pytest
from django.conf import settings
from django.core.management import call_command

collect_ignore = [] if find_spec("django.tasks") else ["test_tasks.py"]


@pytest.fixture
def with_shop():
    """The settings of a process that has the shop app."""
    return {"INSTALLED_APPS": [*settings.INSTALLED_APPS, "tests.adoption.shop"]}


@pytest.fixture
def jobqueue(db):
    """Calls a subcommand in this process, and returns its JSON."""

    def call(*arguments):
        call_command("jobqueue", *arguments, "--json", stdout=(out := StringIO()))
        return json.loads(out.getvalue())

    return call
