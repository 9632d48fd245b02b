"""A project's own receivers for each django-q2 signal, which carry a request ID to its tasks."""

import os
from contextvars import ContextVar

import psutil
from django_q import signals
from django_q.tasks import async_task

from django_jobqueue import codeunit
from tests.support import evidence

TASK_SIGNALS = ("pre_execute", "post_execute_in_worker", "post_execute")
#: "lenient" stamps a task outside a request too, and "strict" raises there.
MODE = os.environ.get("Q_RECEIVERS")

request_id = ContextVar("request_id")


def stamp(task, **kwargs):
    task["request_id"] = request_id.get() if MODE == "strict" else request_id.get("none")
    task["kwargs"]["request_id"] = task["request_id"]


def reader(name):
    def read(task, **kwargs):
        evidence.note(name, func=task["func"], request_id=task["request_id"], started=task["started"])

    return read


@codeunit("q_receivers.run_a_task")
def run_a_task(job):
    request_id.set(job.parameter_string)
    async_task("builtins.dict", sync=True, save=False)
    evidence.note("children", count=len(psutil.Process().children()))


if MODE:
    signals.pre_enqueue.connect(stamp)
    signals.post_spawn.connect(lambda **kwargs: evidence.note("post_spawn"), weak=False)
    for name in TASK_SIGNALS:
        getattr(signals, name).connect(reader(name), weak=False)
