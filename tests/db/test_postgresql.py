from datetime import timedelta

import psutil
import pytest
from django.db import connection, transaction

from django_jobqueue import db, enqueue, enqueue_many
from django_jobqueue.models import JobQueueCategory
from django_jobqueue.monitoring import health
from django_jobqueue.testing import run_due
from tests.support import evidence
from tests.support.commands import database_settings
from tests.support.faults import order, outlast, started, state, wait_for_runners, wait_until_drained
from tests.support.servers import PgBouncer
from tests.support.sessions import count_sessions
from tests.support.testapp.models import Note
from tests.support.testapp.objects.faults import misbehave, write_once
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("postgresql")


def run_a_mixture():
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
    write = {"parameter_string": "write", "parameters": {"text": "x"}}
    plain = enqueue_many(misbehave, [write] * 40 + [{**write, "category": "ONE"}] * 10)
    atomic, crashing = order("nothing", obj=write_once), order("segfault", max_attempts=2)
    wait_until_drained()
    assert [state(entry) for entry in (*plain, atomic)] == [("finished", 0, [""])] * 51
    assert (state(crashing), Note.objects.count()) == (("error", 2, ["crash"] * 2), 51)


def test_pgbouncer_in_transaction_mode(server, runner):
    with PgBouncer(server.database()) as bouncer:
        commands = [runner(overrides={"DATABASES": {"default": bouncer.database()}}) for _ in range(2)]
        wait_for_runners(2)
        run_a_mixture()
        assert [
            command.output.count("Traceback") + command.output.count("ERROR") for command in commands
        ] == [0, 0]

        entry = order("wait")
        started(entry)
        bouncer.crash()
        evidence.open_gate()
        wait_for(lambda: evidence.notes("ended", entry))
        bouncer.start()
        assert state(wait_for_status(entry, "finished"))[2] == [""]
        assert [command.stop() for command in commands] == [0, 0]


def test_djangos_connection_pool(runner):
    pooled = database_settings(OPTIONS={"pool": {"min_size": 4}})
    command = runner(overrides={"DATABASES": {"default": pooled}}, checks=True)
    run_a_mixture()
    assert psutil.Process(command.pid).num_threads() == 1
    # Two for the dispatcher and two per worker, once its maintenance has ended.
    wait_for(lambda: count_sessions() <= 6)
    assert (command.stop(), "Traceback" in command.output) == (0, False)


@pytest.mark.parametrize("threshold", [None, 0, 5])
class TestServerSideBinding:
    @pytest.fixture
    def options(self, threshold):
        return {"server_side_binding": True, "prepare_threshold": threshold}

    def test_jobs_run(self, runner, options):
        command = runner(overrides={"DATABASES": {"default": database_settings(OPTIONS=options)}})
        run_a_mixture()
        assert (command.stop(), "Traceback" in command.output) == (0, False)

    def test_inside_a_transaction(self, transactional_db, monkeypatch, options):
        monkeypatch.setitem(connection.settings_dict, "OPTIONS", options)
        with db.second_connection(), transaction.atomic():
            assert db.connection().features.uses_server_side_binding
            # Often enough for the driver to prepare statements. It drops all of them at a rollback.
            for _ in range(8):
                entry = enqueue(("codeunit", "noop"))
                assert health.check().oldest_overdue.id == entry.pk
                run_due()
                assert state(entry) == ("finished", 0, [""])


def test_a_wake_up_needs_no_polling_even_after_a_restart(server, runner):
    command = runner(jobqueue={"POLL_SECONDS": 3600})
    for _ in range(2):
        wait_for(lambda: count_sessions("query LIKE 'LISTEN%'"))
        outlast(0.5)
        wait_for_status(order("nothing"), "finished")
        server.crash()
        server.start()
        connection.close()
    missed = order("nothing")
    wait_for_status(missed, "finished")
    assert command.is_running()


def test_the_statement_of_a_killed_job_does_not_run_on_in_the_server(burst):
    entry = order("run_a_slow_statement", job_timeout=timedelta(seconds=1))
    burst()
    assert state(entry)[2] == ["timeout"]
    wait_for(lambda: not count_sessions("query LIKE '%pg_sleep%'"), 5)
    assert not Note.objects.exists()
