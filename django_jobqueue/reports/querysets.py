"""Reading a queryset of any size in constant memory, on each database."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

from django.db import connections
from django.db.models.query import ModelIterable

_CHUNK = 2000


def as_table(source: Any) -> tuple[list[str], Iterable[Any]]:
    """Columns are named as `values()` names them."""
    queryset = source.all()
    query = queryset.query
    if queryset._iterable_class is ModelIterable:
        named, are_deferred = query.deferred_loading
        names = [
            field.attname
            for field in queryset.model._meta.concrete_fields
            if field.primary_key or named.isdisjoint({field.name, field.attname}) == are_deferred
        ]
        names += [*query.extra_select, *query.annotation_select]
        return names, _streamed(queryset.prefetch_related(None).values_list(*names))
    selected = [*query.extra_select, *query.values_select, *query.annotation_select]
    given = queryset._fields or ()
    return [*given, *(name for name in selected if name not in given)], _streamed(queryset)


def rows_for(source: Any) -> Iterable[Any]:
    """The rows under columns that the report named itself."""
    queryset = source.all()
    if queryset._iterable_class is ModelIterable:
        # Reading an attribute may run a query, so the connection must stay free.
        return queryset.iterator(_CHUNK)  # type: ignore[no-any-return]
    return _streamed(queryset)


def _streamed(queryset: Any) -> Iterator[Any]:
    connection = connections[queryset.db]
    rows = queryset.iterator(_CHUNK)
    try:
        if connection.vendor == "mysql":
            yield from _first_row_unbuffered(connection, rows)
        yield from _spooled(rows) if connection.vendor == "sqlite" else rows
    finally:
        rows.close()


def _first_row_unbuffered(connection: Any, rows: Iterator[Any]) -> list[Any]:
    """MySQL's driver fetches a whole result into memory, unless the query starts on a server-side cursor."""
    connection.ensure_connection()
    usual = connection.connection.cursorclass
    connection.connection.cursorclass = import_module(f"{connection.Database.__name__}.cursors").SSCursor
    try:
        return list(islice(rows, 1))
    finally:
        connection.connection.cursorclass = usual


def _spooled(rows: Iterator[Any]) -> Iterator[Any]:
    """On SQLite an open query keeps writers out, so it is read quickly and rendered afterwards."""
    with TemporaryFile() as spool:
        chunks = 0
        while chunk := list(islice(rows, _CHUNK)):
            pickle.dump(chunk, spool)
            chunks += 1
        spool.seek(0)
        for _ in range(chunks):
            yield from pickle.load(spool)
