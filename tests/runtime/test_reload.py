import os
import signal

import pytest
from django.conf import settings
from django.db import transaction

from django_jobqueue.models import JobQueueEntry
from tests.support import evidence
from tests.support.faults import order, started, state
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("sqlite")

JOBS = """
from django_jobqueue import codeunit

@codeunit("shop.version")
def version(job):
    from .late import VERSION
    return VERSION
"""


def version():
    # This process does not know the object.
    with transaction.atomic():
        entry = order("nothing")
        JobQueueEntry.objects.filter(pk=entry.pk).update(object_id="shop.version")
    return wait_for_status(entry, "finished").last_run.result


def test_reload_follows_the_code_through_a_syntax_error_and_lets_jobs_finish(runner, tmp_path):
    app = tmp_path / "shop"
    app.mkdir()
    for name, text in {"__init__": "", "jobs": JOBS, "late": "VERSION = 1"}.items():
        (app / f"{name}.py").write_text(text)
    running = order("wait")
    command = runner(
        "--reload",
        overrides={"INSTALLED_APPS": [*settings.INSTALLED_APPS, "shop"]},
        env={"PYTHONPATH": str(tmp_path)},
    )
    started(running)
    assert version() == 1

    (app / "late.py").write_text("VERSION = 2")
    wait_for(lambda: "late.py changed" in command.output)
    evidence.open_gate()
    wait_for(lambda: command.output.count("Job queue started") == 2)
    assert (state(running), version()) == (("finished", 0, [""]), 2)

    (app / "jobs.py").write_text("def broken(")
    wait_for(lambda: "starts again when the code changes" in command.output)
    assert "SyntaxError" in command.output
    (app / "jobs.py").write_text(JOBS.replace("return VERSION", "return VERSION + 1"))
    assert version() == 3

    os.killpg(command.pid, signal.SIGINT)
    assert (command.wait(), command.processes()) == (0, [])


def test_the_queue_ends_with_a_killed_reloader(runner):
    command = runner("--reload")
    wait_for_status(order("nothing"), "finished")
    command.stop(signal.SIGKILL)
    wait_for(lambda: not command.processes())
