"""Where `RECEIVER_TIMEOUT_SECONDS` applies, and how long it is."""

import signal

import pytest

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import receiver_timeout
from tests.support import staging
from tests.support.testapp.objects.basic import noop

# The plugin's own time limit would use the same timer.
pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.timeout(180, method="thread")]


@pytest.mark.parametrize(
    ("options", "is_own_process", "seconds"),
    [
        ({}, True, 30),
        ({"RECEIVER_TIMEOUT_SECONDS": 500}, True, 500),
        ({"RECEIVER_TIMEOUT_SECONDS": None}, True, 0),
        ({}, False, 0),
    ],
    ids=["default", "set", "none", "the project's process"],
)
def test_the_time_that_a_receiver_gets(settings, monkeypatch, listen, options, is_own_process, seconds):
    settings.JOBQUEUE = {"LEASE_SECONDS": 3000, **options}
    enqueue(noop)
    monkeypatch.setattr(receiver_timeout, "is_enforced", is_own_process)
    left = []
    listen(lambda entry: left.append(signal.getitimer(signal.ITIMER_REAL)[0]))
    staging.claim()
    assert left == [pytest.approx(seconds, rel=0.2)]
