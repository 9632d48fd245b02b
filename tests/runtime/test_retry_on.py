"""`retry_on` and `give_up_on`."""

import pytest

from django_jobqueue import GiveUp, Retry, StopRequested, codeunit, registry
from django_jobqueue.models import tracking
from django_jobqueue.runtime.job import call
from django_jobqueue.testing import run_due


@pytest.fixture
def raising(monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))

    def enqueue(error, **options):
        def job(job):
            raise error

        return codeunit(len(registry._objects) + 10**6, **options)(job).using(max_attempts=2).enqueue()

    return enqueue


def test_which_exceptions_are_retried(db, raising, saves):
    cases = [
        (ConnectionResetError(), {"retry_on": [OSError]}, 2),
        (ValueError(), {"retry_on": [OSError]}, 1),
        (ValueError(), {"retry_on": []}, 1),
        (GiveUp(), {"retry_on": [Exception]}, 1),
        (ValueError(), {"give_up_on": [OSError]}, 2),
        (FileNotFoundError(), {"retry_on": [OSError], "give_up_on": [FileNotFoundError]}, 1),
        (Retry(), {"retry_on": [], "give_up_on": [Exception]}, 2),
    ]
    entries = [raising(error, **options) for error, options, _ in cases]
    run_due()
    assert [entry.log_entries.count() for entry in entries] == [runs for *_, runs in cases]
    assert sum(save.is_final_failure() for save in saves) == len(cases)


@pytest.mark.parametrize("error", [StopRequested(), ValueError()])
def test_what_follows_a_timeout_is_not_final(queue, raising, error):
    raising(error, retry_on=[])
    run = queue.claim()
    queue.watcher.stopping = True
    outcome, raised = call.perform(tracking.snapshot(run.entry), run.info, queue.watcher)
    assert (raised, outcome.give_up) == (error, False)
