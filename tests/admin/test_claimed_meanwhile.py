"""A page reads an entry and then its run. A worker may claim the entry in between."""

from django_jobqueue.admin.entries.listing import state_of
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueCategory, JobQueueLogEntry
from tests.support.driver import fresh
from tests.support.testapp.objects.rules import scripted


def said_of(entry):
    return state_of(entry, entry.last_run).detail, entry.why_not_starting()


def test_a_dispatchers_run_is_not_called_run_once(queue):
    read_before = fresh(scripted.enqueue())
    queue.claim()
    assert read_before.status == "ready"
    assert said_of(read_before) == ("", "")

    JobQueueLogEntry.objects.update(lease_until=1, holder="")
    detail, why = said_of(read_before)
    assert detail == "its worker has fallen silent"
    assert why.startswith("Its worker on")


def test_an_entry_does_not_wait_for_its_own_run(queue):
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
    read_before = fresh(scripted.using(category="ONE", concurrency_key="ledger").enqueue())
    queue.claim()
    assert said_of(read_before) == ("", "")


def test_run_once_is_said_to_be_in_the_foreground(queue):
    entry = fresh(scripted.enqueue())
    claim.start_foreground(entry.pk, None, lanes.Claimant())
    detail, why = said_of(entry)
    assert detail == "running in the foreground"
    assert "It is running in the foreground." in why

    JobQueueLogEntry.objects.update(lease_until=1, holder="")
    assert said_of(entry)[0] == "its Run Once has fallen silent"
