"""What the pages say of batches and limits in less usual projects and states."""

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue.admin import JobQueueCategoryAdmin
from django_jobqueue.models import JobQueueBatch, JobQueueCategory, JobQueueEntry
from tests.admin.pages import Form, url
from tests.support.batches import failing, make_batch


def test_a_batch_whose_user_release_1_deleted_is_shown(queue, boss, make_user):
    batch = make_batch(user=make_user("ann"))
    # Release 1 does not know this table, so the key stays.
    JobQueueBatch.objects.update(user=10**6)
    assert "ann (deleted)" in boss.get(url("change", batch.pk, model="batch")).text
    assert "ann (deleted)" in boss.get(url("changelist", model="batch")).text


def test_a_site_without_entries_shows_errors_to_those_who_may_read_them(queue, staff, monkeypatch):
    batch = make_batch(1)
    queue.run(failing("No address"))
    page = url("change", batch.pk, model="batch")
    monkeypatch.delitem(admin.site._registry, JobQueueEntry)
    assert "No address" in staff("ann", "view_jobqueuebatch", "view_jobqueueentry").get(page).text
    assert "No address" not in staff("bob", "view_jobqueuebatch").get(page).text


def test_on_success_is_not_promised_once_a_member_was_deleted_without_success(queue, boss):
    batch = make_batch(2)
    page = url("change", batch.pk, model="batch")
    assert "It is enqueued when every job has succeeded." in boss.get(page).text
    batch.entries.first().delete()
    assert "It is never enqueued, because a job was deleted" in boss.get(page).text


def test_a_wait_for_the_rate_limit_is_not_shown_as_overdue(queue, boss):
    def states():
        with CaptureQueriesContext(connection) as made:
            text = boss.get(url("changelist")).text
        return text.count("was due"), text.count("Rate limit: 1/h"), len(made)

    JobQueueCategory.objects.create(code="TAX", rate_limit="1/h")
    make_batch(2, category="TAX")
    queue.run()
    queue.wait(minutes=10)
    *shown, queries = states()
    assert shown == [0, 1]
    make_batch(2, category="TAX")
    queue.wait(minutes=10)
    assert states() == (0, 3, queries)
    queue.wait(minutes=45)
    assert states() == (3, 0, queries)


@pytest.mark.django_db
def test_a_projects_admin_can_take_fields_off_the_categorys_card(boss, monkeypatch):
    monkeypatch.setattr(JobQueueCategoryAdmin, "get_fields", lambda *arguments: ["code", "description"])
    form = Form(boss, url("add", model="category"))
    assert list(form.response.context["adminform"].form.fields) == ["code", "description"]
    assert "<details>" not in form.response.text
