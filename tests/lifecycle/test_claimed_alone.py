"""Where a claim takes one entry only, although the worker would take more."""

import pytest

from django_jobqueue import enqueue_batch, enqueue_many
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from django_jobqueue.testing import run_due
from tests.admin.pages import url
from tests.support import staging
from tests.support.testapp.objects.basic import noop

AHEAD = {"category": "FAST", "max_attempts": 3}


@pytest.fixture(autouse=True)
def _category(db, no_project_receivers, monkeypatch):
    monkeypatch.setattr("django_jobqueue.runtime.worker.claimer.SAME_LANE_SECONDS", 3600)
    JobQueueCategory.objects.create(code="FAST", claim_ahead=16)


def claimed_after_the_first():
    worker = staging.claimer()
    return len(worker.record_all([(staging.claim(worker), Outcome())], claim_up_to=100)[1])


@pytest.mark.parametrize(("claim_ahead", "claimed"), [(None, 1), (1, 1), (2, 2), (100, 4)])
def test_blank_is_one(transactional_db, claim_ahead, claimed):
    category = JobQueueCategory.objects.get()
    category.claim_ahead = claim_ahead
    category.save()
    enqueue_many(noop, [AHEAD] * 5)
    assert claimed_after_the_first() == claimed


@pytest.mark.parametrize(("attempts", "claimed"), [(1, 4), (2, 1)])
def test_the_last_of_several_attempts(transactional_db, attempts, claimed):
    enqueue_many(noop, [AHEAD] * 5)
    JobQueueEntry.objects.update(attempts=attempts)
    assert claimed_after_the_first() == claimed


def test_a_batchs_members(transactional_db):
    enqueue_batch([noop.using(**AHEAD).prepare()] * 5)
    assert claimed_after_the_first() == 1


def test_run_due_runs_each_once_and_in_order():
    entries = enqueue_many(noop, [AHEAD] * 5)
    assert [(run.entry, run.status) for run in run_due()] == [(entry, "success") for entry in entries]


def test_the_categorys_card_says_that_one_attempt_is_too_few(admin_client):
    card = admin_client.get(url("change", "FAST", model="category")).text
    assert "none while Maximum No. of Attempts to Run is 1" in card
