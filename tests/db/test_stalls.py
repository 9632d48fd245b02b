"""A database that is there, and yet does not serve: stalled connections, a slow look, a full disk."""

import math
import os
import subprocess
import time
from contextlib import closing, contextmanager
from functools import partial

import pytest
from django.db import OperationalError, connection, transaction

from django_jobqueue.db import backend, poolers, stalls, transactions
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry, JobQueueRunner
from tests.support import evidence
from tests.support.commands import database_settings
from tests.support.faults import (
    LEASE,
    SHORT_LEASE,
    findings,
    order,
    outlast,
    started,
    state,
    wait_for_runners,
)
from tests.support.proxy import Proxy
from tests.support.servers import PgBouncer, program
from tests.support.sessions import count_sessions
from tests.support.staging import claim, lapse
from tests.support.testapp.models import Note
from tests.support.testapp.objects.faults import write_once
from tests.support.waiting import wait_for, wait_for_status

on_servers = pytest.mark.only_on("postgresql", "mysql")


@pytest.fixture
def proxy(server):
    with Proxy(server.database()) as proxy:
        yield proxy


def behind(proxy, lease=LEASE, **database):
    overrides = {"DATABASES": {"default": proxy.database() | database}}
    return {"jobqueue": {"LEASE_SECONDS": lease}, "overrides": overrides}


def execute(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


@on_servers
def test_work_resumes_within_three_leases_of_a_stall(proxy, runner, make_user):
    owner = make_user("ann")
    command = runner("--workers", 1, **behind(proxy))
    # The dispatcher, the worker and the job process now each have a connection.
    wait_for_status(order("write", {"text": "before"}, user=owner), "finished")
    proxy.stall()
    stalled_at = time.time()
    entries = [order("write", {"text": "after"}, user=owner) for _ in range(3)]
    assert started(entries[0])["at"] - stalled_at < 3 * LEASE
    for entry in entries:
        assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])
    assert "Traceback" not in command.output


@on_servers
@pytest.mark.parametrize("moment", ["greeting", "first statement"])
def test_work_resumes_within_three_leases_of_a_stall_in_the_middle_of_a_connect(proxy, runner, moment):
    entry = order("nothing")
    if moment == "greeting":
        proxy.stall_in_connect()
    else:
        # Django sends this before it announces the connection.
        proxy.stall_after(b"TimeZone" if connection.vendor == "postgresql" else b"ISOLATION LEVEL")
    runner("--workers", 1, **behind(proxy, lease=3, TIME_ZONE="Asia/Tokyo"))
    assert proxy.has_stalled.wait(60)
    stalled_at = time.time()
    assert started(entry)["at"] - stalled_at < 3 * 3
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


@on_servers
def test_a_running_job_survives_a_stall(proxy, runner):
    # The worker has a third of it to spare, which must be enough on a busy machine.
    lease = 8
    entry = order("wait")
    runner(**behind(proxy, lease))
    started(entry)
    proxy.stall()
    outlast(lease)
    evidence.open_gate()
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


@on_servers
def test_a_session_that_stalled_in_a_transaction_does_not_keep_its_locks(proxy, runner):
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
    runner("--workers", 1, **behind(proxy))
    wait_for_status(order("nothing"), "finished")
    proxy.stall_after(b"category_slot")
    entry = order("nothing", category="ONE")
    assert proxy.has_stalled.wait(30)
    stalled_at = time.time()
    assert started(entry)["at"] - stalled_at < 3 * LEASE
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


@pytest.mark.only_on("postgresql")
def test_a_job_notices_a_stalled_connection_whose_session_is_gone(proxy, runner):
    """As after a restart or a failover that the proxy does not pass on."""
    entry = order("wait", obj=write_once, max_attempts=2)
    runner(**behind(proxy, lease=8))
    started(entry)
    proxy.stall()
    execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle in transaction'")
    evidence.open_gate()
    wait_for_status(entry, "finished")
    assert "has stalled" in JobQueueLogEntry.objects.earliest("pk").error_message
    assert [note.text for note in Note.objects.all()] == ["attempt 2"]


