"""django-cacheops is bypassed. django-cachalot must be told to leave the queue's tables alone."""

import pytest
from django.conf import settings

from tests.support.faults import order, started, state
from tests.support.servers import HOST, Redis
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("postgresql")

READ_AROUND_A_RUN = """
from django.contrib.auth.models import User
from django.core.management import call_command
from django_jobqueue import enqueue
from django_jobqueue.lifecycle.permissions import fresh_user
from django_jobqueue.models import JobQueueEntry
from tests.support.testapp.objects.basic import noop

def show():
    entry.refresh_from_db()
    print("seen:", entry.status, JobQueueEntry.objects.get().status, entry.log_entries.count())

entry = enqueue(noop)
show()
call_command("run_jobqueue", "--burst", "--workers", "1")
show()
ann = User.objects.create(username="ann")
fresh_user(ann.pk)
User.objects.update(is_active=False)
print("active:", fresh_user(ann.pk).is_active)
"""


def assert_reads_are_fresh(manage, project):
    shell = manage("shell", "-v0", "-c", READ_AROUND_A_RUN, overrides=project)
    assert shell.wait() == 0, shell.output
    for line in ("seen: ready ready 0", "seen: finished finished 1", "active: False"):
        assert line in shell.output


@pytest.fixture
def cacheops():
    with Redis() as redis:
        yield {
            "INSTALLED_APPS": [*settings.INSTALLED_APPS, "cacheops"],
            "CACHEOPS_REDIS": {"host": HOST, "port": redis.port},
            "CACHEOPS": {"*.*": {"ops": "all", "timeout": 3600}},
        }


def test_stop_is_heard_under_cacheops(cacheops, runner):
    entry = order("wait")
    runner("--workers", 1, overrides=cacheops, jobqueue={"LEASE_SECONDS": 6})
    started(entry)
    lease = entry.last_run.lease_until
    # By then the worker has read the row.
    wait_for(lambda: entry.last_run.lease_until != lease)
    entry.stop()
    assert state(wait_for_status(entry, "on_hold"))[2] == ["stopped"]


def test_reads_are_fresh_under_cacheops(cacheops, manage):
    assert_reads_are_fresh(manage, cacheops)


def test_cachalot_fails_a_check_whose_setting_cures_it(manage):
    project = {"INSTALLED_APPS": [*settings.INSTALLED_APPS, "cachalot"]}
    check = manage("check", overrides=project)
    assert check.wait() == 1
    assert 'CACHALOT_UNCACHABLE_APPS = ["django_jobqueue"]' in check.output
    assert_reads_are_fresh(manage, project | {"CACHALOT_UNCACHABLE_APPS": ["django_jobqueue"]})
