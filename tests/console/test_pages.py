import pytest
from django.urls import reverse

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueLogEntry
from tests.testapp.objects.basic import noop


def test_smoke(admin_client):
    e = enqueue(noop, recurring=True, minutes_between_runs=30)
    run = JobQueueLogEntry.objects.create(
        entry=e,
        status="error",
        cause="exception",
        error_message="x",
        object_type="codeunit",
        object_id="noop",
    )
    b = "/admin/django_jobqueue/"
    urls = [
        "",
        "jobqueueentry/",
        "jobqueueentry/add/",
        "jobqueueentry/overview/",
        f"jobqueuelogentry/{run.pk}/change/",
        f"jobqueuelogentry/?entry={e.pk}",
        "jobqueuecategory/add/",
        "jobqueuecalendar/add/",
    ]
    urls += [f"jobqueueentry/{e.pk}/{p}/" for p in "change delete history status error record".split()]
    urls += [f"jobqueue{m}/" for m in "logentry category calendar report notification".split()]
    for u in urls:
        assert admin_client.get(b + u).status_code == 200, u
