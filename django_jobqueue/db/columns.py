"""Reading a model's columns with plain SQL, as the ORM would, without the cost of compiling a query."""

from typing import Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from .base import Values, fields_by_column


class Columns:
    """Of a table that is aliased `e`."""

    def __init__(self, model: type[models.Model], names: tuple[str, ...] = ()) -> None:
        self._model = model
        self._names = names or tuple(fields_by_column(model))
        self._by_vendor: dict[object, tuple[str, list[tuple[str, Any, Any]]]] = {}

    def sql(self, connection: BaseDatabaseWrapper) -> str:
        return self._compiled(connection)[0]

    def values(self, row: tuple[Any, ...], connection: BaseDatabaseWrapper) -> Values:
        values = dict(zip(self._names, row, strict=True))
        for name, convert, column in self._compiled(connection)[1]:
            if (value := values[name]) is not None:
                values[name] = convert(value, column, connection)
        return values

    def _compiled(self, connection: BaseDatabaseWrapper) -> tuple[str, list[tuple[str, Any, Any]]]:
        key = connection.vendor, connection.timezone
        if key not in self._by_vendor:
            fields = fields_by_column(self._model)
            columns = {name: fields[name].get_col("e") for name in self._names}
            converters = [
                (name, convert, column)
                for name, column in columns.items()
                for convert in connection.ops.get_db_converters(column) + column.get_db_converters(connection)
            ]
            sql = ", ".join(
                getattr(fields[name], "reading_sql", str)(f"e.{connection.ops.quote_name(name)}")
                for name in self._names
            )
            self._by_vendor[key] = sql, converters
        return self._by_vendor[key]
