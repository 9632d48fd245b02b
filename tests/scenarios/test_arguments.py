"""Arguments, results and a renamed object, with real processes."""

import pytest
from asgiref.sync import async_to_sync

from django_jobqueue import JobFailed
from django_jobqueue.models import JobQueueEntry
from tests.admin.pages import Form, url
from tests.support.driver import fresh
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import send_note


def test_from_a_view_through_the_request_page_to_the_result(runner, admin_client):
    first, flaky, wrong = (Note.objects.create(text=text) for text in ("first", "flaky", "wrong"))
    patient = send_note.using(max_attempts=3)
    later = async_to_sync(patient.using(delay=600).aenqueue)(first, cc=["ap@example.com"])
    hopeless = patient.enqueue(wrong)
    renamed = send_note.enqueue(first)
    # As the code before the rename stored it.
    JobQueueEntry.objects.filter(pk=renamed.pk).update(object_id="arguments.mail_note")
    runner("--workers", 1)

    assert async_to_sync(renamed.aget_result)(60) == {"text": "first", "cc": None, "total": "12.50"}
    with pytest.raises(JobFailed, match="No address") as failure:
        hopeless.get_result(60)
    assert (failure.value.log_entry.attempt, hopeless.log_entries.count()) == (1, 1)

    with pytest.raises(TimeoutError):
        later.get_result(0.2)
    page = Form(admin_client, url("request_page", later.pk))
    assert page.submit(**{"options-note": flaky.pk, "options-cc": "ap@example.com\r\ncfo@example.com"})
    assert fresh(later).record == flaky
    later.wake()
    cc = ["ap@example.com", "cfo@example.com"]
    assert later.get_result(60) == {"text": "flaky", "cc": cc, "total": "12.50"}
    assert later.log_entries.count() == 2
