"""A cancel that comes after a batch has succeeded is final like any other, and the status stays."""

import pytest

from django_jobqueue import InvalidTransition
from tests.admin.pages import said, url
from tests.support.batches import make_batch

TOO_LATE = "The batch had succeeded before the cancel, and keeps that status. None of its jobs can run again."


@pytest.fixture
def batch(queue):
    batch = make_batch(1)
    queue.drain()
    return batch


def assert_is_final(batch):
    assert batch.status == "succeeded" and batch.cancelled_at
    with pytest.raises(InvalidTransition, match="final"):
        batch.entries.get().run_now()


def test_the_page_explains_it(batch, admin_client):
    page = url("change", batch.pk, model="batch")
    assert TOO_LATE not in admin_client.get(page).text
    batch.cancel()
    assert TOO_LATE in admin_client.get(page).text


def test_the_button_of_an_older_page(batch, admin_client):
    cancel = url("cancel", batch.pk, model="batch")
    question = admin_client.post(cancel)
    assert "This is final" in question.text
    assert batch.status == "succeeded" and not batch.cancelled_at
    assert said(admin_client.post(cancel, {"_confirmed": "finish"}, follow=True)) == [TOO_LATE]
    assert_is_final(batch)


def test_the_command(batch, jobqueue):
    assert TOO_LATE in " ".join(jobqueue("cancel", "--batch", batch.pk).text.split())
    assert TOO_LATE in " ".join(jobqueue("batches", batch.pk).text.split())
    assert_is_final(batch)
