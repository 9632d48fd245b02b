import pytest

from django_jobqueue.testing import assert_enqueued, entry_change
from tests.support.batches import make_batch
from tests.support.testapp.objects.rules import scripted


def test_the_helpers_know_batches_and_partitions(db):
    batch, other = make_batch(1, partition="42"), make_batch(1)
    assert assert_enqueued(scripted, batch=batch, partition=42) == batch.entries.get()
    assert assert_enqueued(scripted, partition="") == other.entries.get()
    with pytest.raises(AssertionError):
        assert_enqueued(scripted, batch=other, partition=42)
    changed = entry_change({"batch": batch, "partition": "a"}, {"partition": "b"})
    assert (changed.batch, changed.previous.partition, changed.partition) == (batch, "a", "b")
