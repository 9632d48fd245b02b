"""What a job process asks of the database for a run, and that reading the owner changes nothing for jobs."""

import pytest
from django.db import connection

from django_jobqueue import enqueue
from tests.support.testapp.objects import leftovers, sessions
from tests.support.waiting import wait_for


def results(entries):
    return [entry.last_run.error_message or entry.last_run.result for entry in entries]


@pytest.mark.only_on("postgresql")
def test_statements_per_run(burst, make_user):
    if connection.Database.__name__ != "psycopg":
        pytest.skip("psycopg2's cursor cannot be patched.")
    owner = make_user("ann", "view_group")
    cases = {
        "plain": (sessions.count, {}, 0),
        "a query": (sessions.count, {"parameter_string": "SELECT 1"}, 3),
        "an owner and a query": (sessions.count, {"user": owner, "parameter_string": "SELECT 1"}, 4),
        "an owner": (sessions.count, {"user": owner}, 1),
        "permissions": (sessions.guarded, {"user": owner}, 3),
    }
    entries = {name: [enqueue(job, **fields) for _ in range(4)] for name, (job, fields, _) in cases.items()}
    burst("--workers", 1)
    assert {name: results(each)[2:] for name, each in entries.items()} == {
        name: [expected] * 2 for name, (_, _, expected) in cases.items()
    }


def test_what_a_job_with_an_owner_leaves_does_not_reach_the_next(burst, make_user):
    owner = make_user("ann")
    alone = enqueue(leftovers.look)
    looks = []
    for name in ("nothing", "the session", "an execute wrapper", "another database"):
        for user in (owner, None):
            enqueue(leftovers.pid, user=owner)
            enqueue(leftovers.leave, parameter_string=name, user=owner)
            looks.append(enqueue(leftovers.look, user=user))
    burst("--workers", 1)
    assert results(looks) == results([alone]) * 8


def test_what_the_projects_authentication_backend_leaves_is_reset(burst, make_user):
    owner = make_user("ann", "view_group")
    entries = [enqueue(sessions.guarded, user=owner, parameter_string="ran") for _ in range(3)]
    burst("--workers", 1, overrides={"AUTHENTICATION_BACKENDS": [f"{sessions.__name__}.UntidyBackend"]})
    assert results(entries) == ["ran"] * 3


def test_each_session_is_set_up_once_and_again_after_a_job_closes_it(burst, make_user):
    owner = make_user("ann")
    entries = []
    for user, tenant in [(owner, ""), (None, ""), (owner, "alpha"), (owner, ""), (None, "beta")]:
        enqueue(leftovers.pid, user=owner)
        entries.append(enqueue(sessions.read_the_tenant, user=user, parameter_string=tenant))
    burst("--workers", 1, env={"SESSIONS_TENANT": "1"})
    assert results(entries) == ["none", "none", "alpha", "none", "beta"]


@pytest.mark.only_on("postgresql", "mysql")
def test_a_fork_does_not_share_the_session_of_the_look_up(burst, make_user):
    owner = make_user("ann")
    entries = []
    for user, query_first in [(owner, ""), (owner, "yes"), (None, "")]:
        enqueue(leftovers.pid, user=owner)
        entries.append(enqueue(sessions.fork, user=user, parameter_string=query_first))
    burst("--workers", 1)
    assert results(entries) == [True] * 3


def end_other_sessions():
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            others = "datname = current_database() AND pid <> pg_backend_pid() AND query LIKE '%auth_user%'"
            cursor.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
            assert cursor.fetchall()
        elif connection.vendor == "mysql":
            others = "db = DATABASE() AND id <> CONNECTION_ID()"
            cursor.execute(f"SELECT id FROM information_schema.processlist WHERE {others}")
            for (session,) in cursor.fetchall():
                cursor.execute(f"KILL {session}")


def test_the_owner_is_read_for_each_run_even_after_the_session_has_ended(runner, make_user):
    owner = make_user("ann")
    runner("--workers", 1)

    def run_as(name):
        type(owner).objects.update(first_name=name)
        entry = enqueue(sessions.name_the_owner, user=owner)
        wait_for(lambda: entry.log_entries.exclude(status="in_process").exists())
        return results([entry])[0]

    first, pid = run_as("Ann")
    assert (first, run_as("Anna")) == ("Ann", ["Anna", pid])
    end_other_sessions()
    assert run_as("Anne") == ["Anne", pid]


@pytest.mark.only_on("postgresql")
def test_a_session_that_ends_between_runs_is_replaced(runner):
    runner("--workers", 1)

    def run():
        entry = enqueue(sessions.name_the_session)
        wait_for(lambda: entry.log_entries.exclude(status="in_process").exists())
        return results([entry])[0]

    first = run()
    assert run() == first
    sessions.ask(f"SELECT pg_terminate_backend({first}, 5000)")
    assert int(run()) != first
