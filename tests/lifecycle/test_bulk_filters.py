"""Each action on many entries does its own work, on exactly those that the filters name."""

import pytest

from django_jobqueue import enqueue_many
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.support.driver import fresh
from tests.support.rows import make_entry
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "flags",
    ["--category POST", "--object 70101", "--owner ann", "--search post", "--partition acme"],
)
def test_the_commands_take_the_filters_of_the_list(jobqueue, make_user, flags):
    JobQueueCategory.objects.create(code="POST")
    fields = {"category": "POST", "user": make_user("ann"), "description": "Post", "partition": "acme"}
    named = make_entry(70101, status="ready", **fields)
    ready, held = make_entry(status="ready"), make_entry()
    for command, status in (("hold", "on_hold"), ("ready", "ready"), ("cancel", "finished")):
        assert jobqueue(command, *flags.split(), "--json").json["done"] == 1
        assert [fresh(entry).status for entry in (named, ready, held)] == [status, "ready", "on_hold"]


def test_the_commands_do_not_stop_where_the_list_does(jobqueue):
    enqueue_many(noop, [{}] * 101)
    assert len(jobqueue("list", "--json").json) == 100
    assert jobqueue("hold", "--all", "--json").json["done"] == 101


def test_rest_holds_and_readies_many_and_leaves_finished_ones_alone(admin_client):
    make_entry(status="ready", partition="acme"), make_entry(status="finished", partition="acme")
    make_entry(status="error")
    statuses = JobQueueEntry.objects.order_by("pk").values_list("status", flat=True)
    for route, status in (("set-on-hold", "on_hold"), ("set-ready", "ready")):
        assert admin_client.post(f"/api/jobqueue/entries/{route}/?partition=acme").json()["done"] == 1
        assert list(statuses.all()) == [status, "finished", "error"]
