"""Columns whose NULL reads and filters as their default. Older rows have NULL, as do release 1's inserts."""

from typing import Any

from django.db import models
from django.db.models.expressions import Col


class _DefaultedColumn(Col):
    def as_sql(self, compiler: Any, connection: Any) -> Any:
        sql, parameters = super().as_sql(compiler, connection)
        return self.target.reading_sql(sql), parameters  # type: ignore[attr-defined]


class _Defaulted(models.Field):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["null"] = True
        super().__init__(*args, **kwargs)

    def reading_sql(self, column: str) -> str:
        return f"COALESCE({column}, {self.default!r})"

    def get_col(self, alias: str, output_field: Any = None) -> Col:
        return _DefaultedColumn(alias, self, output_field)

    def deconstruct(self) -> Any:
        # With a default, SQLite would copy the whole table to add the column.
        name, _path, args, kwargs = super().deconstruct()
        del kwargs["default"]
        return name, f"django.db.models.{self.get_internal_type()}", args, kwargs

    def clone(self) -> Any:
        _name, _path, args, kwargs = self.deconstruct()
        return getattr(models, self.get_internal_type())(*args, **kwargs)


class DefaultedBooleanField(_Defaulted, models.BooleanField):  # type: ignore[type-arg]
    pass


class DefaultedCharField(_Defaulted, models.CharField):  # type: ignore[type-arg]
    pass