@pytest.mark.only_on("postgresql")
def test_a_job_whose_commit_got_no_answer_before_its_session_went_runs_once(proxy, runner):
    proxy.stall_after(b"COMMIT", once_sent=b"attempt 1")
    entry = order("nothing", obj=write_once, max_attempts=2)
    runner("--workers", 1, **behind(proxy, lease=8))
    assert proxy.has_stalled.wait(60)
    wait_for(Note.objects.exists)
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
    # The only worker takes this one once it is done with the first.
    wait_for_status(order("nothing"), "finished")
    assert state(entry) == ("finished", 0, [""])
    assert [note.text for note in Note.objects.all()] == ["attempt 1"]


@pytest.mark.only_on("postgresql")
@pytest.mark.parametrize("is_first", [True, False], ids=["first statement", "later"])
def test_a_younger_session_with_our_process_id_hides_no_stall_and_is_left_alone(proxy, settings, is_first):
    settings.JOBQUEUE = SHORT_LEASE
    parameters = connection.get_connection_params() | {"port": proxy.database()["PORT"]}
    connect = partial(connection.Database.connect, **parameters, autocommit=True)
    with closing(connect()) as raw:
        assert is_first or not poolers.is_pooled(raw)
        process_id = raw.info.backend_pid
        stalls.watch(raw, math.inf, connect)
        # No test can make the server reuse an ID, so the connection is made older than its session.
        raw._jobqueue_open_at -= 3600
        proxy.stall()
        with pytest.raises(raw.OperationalError, match="has stalled"):
            raw.execute("SELECT 1")
    assert count_sessions(f"pid = {process_id}") == 1


@on_servers
def test_a_stall_in_the_look_up_of_the_owner_costs_no_attempt(proxy, runner, make_user):
    # Its connection does not stall, so it takes the run for lost as soon as the lease ends.
    other = runner("--workers", 1, "--category", "OTHER", jobqueue=SHORT_LEASE)
    wait_for(lambda: "No such category" in other.output, 60)
    proxy.stall_after(b"auth_user")
    entry = order("nothing", user=make_user("bob"))
    runner("--workers", 1, **behind(proxy))
    assert proxy.has_stalled.wait(60)
    wait_for(lambda: state(entry)[0] in ("finished", "error"))
    assert state(entry) == ("finished", 0, [""])
    assert len(evidence.notes("started", entry)) == 1


@pytest.mark.only_on("postgresql")
def test_a_slow_statement_of_a_job_is_no_stall(runner):
    entry = order("query_slowly", {"seconds": LEASE * 1.5})
    runner(jobqueue=SHORT_LEASE)
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


@pytest.mark.only_on("postgresql")
def test_a_slow_statement_is_no_stall_behind_a_pooler_either(server, runner):
    entry = order("query_slowly", {"seconds": LEASE * 1.5})
    with PgBouncer(server.database()) as bouncer:
        runner(**behind(bouncer))
        assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


@pytest.mark.only_on("postgresql")
def test_nor_when_new_connections_pass_the_pooler_by(server, runner):
    entry = order("query_slowly", {"seconds": LEASE * 1.5 + 2})
    with PgBouncer(server.database()) as bouncer, Proxy(bouncer.database()) as proxy:
        runner(**behind(proxy))
        wait_for(lambda: count_sessions("wait_event = 'PgSleep'"), 60)
        proxy.route_to(server.database())
        wait_for(lambda: state(entry)[0] in ("finished", "error"))
        assert state(entry) == ("finished", 0, [""])


@on_servers
def test_a_worker_that_waits_for_a_lock_says_so(runner):
    entry = order("wait")
    runner(jobqueue=SHORT_LEASE)
    started(entry)
    with transaction.atomic():
        JobQueueEntry.objects.select_for_update().get()
        evidence.open_gate()
        wait_for(lambda: "database_trouble" in findings())
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


