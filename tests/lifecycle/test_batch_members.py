"""What one member's fate means for its batch and for the alerts."""

import pytest
from django.core.exceptions import ValidationError

from django_jobqueue.models import JobQueueCategory
from tests.lifecycle.test_batches import batch_of, called, counts, kinds, member, sweep
from tests.support import evidence
from tests.support.driver import START, fail


def test_a_batch_keeps_what_it_was_given(queue, make_user):
    ann = make_user("ann")
    batch = batch_of(1, user=ann)
    assert (batch.description, batch.user, batch.created_at) == ("December", ann, START)
    queue.wait(hours=1)
    queue.run()
    batch.refresh_from_db()
    assert batch.completed_at == START.replace(hour=10)


@pytest.mark.parametrize("fate", ["cancelled", "expired"])
def test_a_member_whose_prerequisite_will_never_run_does_not_keep_it_running(queue, fate):
    outside = queue.add(expiration=START.replace(hour=10))
    batch = batch_of(1, run_after=outside)
    sweep()
    assert batch.status == "running"
    if fate == "cancelled":
        outside.cancel()
    else:
        queue.wait(hours=2)
        queue.maintain()
    sweep()
    assert (batch.status, called(batch)) == ("failed", ["complete"])


def test_each_final_failure_is_signalled_and_the_first_is_the_alert(queue, settings):
    settings.JOBQUEUE = {"ALERT_EMAILS": ["ops@example.com"]}
    batch = batch_of(3)
    for failures in (1, 2):
        queue.run(fail)
        assert len(evidence.notes("failed_finally")) == failures
        assert (batch.status, kinds()) == ("running", ["final_failure"])


def test_the_alert_follows_the_members_route(queue, settings):
    settings.JOBQUEUE = {
        "ALERT_EMAILS": ["ops@example.com"],
        "ALERT_ROUTES": {"FINANCE": {"emails": ["cfo@example.com"]}},
    }
    JobQueueCategory.objects.create(code="FINANCE")
    batch_of(1, category="FINANCE")
    queue.run(fail)
    assert (kinds(recipient="cfo@example.com"), kinds(recipient="ops@example.com")) == (["final_failure"], [])


def test_adding_members_is_all_or_nothing(queue):
    queue.add(unique_key="held")
    batch = batch_of(1)
    with pytest.raises(ValidationError, match="unique_key"):
        batch.add([member(), member(unique_key="held")])
    assert counts(batch) == {"total": 1, "waiting": 1}
