import pytest

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from tests.admin.pages import url
from tests.support.testapp.objects.basic import noop


@pytest.mark.parametrize("is_superuser", [True, False])
def test_only_superusers_are_shown_the_context(staff, is_superuser):
    client = staff("ann", "view_jobqueueentry", "change_jobqueueentry", is_superuser=is_superuser)
    entry = enqueue(noop, user=client.user)
    JobQueueEntry.objects.update(context={"tenant": "<b>alphaville"})
    card = client.get(url("change", entry.pk))
    rest = client.get(f"/api/jobqueue/entries/{entry.pk}/", headers={"Accept": "application/json"})
    assert card.status_code == rest.status_code == 200
    assert ("&lt;b&gt;alphaville" in card.text) == ("alphaville" in card.text) == is_superuser
    assert rest.json().get("context") == ({"tenant": "<b>alphaville"} if is_superuser else None)