@pytest.mark.only_on("postgresql")
def test_a_slow_look_for_work_stops_neither_heartbeat_nor_recovery(runner):
    lost = order("nothing")
    lapse(claim())
    entry = order("nothing")
    database = database_settings(OPTIONS={"options": "-c statement_timeout=8000"})
    with second_session() as cursor:
        # The look for work reads this table, and the heartbeat and recovery do not.
        cursor.execute("BEGIN; LOCK django_jobqueue_jobqueueentry_run_after")
        command = runner(jobqueue=SHORT_LEASE, overrides={"DATABASES": {"default": database}})
        wait_for_runners(1)
        registered = JobQueueRunner.objects.get().heartbeat
        assert state(wait_for_status(lost, "error"))[2] == ["lost"]
        wait_for(lambda: JobQueueRunner.objects.get().heartbeat > registered)
        assert "slow_look" in JobQueueRunner.objects.get().troubles
    wait_for_status(entry, "finished")
    assert "database is away" not in command.output


def test_a_statement_that_is_given_a_time_ends_then_and_the_connection_goes_on(db):
    count = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)"
    endless = f"{count} SELECT SUM(a.i + b.i + c.i + d.i) FROM n a, n b, n c, n d WHERE a.i > %s"
    with pytest.raises(OperationalError) as raised, transaction.atomic():
        backend().fetch_within(0.2, endless, [0])
    assert transactions.is_timeout(raised.value)
    assert backend().fetch_within(10, f"{count} SELECT COUNT(*) FROM n WHERE i > %s", [990]) == [(9,)]


@contextmanager
def second_session():
    with connection.Database.connect(**connection.get_connection_params(), autocommit=True) as raw:
        yield raw.cursor()


@pytest.fixture
def small_disk(server):
    """The log table lies on a file system of its own. The result fills that."""
    disk = server.directory / "disk"
    disk.mkdir(exist_ok=True)
    owner = f"uid={server.directory.stat().st_uid},mode=700,size=2m"
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", owner, "tmpfs", disk]).returncode:
        pytest.skip("This user cannot mount a file system.")
    table = JobQueueLogEntry._meta.db_table

    def fill():
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**22))

    try:
        execute(f"CREATE TABLESPACE small LOCATION '{disk}'", f"ALTER TABLE {table} SET TABLESPACE small")
        yield fill
        execute(f"ALTER TABLE {table} SET TABLESPACE pg_default", "DROP TABLESPACE small")
    finally:
        subprocess.run([program("umount"), "--lazy", disk], check=True)


def assert_it_survives_a_full_disk(entry):
    outlast(LEASE * 1.5)
    evidence.open_gate("printed")
    assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])
    assert (entry.last_run.result, "could not be stored" in entry.last_run.output) == ("small", True)


@pytest.mark.only_on("postgresql")
def test_on_a_full_disk_a_job_that_prints_lives_and_succeeds(small_disk, runner):
    entry = order("print_noise", {"after": "gate", "until": "printed"})
    runner(jobqueue=SHORT_LEASE)
    started(entry)
    small_disk()
    evidence.open_gate()
    assert_it_survives_a_full_disk(entry)


@pytest.mark.only_on("sqlite")
def test_in_a_full_file_a_job_that_prints_lives_and_succeeds(runner):
    entry = order("print_noise", {"after": "gate", "until": "printed"})
    execute("VACUUM")
    pages = os.path.getsize(connection.settings_dict["NAME"]) // 4096
    database = database_settings(OPTIONS={"init_command": f"PRAGMA max_page_count = {pages + 8}"})
    runner(jobqueue=SHORT_LEASE, overrides={"DATABASES": {"default": database}})
    started(entry)
    evidence.open_gate()
    assert_it_survives_a_full_disk(entry)
