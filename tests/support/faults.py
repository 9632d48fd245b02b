"""Ordering tricks, and finding a runner's processes."""

import http.client
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueRunner
from django_jobqueue.monitoring import health
from tests.support import evidence
from tests.support.testapp.objects.faults import misbehave
from tests.support.waiting import wait_for

LEASE = 4
SHORT_LEASE = {"LEASE_SECONDS": LEASE}

#: Settings under which log records land in the evidence.
TRACKED = {
    "LOGGING": {
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {"tracker": {"()": "tests.support.tracker.Tracker"}},
        "root": {"handlers": ["tracker"], "level": "INFO"},
    }
}


def order(trick, arguments=None, obj=misbehave, **fields):
    return enqueue(obj, parameter_string=trick, parameters=arguments or {}, **fields)


def started(entry, times=1):
    """The evidence of that start, once there is some."""
    return wait_for(lambda: evidence.notes("started", entry)[times - 1 :], what=f"{entry} to start")[0]


def causes(entry):
    return list(entry.log_entries.order_by("pk").values_list("cause", flat=True))


def state(entry):
    entry.refresh_from_db()
    return entry.status, entry.attempts, causes(entry)


def final_failures(entry):
    return sum(note["final"] for note in evidence.notes("saved", entry))


def wait_until_drained(seconds=90):
    left = JobQueueEntry.objects.filter(status__in=["ready", "in_process"])
    wait_for(lambda: not left.exists() or time.sleep(0.1), seconds, "the queue to drain")
    assert not JobQueueLogEntry.objects.filter(status="in_process").exists()


def wait_for_runners(count):
    wait_for(lambda: len(JobQueueRunner.live()) >= count, 60, f"{count} runner(s)")


def findings():
    """Health's problems and warnings, by code."""
    report = health.check()
    return dict(report.problems + report.warnings)


def outlast(seconds):
    """For showing that something does not happen."""
    time.sleep(seconds)


def probe(port, path, host="127.0.0.1"):
    """The health port's status code; `None` if nothing listens."""
    client = http.client.HTTPConnection(host, port, timeout=10)
    try:
        client.request("GET", path)
        return client.getresponse().status
    except ConnectionError:
        return None
    finally:
        client.close()


class Line(NamedTuple):
    job: psutil.Process
    watchdog: psutil.Process
    worker: psutil.Process
    sentinel: psutil.Process


def line_of(entry, times=1):
    """The running job's process and its ancestors."""
    job = psutil.Process(started(entry, times)["pid"])
    return Line(job, *job.parents()[:3])


def cluster_of(command, workers=2):
    """The processes of the runner's youngest cluster, by role."""

    def by_age(processes):
        return sorted(processes, key=lambda process: (process.create_time(), process.pid))

    def find():
        with suppress(psutil.NoSuchProcess):
            for sentinel in reversed(by_age(psutil.Process(command.pid).children())):
                if len(members := by_age(sentinel.children())) == workers + 2:
                    *pool, monitor, pusher = members
                    return {"sentinel": sentinel, "workers": pool, "monitor": monitor, "pusher": pusher}
        return None

    return wait_for(find, what="a whole cluster")
