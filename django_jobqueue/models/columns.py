"""Column and index types that differ by database. Migrations name these classes."""

import os
import time
from copy import copy
from typing import Any
from uuid import UUID

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models.fields.json import JSONExact

from .. import db
from ..db import json_columns

_last_id = 0


def time_ordered_id() -> UUID:
    """A version 7 UUID that rises within a process, so that ties in the queue keep their order."""
    global _last_id
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    # The 12 bits below the millisecond leave room for four million IDs a second.
    _last_id = stamp = max(milliseconds << 12 | nanoseconds * 4096 // 1_000_000, _last_id + 1)
    noise = int.from_bytes(os.urandom(8)) >> 2
    return UUID(int=(stamp >> 12) << 80 | 7 << 76 | (stamp & 0xFFF) << 64 | 2 << 62 | noise)


class DeepJSONField(models.JSONField):
    """JSON that keeps its numbers, and may be nested as deep as `limits.JSON_DEPTH`, on every database."""

    def db_type(self, connection: BaseDatabaseWrapper) -> str | None:
        return json_columns.text_type(connection) or super().db_type(connection)

    def get_db_prep_value(self, value: Any, connection: BaseDatabaseWrapper, prepared: bool = False) -> Any:
        if encoder := json_columns.encoder(connection):
            return connection.ops.adapt_json_value(value if prepared else self.get_prep_value(value), encoder)
        return super().get_db_prep_value(value, connection, prepared)


@DeepJSONField.register_lookup
class SameJSON(JSONExact):
    def process_lhs(self, compiler: Any, connection: BaseDatabaseWrapper, lhs: Any = None) -> Any:
        sql, parameters = super().process_lhs(compiler, connection, lhs)
        return json_columns.comparable_sql(connection, sql), parameters


class SparseIndex(models.Index):
    """Covers only the rows that match `where` on PostgreSQL, and all rows elsewhere.

    MySQL has no partial index, and SQLite does not reliably pick one for a query with parameters.
    """

    def __init__(self, *, fields: list[str], name: str, where: models.Q) -> None:
        super().__init__(fields=fields, name=name)
        self.where = where

    def deconstruct(self) -> Any:
        path, args, kwargs = super().deconstruct()
        return path, args, {**kwargs, "where": self.where}

    def create_sql(
        self,
        model: type[models.Model],
        schema_editor: BaseDatabaseSchemaEditor,
        using: str = "",
        **kwargs: Any,
    ) -> Any:
        index = copy(self)
        if db.backend(schema_editor.connection).has_sparse_indexes:
            index.condition = self.where
            # The planner drops a condition that the index implies, and then cannot seek past its column.
            pinned = {child[0] for child in self.where.children if isinstance(child, tuple)}
            if not self.where.negated and self.where.connector == "AND":
                index.fields_orders = [each for each in self.fields_orders if each[0] not in pinned]
        return models.Index.create_sql(index, model, schema_editor, using, **kwargs)


class SparseUnique(models.UniqueConstraint):
    """Unique in one nullable column. The index leaves the empty rows out, except on MySQL."""

    def _for(self, schema_editor: BaseDatabaseSchemaEditor) -> models.UniqueConstraint:
        sparse = schema_editor.connection.features.supports_partial_indexes
        condition = models.Q((f"{self.fields[0]}__isnull", False)) if sparse else None
        return models.UniqueConstraint(fields=self.fields, name=self.name, condition=condition)

    def constraint_sql(self, model: Any, schema_editor: Any) -> Any:
        return self._for(schema_editor).constraint_sql(model, schema_editor)

    def create_sql(self, model: Any, schema_editor: Any) -> Any:
        return self._for(schema_editor).create_sql(model, schema_editor)

    def remove_sql(self, model: Any, schema_editor: Any) -> Any:
        return self._for(schema_editor).remove_sql(model, schema_editor)

    def deconstruct(self) -> Any:
        return f"{__name__}.SparseUnique", *super().deconstruct()[1:]


def when_set(field: str, name: str, *more: str) -> SparseIndex:
    return SparseIndex(fields=[field, *more], name=name, where=models.Q((f"{field}__isnull", False)))
