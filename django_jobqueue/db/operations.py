"""Changing the schema while dispatchers work. Migrations import this module.

Each statement commits by itself, so it never holds one table while it waits for another. One that finds its
work done is passed over, so a migration that was interrupted can be run again.
"""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from typing import Any

from django.db import DatabaseError, migrations, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.operations.base import Operation

from . import mysql, postgresql, sqlite

logger = logging.getLogger("django_jobqueue")

#: While a statement waits for a table, all others queue behind it, also those that renew leases.
_POSTGRESQL_LOCK_MILLISECONDS = 200
_MYSQL_LOCK_SECONDS = 1  # its shortest
_PAUSE_SECONDS = 1
_TRIES_PER_WARNING = 30

#: PostgreSQL's and MySQL's codes for a lock timeout and a deadlock.
_LOCKED = ("55P03", "40P01", 1205, 1213)
#: Their codes, and SQLite's words, for a table, column or index that is there already, or is gone already.
_EXISTS = ("42P07", "42701", 1050, 1060, 1061), "already exists|duplicate column name"
_MISSING = ("42P01", "42703", 1051, 1091, 1146), "no such (table|column|index)"

_INDEX = re.compile(r"\A(CREATE|CREATE UNIQUE|DROP) INDEX ")
_CONCURRENT_BUILD = re.compile(r"CREATE (?:UNIQUE )?INDEX CONCURRENTLY (\S+)")


class Online(Operation):
    """Wraps an operation that adds or removes a table, a nullable column or an index.

    The migration must have `atomic = False`.
    """

    def __init__(self, operation: Operation) -> None:
        self.operation = operation

    def describe(self) -> str:
        return self.operation.describe()

    def state_forwards(self, app_label: str, state: Any) -> None:
        self.operation.state_forwards(app_label, state)

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._run(self.operation.database_forwards, app_label, schema_editor, from_state, to_state)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._run(self.operation.database_backwards, app_label, schema_editor, from_state, to_state)

    def _run(self, change: Callable[..., None], app_label: str, schema_editor: Any, *states: Any) -> None:
        connection = schema_editor.connection
        # Not entered with `with`, at whose end SQLite would check every foreign key.
        collector = connection.schema_editor(collect_sql=True, atomic=False)
        collector.deferred_sql = []
        change(app_label, collector, *states)
        statements = [*collector.collected_sql, *map(str, collector.deferred_sql)]
        if connection.vendor == "postgresql" and not connection.in_atomic_block:
            statements = [_INDEX.sub(r"\g<0>CONCURRENTLY ", sql) for sql in statements]

        def execute_all() -> None:
            for sql in statements:
                _execute_unless_done(schema_editor, sql)

        if schema_editor.collect_sql:
            for sql in statements:
                schema_editor.execute(sql, None)
        elif any("INDEX CONCURRENTLY" in sql for sql in statements):
            # These wait for older transactions without being in anybody's way.
            _retry_while_locked(execute_all, self.describe())
        else:
            with_short_lock_waits(connection, execute_all, self.describe())


class AddSparseUnique(migrations.AddConstraint):
    """A `SparseUnique` is only an index, but Django would copy the table on SQLite."""

    model_name: str
    constraint: Any

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        model = to_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(schema_editor.connection.alias, model):
            schema_editor.execute(self.constraint.create_sql(model, schema_editor), None)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        model = from_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(schema_editor.connection.alias, model):
            schema_editor.execute(self.constraint.remove_sql(model, schema_editor), None)


def with_short_lock_waits(connection: BaseDatabaseWrapper, step: Callable[[], None], what: str) -> None:
    """Run `step`. While a long transaction uses its table, let the others work, and try again."""

    def attempt() -> None:
        with _short_lock_waits(connection):
            step()

    if connection.in_atomic_block:
        # The caller's transaction would keep its locks between the tries, and our timeout after them.
        step()
    else:
        _retry_while_locked(attempt, what)


@contextmanager
def _short_lock_waits(connection: BaseDatabaseWrapper) -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "mysql":
            cursor.execute("SELECT @@lock_wait_timeout")
            (usual,) = cursor.fetchone()
            cursor.execute("SET lock_wait_timeout = %s", [_MYSQL_LOCK_SECONDS])
            try:
                yield
            finally:
                cursor.execute("SET lock_wait_timeout = %s", [usual])
        else:
            with transaction.atomic(connection.alias):
                if connection.vendor == "postgresql":
                    cursor.execute(f"SET LOCAL lock_timeout = {_POSTGRESQL_LOCK_MILLISECONDS}")
                yield


def _retry_while_locked(step: Callable[[], None], what: str) -> None:
    for tries in count():
        try:
            step()
            return
        except DatabaseError as error:
            if _code(error) not in _LOCKED and not sqlite.is_busy(error):
                raise
        if tries % _TRIES_PER_WARNING == 0:
            logger.warning("The migration waits for another transaction to end. Its next step: %s", what)
        time.sleep(_PAUSE_SECONDS)


def _execute_unless_done(schema_editor: Any, sql: str) -> None:
    connection = schema_editor.connection
    if build := _CONCURRENT_BUILD.match(sql):
        _drop_if_invalid(schema_editor, index=build[1])
    has_savepoint = connection.in_atomic_block and connection.features.can_rollback_ddl
    try:
        with transaction.atomic(connection.alias) if has_savepoint else nullcontext():
            schema_editor.execute(sql, None)
    except DatabaseError as error:
        codes, words = _MISSING if re.search(r"\bDROP ", sql) else _EXISTS
        if _code(error) not in codes and not (connection.vendor == "sqlite" and re.search(words, str(error))):
            raise


def _drop_if_invalid(schema_editor: Any, index: str) -> None:
    """A concurrent build that was interrupted leaves an index that PostgreSQL does not use."""
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(%s) AND NOT indisvalid", [index]
        )
        if cursor.fetchone():
            schema_editor.execute(f"DROP INDEX CONCURRENTLY {index}", None)


def _code(error: DatabaseError) -> object:
    return postgresql.error_code(error) or mysql.error_code(error)
