"""A renamed object: its aliases, and the checks that name entries which nothing can run."""

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry, JobQueueRunner
from django_jobqueue.monitoring import health, unknown_objects
from django_jobqueue.testing import assert_enqueued
from tests.admin.pages import Form, url
from tests.support.driver import edit, fresh
from tests.support.rows import ago, make_entry
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import send_note

OLD, NEW = "arguments.mail_note", "arguments.send_note"


def test_new_entries_get_the_new_id_and_old_ones_stay_editable(admin_client, jobqueue):
    parameters = {"note": Note.objects.create().pk}
    old = enqueue(("codeunit", OLD), parameters=parameters)
    created = JobQueueEntry.objects.create(object_id=OLD, parameters=parameters)
    assert [old.object_id, created.object_id, edit(created, object_id=OLD).object_id] == [NEW] * 3
    JobQueueEntry.objects.update(object_id=OLD)
    assert assert_enqueued(send_note) == old
    form = Form(admin_client, url("change", old.pk))
    assert "not registered" not in form.response.text
    assert form.submit(priority="5")
    assert (fresh(old).object_id, fresh(old).priority) == (OLD, 5)
    listed = [each["object_id"] for each in jobqueue("objects", "--json").json]
    assert (listed.count(NEW), listed.count(OLD)) == (1, 0)
    assert jobqueue("sync", "--check").code == 0


def stranded(object_id, **fields):
    entry = make_entry(**fields)
    JobQueueEntry.objects.filter(pk=entry.pk).update(object_id=object_id)
    return entry


def test_health_and_sync_name_unfinished_entries(jobqueue):
    stranded("done", status="finished", finished_at=ago())
    stranded("retired", status="on_hold", key="old", declaration={"removed": True})
    assert (jobqueue("sync", "--check").code, health.check().warnings) == (0, [])
    entries = [stranded("gone", status=status) for status in ("on_hold", "error")]
    checked = jobqueue("sync", "--check")
    (warning,) = [each.message for each in health.check().warnings if each.code == "unknown_object"]
    assert (checked.code, "aliases" in checked.error) == (1, True)
    for text in (checked.text, warning):
        assert all(part in text for part in ("“gone”", *(str(entry.pk) for entry in entries)))
    (change,) = jobqueue("sync", "--check", "--json").json
    assert (change["key"], change["action"], change["error"]) == ("codeunit gone", "unknown_object", warning)
    assert jobqueue("sync").code == 0
    assert unknown_objects.find(dispatchers=[JobQueueRunner(known_objects={"codeunit": ["gone"]})]) == []
