"""Rules that hold by whichever door a row is saved, linked or deleted."""

import threading

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import isolate_apps

from django_jobqueue import EditConflict, InvalidTransition, enqueue
from django_jobqueue.models import (
    JobQueueEntry,
    JobQueueEvent,
    JobQueueLogEntry,
    JobQueueReport,
    JobQueueState,
)
from django_jobqueue.testing import run_due
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db

NOOP = ("codeunit", "noop")


def proxy_of(model):
    """Declared after start-up, as one in an `admin.py` is."""
    assert apps.ready
    with isolate_apps("django_jobqueue"):
        meta = type("Meta", (), {"proxy": True, "app_label": "django_jobqueue"})
        return type(f"Proxy{model.__name__}", (model,), {"Meta": meta, "__module__": __name__})


def edits(entry):
    stored = JobQueueEntry.objects.get(pk=entry.pk)
    return stored.revision, list(stored.events.filter(action="edit").values_list("detail", flat=True))


@pytest.mark.parametrize("keyword", ["actor", "usr", "expected"])
def test_save_refuses_an_unknown_keyword(make_user, keyword):
    entry = enqueue(NOOP)
    entry.priority = 5
    with pytest.raises(TypeError, match=keyword):
        entry.save(**{keyword: make_user("ann")})
    assert JobQueueEntry.objects.get().priority == 0


class TestThroughAProxy:
    def test_a_running_entry_cannot_be_deleted(self):
        entry, proxy = enqueue(NOOP), proxy_of(JobQueueEntry)
        JobQueueLogEntry.objects.create(entry=entry, open_for=entry.pk)
        for delete in (proxy.objects.get().delete, proxy.objects.all().delete):
            with pytest.raises(InvalidTransition, match="running"), transaction.atomic():
                delete()
        assert JobQueueEntry.objects.exists()

    def test_a_declared_one_off_that_ran_is_remembered(self):
        enqueue(NOOP)
        run_due()
        JobQueueEntry.objects.update(key="once")
        proxy_of(JobQueueEntry).objects.get().delete()
        assert JobQueueState.current().spent_keys == ["once"]

    def test_a_deleted_owner_never_becomes_the_system(self, make_user):
        enqueue(NOOP, user=make_user("ann"))
        JobQueueEntry.objects.update(owner_name="")
        proxy_of(User).objects.get().delete()
        assert JobQueueEntry.objects.get().owner_name == "ann"

    def test_a_reports_file_goes_with_its_row(self, django_capture_on_commit_callbacks):
        report = JobQueueReport(size=1)
        report.file.save("sales.csv", ContentFile(b"a"))
        with django_capture_on_commit_callbacks(execute=True):
            proxy_of(JobQueueReport).objects.get().delete()
        assert not report.file.storage.exists(report.file.name)


class TestRunAfter:
    @pytest.mark.parametrize(
        "change",
        [
            lambda entry, old, new: entry.run_after.add(new),
            lambda entry, old, new: entry.run_after.remove(old),
            lambda entry, old, new: entry.run_after.clear(),
            lambda entry, old, new: new.dependents.add(entry),
            lambda entry, old, new: old.dependents.remove(entry),
            lambda entry, old, new: old.dependents.clear(),
        ],
    )
    def test_a_change_is_an_edit_of_the_waiting_entry(self, change):
        old, new = enqueue(NOOP), enqueue(NOOP)
        entry = enqueue(NOOP, run_after=[old])
        change(entry, old, new)
        assert (edits(entry), edits(old), edits(new)) == ((2, ["run_after"]), (1, []), (1, []))

    def test_the_instance_knows_its_new_revision_and_keeps_its_other_changes(self):
        entry = enqueue(NOOP)
        entry.priority = 3
        entry.run_after.add(enqueue(NOOP))
        assert (entry.revision, entry.priority) == (2, 3)
        entry.save()
        assert edits(entry) == (3, ["run_after", "priority"])

    def test_what_changes_nothing_or_is_refused_is_no_edit(self):
        needed, other = enqueue(NOOP), enqueue(NOOP)
        entry = enqueue(NOOP, run_after=[needed])
        entry.run_after.add(needed)
        entry.run_after.remove(other)
        entry.run_after.set([needed])
        other.run_after.clear()
        with pytest.raises(ValidationError, match="circle"), transaction.atomic():
            needed.run_after.add(entry)
        assert edits(entry) == edits(other) == edits(needed) == (1, [])
        assert needed.revision == 1

    def test_a_request_is_one_edit_by_its_user(self, admin_client):
        entry = enqueue(NOOP, run_after=[enqueue(NOOP)])
        body = {"run_after": [str(enqueue(NOOP).pk)]}
        answer = admin_client.patch(f"/api/jobqueue/entries/{entry.pk}/", body, "application/json")
        assert (answer["ETag"], edits(entry)) == ('"2"', (2, ["run_after"]))
        assert entry.events.get().user_name == "admin"

    def test_loading_a_dump_is_no_edit(self, tmp_path):
        entry = enqueue(NOOP, run_after=[enqueue(NOOP)])
        call_command("dumpdata", "django_jobqueue.jobqueueentry", output=tmp_path / "all.json", verbosity=0)
        JobQueueEntry.objects.all().delete()
        call_command("loaddata", tmp_path / "all.json", verbosity=0)
        assert (edits(entry), entry.run_after.count(), JobQueueEvent.objects.count()) == ((1, []), 1, 0)


def test_a_link_edit_does_not_bring_a_stale_instance_up_to_date():
    mine = enqueue(NOOP)
    theirs = JobQueueEntry.objects.get(pk=mine.pk)
    theirs.description = "Theirs"
    theirs.save()
    mine.run_after.add(enqueue(NOOP))
    mine.description = "Mine"
    with pytest.raises(EditConflict):
        mine.save(expect={"revision": mine.revision})


def test_a_deleted_entry_has_no_last_run():
    entry = enqueue(NOOP)
    entry.delete()
    assert entry.last_run is None


@pytest.mark.only_on("postgresql")
@pytest.mark.django_db(transaction=True)
def test_two_who_link_the_same_entries_do_not_deadlock(race):
    first, second, needed, other = (enqueue(NOOP) for _ in range(4))
    has_linked = threading.Event()

    def link_both():
        with transaction.atomic():
            first.run_after.add(needed)
            has_linked.set()
            wait_for(someone_waits_for_a_lock)
            second.run_after.add(needed)

    def link_second():
        has_linked.wait(30)
        JobQueueEntry.objects.get(pk=second.pk).run_after.add(other)

    assert race(link_both, link_second) == [None, None]
    assert edits(second) == (3, ["run_after", "run_after"])


def someone_waits_for_a_lock():
    sql = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()
