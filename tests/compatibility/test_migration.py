"""Migration 0002 on a database of release 1."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from io import StringIO
from itertools import count

import pytest
from django.core.management import call_command
from django.db import DatabaseError, OperationalError, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor

from tests.support.waiting import wait_for

APP = "django_jobqueue"
OLD = (APP, "0001_initial")
NEW = (APP, "0002_release_2")
ENTRIES = "django_jobqueue_jobqueueentry"
LOG = "django_jobqueue_jobqueuelogentry"
LARGE = (ENTRIES, LOG, "django_jobqueue_jobqueueevent", "django_jobqueue_jobqueuenotification")

# The mark makes the suite create its database, from which the empty one is made.
pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("at_release_1")]


@pytest.fixture
def at_release_1(transactional_db, empty_database, settings):
    settings.MIGRATION_MODULES = {}
    migrate(OLD)


def migrate(target):
    MigrationExecutor(connection).migrate([target])


def fetch(sql, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def schema():
    about = connection.introspection
    with connection.cursor() as cursor:
        return {
            table: (about.get_table_description(cursor, table), about.get_constraints(cursor, table))
            for table in about.table_names()
            if table.startswith(APP)
        }


@cache
def steps():
    """The calls that migrate forwards, and backwards. Kept, because Django is slow to compute the states."""
    loader = MigrationExecutor(connection).loader
    state = loader.project_state([OLD, *loader.graph.leaf_nodes("auth")])
    assert state.apps
    forwards, backwards = [], []
    for operation in loader.get_migration(*NEW).operations:
        before, state = state, state.clone()
        operation.state_forwards(APP, state)
        forwards.append((operation.database_forwards, before, state))
        backwards.insert(0, (operation.database_backwards, state, before))
    return {NEW: forwards, OLD: backwards}


def change_schema(target):
    with connection.schema_editor(atomic=False) as editor:
        for change, *states in steps()[target]:
            change(APP, editor, *states)


@contextmanager
def open_transaction(*statements):
    other = connections.create_connection("default")
    try:
        other.set_autocommit(False)
        with other.cursor() as cursor:
            for sql in statements:
                cursor.execute(sql)
            yield cursor
        other.commit()
    finally:
        other.close()


class Interruption(BaseException):
    pass


def run_until_statement(number, target):
    """Whether the run got to its end."""
    seen = count()

    def interrupt(execute, sql, *arguments):
        if re.match("CREATE|ALTER|DROP", sql) and next(seen) == number:
            raise Interruption
        return execute(sql, *arguments)

    try:
        with connection.execute_wrapper(interrupt):
            change_schema(target)
    except Interruption:
        return False
    return True


def test_it_goes_on_after_an_interruption_at_every_statement_in_both_directions():
    old = schema()
    change_schema(NEW)
    new = schema()
    change_schema(OLD)
    assert schema() == old != new

    for target, expected in ((NEW, new), (OLD, old)):
        interruptions = next(number for number in count() if run_until_statement(number, target))
        assert interruptions > 30
        assert schema() == expected
        # All is done, but Django has not recorded it yet.
        migrate(target)
        assert schema() == expected


@pytest.mark.only_on("postgresql", "sqlite")
def test_it_copies_no_large_table():
    sql = {
        "postgresql": "SELECT relfilenode FROM pg_class WHERE relname = %s",
        "sqlite": "SELECT rootpage FROM sqlite_master WHERE name = %s",
    }[connection.vendor]
    before = [fetch(sql, table) for table in LARGE]
    change_schema(NEW)
    assert all(before)
    assert [fetch(sql, table) for table in LARGE] == before


@pytest.mark.only_on("mysql")
def test_mariadb_neither_copies_nor_locks_a_large_table():
    if not connection.mysql_is_mariadb:
        pytest.skip("Only MariaDB has ALGORITHM=NOCOPY.")
    checked = []

    def refuse_to_copy_or_lock(execute, sql, *arguments):
        if re.match("CREATE|ALTER|DROP", sql) and any(f"`{table}`" in sql for table in LARGE):
            checked.append(sql)
            if not sql.startswith("DROP INDEX"):  # which takes no such options
                joint = ", " if sql.startswith("ALTER") else " "
                sql = joint.join([sql.rstrip(";"), "ALGORITHM=NOCOPY", "LOCK=NONE"])
        return execute(sql, *arguments)

    with connection.execute_wrapper(refuse_to_copy_or_lock):
        change_schema(NEW)
    assert len(checked) > 20


@pytest.mark.only_on("postgresql", "mysql")
def test_others_work_on_while_it_waits_for_a_long_transaction(caplog):
    def migrate_in_thread():
        try:
            change_schema(NEW)
        finally:
            connection.close()

    limit = "SET lock_timeout = 20000" if connection.vendor == "postgresql" else "SET lock_wait_timeout = 20"
    with ThreadPoolExecutor(1) as pool:
        with open_transaction(f"UPDATE {LOG} SET attempt = 1") as job:
            migration = pool.submit(migrate_in_thread)
            wait_for(lambda: "waits for another transaction" in caplog.text or migration.done())
            # The entries have their new columns by now. A migration that still held them would deadlock here.
            job.execute(f"UPDATE {ENTRIES} SET cancelled = NULL")
            with open_transaction(limit, f"UPDATE {LOG} SET lease_until = 1"):
                pass
            assert not migration.done()
        migration.result(60)


@pytest.mark.only_on("postgresql")
def test_an_index_that_was_left_half_built_is_built_again():
    invalid = "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid"

    def give_up_building(execute, sql, *arguments):
        if "jobqueue_entry_turns" not in sql or not sql.startswith("CREATE"):
            return execute(sql, *arguments)
        with open_transaction(f"UPDATE {ENTRIES} SET priority = 1"):
            return execute("SET statement_timeout = 500", *arguments), execute(sql, *arguments)

    with connection.execute_wrapper(give_up_building), pytest.raises(OperationalError, match="timeout"):
        change_schema(NEW)
    connection.close()
    assert fetch(invalid) == [("jobqueue_entry_turns",)]
    change_schema(NEW)
    assert fetch(invalid) == []
    assert "jobqueue_entry_turns" in schema()[ENTRIES][1]


@pytest.mark.only_on("postgresql")
def test_inside_a_transaction_it_leaves_the_lock_timeout_alone():
    """As when django-tenants creates a tenant's schema during a request."""
    usual = fetch("SHOW lock_timeout")
    with transaction.atomic():
        change_schema(NEW)
        assert fetch("SHOW lock_timeout") == usual
    assert "jobqueue_entry_turns" in schema()[ENTRIES][1]


def test_another_error_ends_it():
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {APP}_jobqueuerunner")
    with pytest.raises(DatabaseError, match="jobqueuerunner"):
        change_schema(NEW)


class Elsewhere:
    def allow_migrate(self, db, app_label, **hints):
        return app_label != APP


def test_a_router_keeps_it_out_and_sqlmigrate_only_prints_it(settings):
    old = schema()
    sql = call_command("sqlmigrate", *NEW, stdout=StringIO(), no_color=True)
    settings.DATABASE_ROUTERS = [Elsewhere()]
    change_schema(NEW)
    assert schema() == old

    statements = [line for line in sql.splitlines() if not line.startswith("--")]
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
    assert ("INDEX CONCURRENTLY" in sql) == (connection.vendor == "postgresql")
    by_hand = schema()
    settings.DATABASE_ROUTERS = []
    change_schema(OLD)
    assert schema() == old
    change_schema(NEW)
    assert schema() == by_hand
