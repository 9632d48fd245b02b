"""A project that calls gevent's `patch_all()` before Django loads."""

import pytest

from django_jobqueue.models import JobQueueEntry
from tests.support.faults import order, state

USE_THE_ADMIN = """
from django.contrib.auth.models import User
from django.test import Client
from gevent import monkey
from tests.admin.pages import url
from tests.support.faults import order, started
from tests.support.waiting import wait_for

assert monkey.is_module_patched("threading")
client = Client()
client.force_login(User.objects.create_superuser("root"))
for trick in ("nothing", "wait"):
    entry = order(trick)
    assert client.post(url("action", entry.pk, "run_once"), follow=True).status_code == 200
    started(entry)
    if trick == "wait":
        client.post(url("action", entry.pk, "stop"))
    wait_for(lambda: not entry.log_entries.filter(status="in_process").exists())
assert client.get(url("changelist")).status_code == 200
"""


@pytest.fixture
def patched(manage, tmp_path):
    """Starts a command that is patched as by a first line of `manage.py`."""

    def start(*arguments, options=""):
        patch = f"from gevent import monkey; monkey.patch_all({options})"
        # Not in the fresh interpreter of Run Once, which reads no `manage.py`.
        (tmp_path / "sitecustomize.py").write_text(f"import sys\nif '-m' in sys.orig_argv: {patch}")
        return manage(*arguments, env={"PYTHONPATH": str(tmp_path)})

    return start


@pytest.mark.parametrize("options", ["", "os=False", "thread=False, select=False"])
def test_run_jobqueue_refuses_and_says_why(patched, options):
    entry = order("nothing")
    command = patched("run_jobqueue", "--burst", options=options)
    assert (command.wait(), command.processes()) == (1, [])
    assert "gevent has monkey-patched" in command.output
    assert state(entry) == ("ready", 0, [])


def test_enqueueing_and_the_admin_work_with_run_once_and_stop(patched):
    assert patched("shell", "-c", USE_THE_ADMIN).wait() == 0
    causes = {entry.parameter_string: state(entry)[2] for entry in JobQueueEntry.objects.all()}
    assert causes == {"nothing": [""], "wait": ["stopped"]}


@pytest.mark.parametrize("flags", [[], ["--inline"]])
def test_the_command_runs_an_entry_once(patched, flags):
    entry = order("nothing")
    command = patched("jobqueue", "run", entry.pk, *flags)
    assert (command.wait(), command.processes()) == (0, [])
    assert state(entry) == ("finished", 0, [""])
