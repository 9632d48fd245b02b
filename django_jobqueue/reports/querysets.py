"""Reading a queryset of any size in constant memory, on each database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from django.db import connections
from django.db.models.query import ModelIterable

from .. import db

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
    with closing(queryset.iterator(_CHUNK)) as rows:
        yield from db.backend(connections[queryset.db]).stream(rows)
