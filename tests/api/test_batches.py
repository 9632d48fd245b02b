import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue.models import JobQueueCategory, JobQueueLogEntry
from tests.support.batches import counts, failing, make_batch, member


def test_a_batch_is_followed_and_restarted(queue, api):
    batch = make_batch(3)
    other = make_batch(description="Empty")
    queue.run(failing("No address"))
    shown = api.get(f"batches/{batch.pk}/").json()
    assert (shown["status"], shown["counts"], shown["callbacks"]) == ("running", batch.counts(), [])
    assert shown["actions"] == ["restart_failed", "cancel"]
    queue.drain()
    assert [row["id"] for row in api.results("batches/")] == [str(other.pk), str(batch.pk)]
    assert [row["description"] for row in api.results("batches/?status=failed")] == ["December"]
    assert api.results("batches/?status=running") == []

    answer = api.post(f"batches/{batch.pk}/restart-failed/")
    assert answer.json() == {"done": 1, "unchanged": 0, "refused": {}}
    assert [row["description"] for row in api.results("batches/?status=running")] == ["December"]
    queue.drain()
    shown = api.get(f"batches/{batch.pk}/").json()
    assert (shown["status"], shown["actions"]) == ("succeeded", [])
    assert [each["batch_callback"] for each in shown["callbacks"]] == ["on_complete"] * 2 + ["on_success"]
    assert [row["batch"] for row in api.results(f"entries/?batch={batch.pk}")] == [str(batch.pk)] * 3
    assert api.post("batches/", {"description": "New"}).status_code == 405


@pytest.mark.parametrize(
    ("query", "body", "stops"),
    [("", {}, False), ("", {"stop": False}, False), ("", {"stop": True}, True), ("?stop=true", {}, True)],
)
def test_cancelling(queue, api, query, body, stops):
    batch = make_batch(3)
    queue.claim()
    shown = api.post(f"batches/{batch.pk}/cancel/{query}", body).json()
    assert (shown["counts"]["cancelled"], shown["counts"]["running"], shown["cancelled_by"]) == (2, 1, "root")
    assert JobQueueLogEntry.objects.get().stop_requested is stops
    assert api.post(f"batches/{batch.pk}/restart-failed/").status_code == 409


@pytest.mark.parametrize("body", [{"stop": "perhaps"}, {"stpo": True}, {"stop": None}, [True]])
def test_an_unclear_cancel_changes_nothing(api, body):
    batch = make_batch(1)
    assert api.post(f"batches/{batch.pk}/cancel/", body).status_code == 400
    assert counts(batch) == {"total": 1, "waiting": 1}


def test_a_whole_batch_is_not_cancelled_member_by_member(api):
    batch = make_batch(1, calls=[member(partition="acme")])
    refused = api.post("entries/cancel/", {"batch": str(batch.pk)})
    assert (refused.status_code, "batches/{id}/cancel/" in refused.json()["batch"][0]) == (400, True)
    assert api.post("entries/cancel/", {"batch": str(batch.pk), "partition": "acme"}).json()["done"] == 1
    assert counts(batch) == {"total": 2, "waiting": 1, "cancelled": 1}


def test_an_owner_sees_all_counts_and_only_their_own_members(make_user, client_of):
    ann, bob = make_user("ann"), make_user("bob")
    own, foreign = make_batch(1, user=ann, calls=[member(user=bob)]), make_batch(1)
    client = client_of(ann)
    assert [row["id"] for row in client.results("batches/")] == [str(own.pk)]
    assert client.get(f"batches/{own.pk}/").json()["counts"]["total"] == 2
    assert len(client.results(f"entries/?batch={own.pk}")) == 1
    assert client.get(f"batches/{foreign.pk}/").status_code == 404
    operator = client_of(make_user("olga", "operate_jobqueueentry"))
    assert operator.post(f"batches/{own.pk}/cancel/").json() == {"id": str(own.pk), "status": "cancelled"}


def test_lists_take_no_query_per_batch(api, root):
    def queries():
        with CaptureQueriesContext(connection) as made:
            api.results("batches/"), api.results("entries/")
        return len(made)

    make_batch(1, user=root)
    before = queries()
    make_batch(2, user=root), make_batch(2, user=root)
    assert queries() == before


def test_partitions_and_limits(queue, api):
    limits = {"rate_limit": "10/s", "max_per_partition": 2}
    assert limits.items() <= api.post("categories/", {"code": "TAX", **limits}).json().items()
    assert list(api.patch("categories/TAX/", {"rate_limit": "fast"}).json()) == ["rate_limit"]
    assert list(api.patch("categories/TAX/", {"claim_ahead": 5}).json()) == ["claim_ahead"]
    assert api.patch("categories/TAX/", {"rate_limit": None}).json()["rate_limit"] == ""
    assert JobQueueCategory.objects.get().rate_limit == ""

    entry, _other = queue.add(), queue.add()
    assert api.patch(f"entries/{entry.pk}/", {"partition": "acme"}).json()["partition"] == "acme"
    assert list(api.patch(f"entries/{entry.pk}/", {"batch": str(entry.pk)}).json()) == ["batch"]
    queue.drain()
    assert [row["id"] for row in api.results("entries/?partition=acme")] == [str(entry.pk)]
    assert [row["partition"] for row in api.results("logs/?partition=acme")] == ["acme"]
