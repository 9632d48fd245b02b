"""Storing JSON so that every number comes back as it was. Migration 0002 imports this module."""

import json
import re
from decimal import Decimal
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

#: A migration may rewrite a table of this size. That blocks its writers for a few seconds.
SMALL_TABLE_BYTES = 32 * 2**20

#: The columns that release 1 gave the JSON type on Oracle's MySQL.
_COLUMNS = ("parameters", "declaration", "result")
_STRING_OR_LARGE_FLOAT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(\d(?:\.\d+)?e\+\d+)')


class JsonbEncoder(json.JSONEncoder):
    """PostgreSQL gives 1e+23 back as a whole number, which is not equal to it. It keeps a trailing `.0`."""

    def encode(self, o: Any) -> str:
        text = super().encode(o)
        if "e+" not in text:
            return text
        return _STRING_OR_LARGE_FLOAT.sub(
            lambda found: f"{Decimal(found[1]):f}.0" if found[1] else found[0], text
        )


def encoder(connection: BaseDatabaseWrapper) -> type[json.JSONEncoder] | None:
    return JsonbEncoder if connection.vendor == "postgresql" else None


def text_type(connection: BaseDatabaseWrapper) -> str | None:
    """MySQL's JSON type rounds numbers, and MariaDB's refuses more than 32 levels."""
    return "longtext" if connection.vendor == "mysql" else None


def comparable_sql(connection: BaseDatabaseWrapper, column: str) -> str:
    """MySQL would compare a text column as one JSON string."""
    return f"JSON_EXTRACT({column}, '$')" if text_type(connection) else column


def conversion_sql(connection: BaseDatabaseWrapper, table: str) -> str:
    """The statement that turns the table's rounding columns into text; blank if it has none."""
    if not text_type(connection):
        return ""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT column_name, is_nullable FROM information_schema.columns "
            "WHERE table_schema = DATABASE() AND table_name = %s AND data_type = 'json' "
            "ORDER BY ordinal_position",
            [table],
        )
        # The JSON type is utf8mb4 whatever the table's character set.
        changes = [
            f"MODIFY {name} longtext CHARACTER SET utf8mb4 {'NULL' if nullable == 'YES' else 'NOT NULL'}"
            for name, nullable in cursor.fetchall()
            if name in _COLUMNS
        ]
    return f"ALTER TABLE {table} {', '.join(changes)}" if changes else ""


def convert_if_small(connection: BaseDatabaseWrapper, table: str) -> None:
    if not (sql := conversion_sql(connection, table)):
        return
    with connection.cursor() as cursor:
        # Without this, the size may be a day old.
        cursor.execute(f"ANALYZE TABLE {table}")
        cursor.execute(
            "SELECT data_length + index_length FROM information_schema.tables "
            "WHERE table_schema = DATABASE() AND table_name = %s",
            [table],
        )
        if cursor.fetchone()[0] <= SMALL_TABLE_BYTES:
            cursor.execute(sql)
