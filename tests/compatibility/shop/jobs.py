import json
import os
import time
from pathlib import Path

import django_jobqueue
from django_jobqueue import codeunit, enqueue, schedule


def note(job, started):
    facts = {"entry": str(job.entry.pk), "name": job.parameter_string, "code": django_jobqueue.__file__}
    with open("runs.jsonl", "a") as file:
        file.write(json.dumps({**facts, "started": started, "ended": time.monotonic()}) + "\n")


@codeunit("post")
def post(job):
    started = time.monotonic()
    time.sleep(0.005)
    note(job, started)
    return {"parameters": job.parameters, "user": job.user and job.user.username}


@codeunit("fail")
def fail(job):
    note(job, time.monotonic())
    raise RuntimeError("No paper.")


@codeunit("meet")
def meet(job):
    """Ends only once another worker runs it too."""
    started = time.monotonic()
    Path(f"{os.getpid()}.here").touch()
    while len(list(Path().glob("*.here"))) < 2:
        time.sleep(0.02)
    note(job, started)


@codeunit("relay")
def relay(job):
    """Enqueues itself, so that there is work until the test has had enough."""
    post(job)
    if not Path("enough").exists():
        enqueue(("codeunit", job.entry.object_id), parameter_string="relay")


@codeunit("atomic_relay", atomic=True)
def atomic_relay(job):
    relay(job)


schedule("nightly", post, recurring=True, next_run_date_formula="1Y", earliest_start="2999-01-01T02:00Z")
