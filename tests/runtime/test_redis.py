"""`run_jobqueue --workers 0` with stock qclusters over a real Redis."""

from datetime import timedelta

import pytest

from django_jobqueue.models import JobQueueLogEntry
from django_jobqueue.runtime.cluster.project_pool import ProjectPool
from tests.support import evidence
from tests.support.commands import is_dead
from tests.support.faults import (
    SHORT_LEASE,
    line_of,
    order,
    outlast,
    started,
    state,
    wait_until_drained,
)
from tests.support.servers import HOST, Redis
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("postgresql")

QUEUE = "django_q:shop:q"


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def start(redis, manage):
    cluster = {
        "name": "shop",
        "workers": 1,
        "timeout": 1,
        "retry": 2,
        "redis": {"host": HOST, "port": redis.port},
    }
    return lambda *arguments: manage(*arguments, overrides={"Q_CLUSTER": cluster}, jobqueue=SHORT_LEASE)


def test_two_clusters_run_each_job_once_whatever_happens_to_the_tickets(redis, start):
    long_ones = [order("wait"), order("wait")]
    dispatcher, client = start("run_jobqueue", "--workers", 0), redis.client()
    wait_for(lambda: client.llen(QUEUE) == ProjectPool.BACKLOG)
    outlast(3)
    assert client.llen(QUEUE) == ProjectPool.BACKLOG
    ticket = client.lindex(QUEUE, 0)
    client.flushall()

    clusters = [start("qcluster"), start("qcluster")]
    assert len({line_of(entry).sentinel for entry in long_ones}) == 2
    client.rpush(QUEUE, *[ticket] * 20)
    # Past the cluster's timeout, its retry, and the three seconds that it adds.
    outlast(5)
    evidence.open_gate()
    wait_until_drained()

    redis.crash()
    later = [order("nothing") for _ in range(10)]
    wait_for(lambda: "broker takes no tickets" in dispatcher.output, 60)
    redis.start()
    wait_until_drained()
    assert [state(entry) for entry in long_ones + later] == [("finished", 0, [""])] * 12
    assert len(evidence.notes("started")) == JobQueueLogEntry.objects.count() == 12
    for command in (dispatcher, *clusters):
        assert command.stop() == 0
        wait_for(lambda: not command.processes(), 10)  # noqa: B023


def test_timeouts_stop_and_recovery_hold_in_a_stock_cluster(start):
    hanging = order("hang_in_c", job_timeout=timedelta(seconds=1))
    start("run_jobqueue", "--workers", 0), start("qcluster")
    assert state(wait_for_status(hanging, "error"))[2] == ["timeout"]

    stopped = order("wait")
    started(stopped)
    stopped.stop()
    assert state(wait_for_status(stopped, "on_hold"))[2] == ["stopped"]

    orphaned = order("hang_once", max_attempts=2)
    line = line_of(orphaned)
    line.worker.kill()
    wait_for(lambda: is_dead(line.job), 5)
    assert state(wait_for_status(orphaned, "finished"))[2] == ["lost", ""]
