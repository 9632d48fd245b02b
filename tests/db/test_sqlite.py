"""One file, Django's default settings, and no "database is locked" because of the queue."""

from pathlib import Path

import pytest
from django.db import connection, transaction

from django_jobqueue import enqueue_many
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from tests.support import evidence
from tests.support.faults import order, outlast, state, wait_for_runners, wait_until_drained
from tests.support.testapp.models import Note
from tests.support.testapp.objects.faults import misbehave, write_once
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("sqlite")

ENQUEUER = """
from tests.support.faults import order
for _ in range(40):
    order("write", {"text": "from a script"})
"""


def test_a_site_a_script_and_two_runners_work_side_by_side(runner, manage, admin_client):
    commands = [runner(), runner()]
    wait_for_runners(2)
    enqueue_many(misbehave, [{"parameter_string": "write", "parameters": {"text": "bulk"}}] * 100)
    script = manage("shell", "-v0", "-c", ENQUEUER)
    for number in range(20):
        # As under ATOMIC_REQUESTS: a read, and then a write.
        with transaction.atomic():
            Note.objects.count()
            order("nothing", obj=write_once)
        if number % 5 == 0:
            assert admin_client.get("/admin/auth/user/").status_code == 200
    assert script.wait() == 0, script.output
    wait_until_drained()
    assert Note.objects.count() == JobQueueLogEntry.objects.filter(status="success").count() == 160
    for command in commands:
        assert (command.stop(), "locked" in command.output, "ERROR" in command.output) == (0, False, False)


def test_a_job_may_write_while_it_iterates_and_others_go_on_meanwhile(runner):
    Note.objects.bulk_create(Note(text="new") for _ in range(10))
    entry = order("update_while_iterating")
    runner()
    wait_for(lambda: evidence.notes("iterating"))
    wait_for_status(order("nothing"), "finished")
    evidence.open_gate()
    assert state(wait_for_status(entry, "finished"))[2] == [""]
    assert Note.objects.filter(text="seen").count() == 10


def test_a_spooled_iterator_returns_what_a_list_does(transactional_db):
    Note.objects.bulk_create(Note(text=f"{number:200}") for number in range(6000))
    order("nothing")
    for rows in (
        Note.objects.order_by("pk").values(),
        JobQueueEntry.objects.values(),
        Note.objects.filter(pk=0),
    ):
        assert list(rows.iterator(chunk_size=7)) == list(rows)


def test_a_long_reader_delays_an_outcome_without_locking_other_readers_out(runner):
    Note.objects.bulk_create(Note(text="new") for _ in range(10))
    entry = order("wait")
    runner()
    wait_for(lambda: evidence.notes("started"))
    reader, other = connection.copy(), connection.copy()
    try:
        with reader.cursor() as cursor, other.cursor() as page:
            cursor.execute(f"SELECT * FROM {Note._meta.db_table}").fetchone()
            evidence.open_gate()
            outlast(1)
            page.execute("PRAGMA busy_timeout = 5000")
            assert page.execute(f"SELECT status FROM {JobQueueEntry._meta.db_table}").fetchall() == [
                ("in_process",)
            ]
    finally:
        reader.close(), other.close()
    assert state(wait_for_status(entry, "finished"))[2] == [""]


def test_stop_reaches_a_job_that_holds_the_write_lock(runner):
    entry = order("hold_a_transaction")
    runner()
    wait_for(lambda: evidence.notes("holding") and entry.last_run.progress_message == "inside")
    entry.stop()
    assert (state(wait_for_status(entry, "on_hold")), Note.objects.count()) == (
        ("on_hold", 0, ["stopped"]),
        0,
    )
    database = Path(connection.settings_dict["NAME"])
    wait_for(lambda: not list(database.parent.glob(f"{database.name}-run-{entry.last_run.pk}.*")))
