import re

import pytest

from django_jobqueue.models import JobQueueLogEntry
from tests.support.batches import counts, failing, make_batch, member


def test_batches_are_listed_and_shown(queue, jobqueue):
    batch = make_batch(4, partition="acme")
    for number in (1001, 1002):
        queue.run(failing(f"Customer {number} has no \x1b[2J address"))
    queue.run().delete()
    make_batch(description="Empty")
    assert re.search(r"December +Running +3/4 +2 ", jobqueue("batches").text)
    (listed,) = jobqueue("batches", "--status", "running", "--json").json
    assert listed["counts"] == batch.counts() == jobqueue("batches", batch.pk, "--json").json["counts"]

    assert re.search(r"^ +2  .*Customer … has no \\x1b", jobqueue("batches", "december").text, re.M)
    assert re.search(r"On Success +\S+ +Ready +Close the month", jobqueue("batches", "Empty").text)
    shown = jobqueue("show", "Customer 0").text
    assert re.search(rf"Partition +acme\nBatch +{batch.pk}  December", shown)
    assert len(jobqueue("list", "--batch", "December", "--partition", "acme", "--json").json) == 3
    assert jobqueue("list", "--partition", "other", "--json").json == []


def test_a_wrong_name_changes_nothing(jobqueue):
    twins = [make_batch(1), make_batch(1)]
    assert all(str(each.pk) in jobqueue("cancel", "--batch", "December").error for each in twins)
    assert [jobqueue("cancel", "--batch", name).code for name in ("December", "May", "")] == [3, 3, 2]
    assert jobqueue("list", "--batch", "").code == 3
    assert jobqueue("cancel", "--all", "--stop").code == 2
    assert [counts(each) for each in twins] == [{"total": 1, "waiting": 1}] * 2


@pytest.mark.parametrize("stop", [[], ["--stop"]])
def test_cancel_with_only_a_batch_cancels_the_batch_itself(queue, jobqueue, stop):
    batch = make_batch(3)
    run = queue.claim()
    assert jobqueue("cancel", "--batch", batch.pk, "--dry-run", "--json").json["matching"] == 3
    assert counts(batch) == {"total": 3, "waiting": 2, "running": 1}
    said = jobqueue("cancel", "--batch", batch.pk, *stop).text
    assert ("Being cancelled" in said, "Still running: 1" in said) == (True, not stop)
    assert JobQueueLogEntry.objects.get().stop_requested is bool(stop)
    assert ("being cancelled" in jobqueue("show", run.entry.pk).text) is bool(stop)
    queue.complete(run)
    assert batch.status == "cancelled"
    assert jobqueue("restart", "--batch", batch.pk).code == 4


def test_cancel_with_a_further_filter_leaves_the_batch_running(jobqueue):
    batch = make_batch(1, calls=[member(partition="acme")])
    assert jobqueue("cancel", "--batch", batch.pk, "--partition", "acme", "--json").json["done"] == 1
    assert (batch.status, batch.cancelled_at) == ("running", None)


def test_restart_takes_the_failed_members_and_lifts_no_hold(queue, jobqueue):
    batch = make_batch(2)
    failed = queue.run(failing("No address"))
    batch.entries.exclude(pk=failed.pk).set_on_hold()
    assert jobqueue("restart", "--batch", "December", "--json").json["done"] == 1
    assert list(batch.entries.order_by("pk").values_list("status", flat=True)) == ["ready", "on_hold"]
