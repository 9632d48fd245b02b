"""Empties the database after a transactional test, at a fraction of what Django's `flush` costs.

`flush` spends its time making the same content types and permissions again, and on PostgreSQL making new
files for every table. Here those two tables stay, unless the test has changed them.
"""

from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.color import no_style
from django.db import connection
from django.test import TransactionTestCase

_KEPT = (ContentType._meta.db_table, Permission._meta.db_table)
#: PostgreSQL reads deleted rows until they are vacuumed, so a table beyond this size is truncated.
_MOST_BYTES = 64 * 1024


def replace_djangos(monkeypatch):
    """Call it when the database has just been migrated."""
    djangos = TransactionTestCase._fixture_teardown
    expected = _kept_rows()

    def teardown(case):
        nonlocal expected
        if case._databases_names() == [connection.alias] and _kept_rows() == expected:
            _empty_the_rest()
        else:
            djangos(case)
            expected = _kept_rows()

    monkeypatch.setattr(TransactionTestCase, "_fixture_teardown", teardown)


def _kept_rows():
    rows = []
    with connection.cursor() as cursor:
        for table in _KEPT:
            cursor.execute(f"SELECT * FROM {table} ORDER BY id")
            rows += cursor.fetchall()
    return rows


def _empty_the_rest():
    tables = connection.introspection.django_table_names(only_existing=True, include_views=False)
    tables = [table for table in tables if table not in _KEPT]
    if connection.vendor == "postgresql" and _are_small(tables):
        statements = [f"DELETE FROM {connection.ops.quote_name(table)}" for table in tables]
    else:
        statements = connection.ops.sql_flush(no_style(), tables)
    connection.ops.execute_sql_flush(statements)
    ContentType.objects.clear_cache()


def _are_small(tables):
    """Also false once a test has analysed one: only TRUNCATE makes the planner forget its size."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT bool_and(pg_relation_size(oid) <= %s AND reltuples < 0) FROM pg_class"
            " WHERE oid = ANY(%s::regclass[])",
            [_MOST_BYTES, [connection.ops.quote_name(table) for table in tables]],
        )
        return cursor.fetchone()[0]
