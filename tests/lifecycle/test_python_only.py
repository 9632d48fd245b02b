"""Batches are made, and `on_duplicate` is given, only by code."""

import pytest

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from tests.admin.pages import Form, url
from tests.support.driver import fresh
from tests.support.testapp.objects.basic import noop
from tests.transfer.helpers import exported

pytestmark = pytest.mark.django_db
UNTIL_START = {"unique_key": "k", "unique_until": "start"}


def test_the_admin_makes_no_batch(admin_client):
    assert admin_client.post(url("add", model="batch"), {"description": "New"}).status_code in (403, 404)


def test_no_form_request_or_file_has_on_duplicate(admin_client):
    holder = enqueue(noop, **UNTIL_START, on_duplicate="replace")
    body = {"object_id": "noop", "parameter_string": "new", "on_duplicate": "replace", **UNTIL_START}
    answer = admin_client.post("/api/jobqueue/entries/", body, "application/json")
    assert (answer.status_code, list(answer.json())) == (400, ["on_duplicate"])
    assert fresh(holder).parameter_string == ""
    assert Form(admin_client, url("change", holder.pk)).data.keys() & {"unique_until", "on_duplicate"} == {
        "unique_until"
    }
    assert b"on_duplicate" not in exported()


def test_on_duplicate_holds_for_its_own_call_only():
    enqueue(noop, **UNTIL_START, on_duplicate="replace", parameter_string="first")
    enqueue(noop, **UNTIL_START, parameter_string="second")
    assert JobQueueEntry.objects.get().parameter_string == "first"
