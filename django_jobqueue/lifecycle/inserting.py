"""Writing new entries quickly: most of an entry's many columns are the same from row to row."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from django.db import models

from .. import db
from ..models.entry import JobQueueEntry
from . import lanes

_BATCH = 2000


@cache
def _fields() -> dict[str, Any]:
    return {field.attname: field for field in JobQueueEntry._meta.concrete_fields}


def insert(entries: Sequence[JobQueueEntry]) -> None:
    """Also wakes the dispatchers. One entry takes one statement."""
    connection = db.connection()
    for entry in entries:
        entry._mark_clean()
    with connection.cursor() as cursor:
        for start in range(0, len(entries), _BATCH):
            rows = [entry._loaded for entry in entries[start : start + _BATCH]]
            (_insert_as_json if connection.vendor == "postgresql" else _insert_by_row)(
                connection, cursor, rows
            )
    for entry in entries:
        entry._state.adding, entry._state.db = False, connection.alias


def _varying(rows: list[dict[str, Any]]) -> list[str]:
    first = rows[0]
    if len(rows) == 1:
        return []
    # In Python, {"a": 1} equals {"a": True}.
    plain = [name for name, field in _fields().items() if not isinstance(field, models.JSONField)]
    varying = {name for name in _fields().keys() - plain if any(row[name] for row in rows)} | {"id"}
    alike = itemgetter(*plain)
    expected = alike(first)
    for row in rows:
        if alike(row) != expected:
            varying |= {name for name in plain if row[name] != first[name]}
            alike = itemgetter("status", *(name for name in plain if name not in varying))
            expected = alike(first)
    return sorted(varying)


def _insert_as_json(connection: Any, cursor: Any, rows: list[dict[str, Any]]) -> None:
    """Two parameters, whatever the number of rows: what they share, and what differs."""
    varying = _varying(rows)
    shared = {name: value for name, value in rows[0].items() if value is not None and name not in varying}
    sql = f"SELECT * FROM jsonb_populate_record(NULL::{lanes.ENTRIES}, %s::jsonb)"
    parameters = [_as_json(shared)]
    if varying:
        columns = ", ".join(f'{"own" if name in varying else "shared"}."{name}"' for name in _fields())
        types = ", ".join(f'"{name}" {_fields()[name].cast_db_type(connection)}' for name in varying)
        sql = f"""({", ".join(f'"{name}"' for name in _fields())}) SELECT {columns}
            FROM ({sql}) shared, jsonb_to_recordset(%s::jsonb) own ({types})"""
        parameters.append(_as_json([{name: row[name] for name in varying} for row in rows]))
    notify = f"SELECT pg_notify('{db.WAKE_CHANNEL}', '')"
    cursor.execute(f"WITH inserted AS (INSERT INTO {lanes.ENTRIES} {sql}) {notify}", parameters)


def _as_json(value: Any) -> str:
    # PostgreSQL reads `str()` of a time, a duration or a UUID.
    return json.dumps(value, default=str, ensure_ascii=False)


def _insert_by_row(connection: Any, cursor: Any, rows: list[dict[str, Any]]) -> None:
    fields = _fields()
    shared = [field.get_db_prep_save(rows[0][name], connection) for name, field in fields.items()]
    varying = [(list(fields).index(name), name) for name in _varying(rows)]
    values = []
    for row in rows:
        values.append(shared.copy())
        for position, name in varying:
            values[-1][position] = fields[name].get_db_prep_save(row[name], connection)
    columns = ", ".join(map(connection.ops.quote_name, fields))
    cursor.executemany(
        f"INSERT INTO {lanes.ENTRIES} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})", values
    )
