import pytest
from django.db import IntegrityError, connection, transaction

from django_jobqueue.models import JobQueueEntry
from tests.support import evidence
from tests.support.driver import fail, fresh, state
from tests.support.testapp.models import Note


def test_each_change_is_sent_with_an_instance_of_its_own(queue, saves):
    queue.add(max_attempts=2)
    queue.drain(fail)
    assert [
        (s.previous and s.previous.status, s.status, s.attempts, s.is_final_failure()) for s in saves
    ] == [
        (None, "ready", 0, False),
        ("ready", "in_process", 0, False),
        ("in_process", "error", 1, False),
        ("error", "ready", 1, False),
        ("ready", "in_process", 1, False),
        ("in_process", "error", 2, True),
    ]


def test_previous_is_the_row_and_not_what_the_instance_loaded(queue, listen):
    stale = queue.add(description="Old", parameters={"a": [1]})
    queue.run(fail)
    seen = []
    listen(lambda entry: seen.append((entry.previous, entry.is_final_failure())))
    stale.description = "New"
    stale.parameters["a"].append(2)
    stale.save()
    ((previous, final),) = seen
    assert (previous.status, previous.description, previous.parameters) == ("error", "Old", {"a": [1]})
    assert not final


def test_previous_is_read_only(queue, saves):
    queue.add().set_on_hold()
    previous = saves[-1].previous
    for change in (previous.save, previous.delete, lambda: setattr(previous, "status", "error")):
        with pytest.raises(AttributeError, match="read-only"):
            change()


def test_saving_a_failed_entry_again_is_no_final_failure(queue, saves, listen):
    entry = queue.add()
    queue.run(fail)
    finals = []
    listen(lambda instance: finals.append(instance.is_final_failure()))
    for instance in (fresh(entry), entry, saves[-1]):
        instance.save()
    assert finals == [False] * 3
    assert not fresh(entry).is_final_failure()


def test_lowering_the_maximum_does_not_alert(queue, listen):
    entry = queue.add(max_attempts=5, rerun_delay=60)
    queue.run(fail)
    finals = []
    listen(lambda instance: finals.append(instance.is_final_failure()))
    entry.max_attempts = 1
    entry.save()
    assert (finals, state(entry)) == ([False], ("ready", 1))
    queue.wait(minutes=1)
    queue.drain(fail)
    assert finals.count(True) == 1


def test_progress_sends_nothing(queue, saves):
    queue.add()
    queue.run(lambda job: job.progress(1, 2))
    assert [save.status for save in saves] == ["ready", "in_process", "finished"]


@pytest.mark.parametrize(
    ("action", "maximum", "expected"), [("set_on_hold", 3, ("on_hold", 1)), ("restart", 1, ("ready", 0))]
)
def test_a_status_that_a_receiver_sets_stands(queue, listen, action, maximum, expected):
    entry, later = queue.add(max_attempts=maximum), []
    listen(lambda instance: instance.status == "error" and getattr(instance, action)())
    listen(lambda instance: later.append(instance.status))
    queue.run(fail)
    assert state(entry) == expected
    assert "error" in later


def test_a_receiver_may_delete_the_entry(queue, listen):
    queue.add(max_attempts=2)
    listen(lambda instance: instance.status == "error" and instance.delete())
    queue.run(fail)
    assert not JobQueueEntry.objects.exists()


def raises(instance):
    Note.objects.create(text="undone")
    raise ValueError("A bug in the receiver.")


def breaks_the_transaction(instance):
    Note.objects.create(text="undone")
    with pytest.raises(IntegrityError):
        Note.objects.create(text=None)


def sends_bad_sql(instance):
    with connection.cursor() as cursor:
        cursor.execute("SELECT nothing FROM nowhere")


@pytest.mark.parametrize("broken", [raises, breaks_the_transaction, sends_bad_sql])
def test_a_broken_receiver_undoes_nothing_and_silences_no_other(queue, listen, caplog, broken):
    entry = queue.add(max_attempts=2)
    listen(broken)
    listen(lambda instance: instance.is_final_failure() and Note.objects.create(text="alert"))
    queue.drain(fail)
    assert state(entry) == ("error", 2)
    assert list(Note.objects.values_list("text", flat=True)) == ["alert"]
    assert "receiver" in caplog.text


def test_what_a_receiver_writes_rolls_back_with_the_change(queue, listen):
    entry = queue.add()
    listen(lambda instance: Note.objects.create(text=instance.status))
    with transaction.atomic():
        entry.set_on_hold()
        assert Note.objects.count() == 1
        transaction.set_rollback(True)
    assert (state(entry), Note.objects.count()) == (("ready", 0), 0)


def test_job_failed_finally_waits_for_the_commit(queue):
    entry = queue.add(max_attempts=2)
    queue.run(fail)
    run = queue.claim()
    with transaction.atomic():
        queue.complete(run, fail)
        assert evidence.notes("failed_finally") == []
    assert [note["log_entry"] for note in evidence.notes("failed_finally", entry)] == [entry.last_run.pk]
