"""The spellings of a table, brought to one: column names, and a single pass over rows of cells."""

import dataclasses
import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from typing import Any

from django.db import connections, models
from django.db.models.query import ModelIterable
from django.utils.functional import Promise
from django.utils.translation import gettext as _

from .. import db
from ..job import Job
from . import cells
from .cells import ReportError
from .options import Option, options_of
from .totals import Totals

logger = logging.getLogger("django_jobqueue")

_NOTHING: Any = object()


@dataclasses.dataclass(frozen=True)
class Table:
    """`(columns, rows)` for a report to return. PDF and Excel get a row with the sums of `totals`."""

    columns: Iterable[Any] | Mapping[Any, Any]
    rows: "Iterable[Any] | models.Manager[Any]"
    #: Columns, by key or caption.
    totals: Sequence[Any] = ()


class Document:
    """What the writers of the formats read: the table, and the run that made it."""

    def __init__(self, returned: Any, job: Job, made_at: datetime) -> None:
        self.title = str(job.entry)
        self.run_by = str(cells.plain(job.user.get_username(), None)) if job.user else _("System")
        self.made_at = made_at
        self.count = 0
        self._job = job
        columns, self._rows = _columns_and_rows(returned)
        self._keys = list(columns)
        self._has_captions = isinstance(columns, Mapping)
        #: Known once a row was read by key.
        self._never_found: list[Any] | None = None
        captions = columns.values() if isinstance(columns, Mapping) else self._keys
        self.columns = [cells.as_text(cells.plain(caption, None)) for caption in captions]
        named = returned.totals if isinstance(returned, Table) else ()
        named = [named] if isinstance(named, str | Promise) else named or ()
        #: A writer that prints them adds each row.
        self.totals = Totals(self.columns, [index for name in named for index in self._indexes(name)])

    def _indexes(self, column: Any) -> list[int]:
        for wanted, names in ((column, self._keys), (str(column), self.columns)):
            if found := [index for index, name in enumerate(names) if name == wanted]:
                return found
        message = _("There is no column “%(name)s” to total. The columns are: %(columns)s.")
        raise ReportError(message % {"name": column, "columns": ", ".join(map(str, self._keys))})

    def options(self) -> list[Option]:
        return options_of(self._job, self.made_at.tzinfo)

    def __iter__(self) -> Iterator[list[cells.Cell]]:
        zone = self.made_at.tzinfo
        width = len(self._keys)
        for row in self._rows:
            self.count += 1
            if self.count % 1000 == 0:
                self._job.check_stop()
            values = [cells.plain(value, zone) for value in self._values(row)]
            if len(values) > width:
                message = _("Row %(row)d has %(cells)d cells, but the table has %(columns)d columns.")
                raise ReportError(message % {"row": self.count, "cells": len(values), "columns": width})
            yield values + [None] * (width - len(values))
        if self._never_found:
            logger.warning("These columns are empty, because no row has such a key: %s", self._never_found)

    def _values(self, row: Any) -> Iterable[Any]:
        if isinstance(row, list | tuple):
            return row
        try:
            if isinstance(row, Mapping):
                if row and not self._has_captions and not any(key in row for key in self._keys):
                    # The columns are captions, not keys.
                    return row.values()
                wanted = self._keys if self._never_found is None else self._never_found
                self._never_found = [key for key in wanted if key not in row]
                return [row.get(key) for key in self._keys]
            if _has_attributes(row):
                return [getattr(row, key) for key in self._keys]
        except AttributeError as error:
            raise ReportError(_("Row %(row)d: %(error)s") % {"row": self.count, "error": error}) from error
        return row if _is_collection(row) else [row]

    def close(self) -> None:
        """Frees the cursor of a queryset that was not read to its end."""
        if isinstance(self._rows, Generator):
            self._rows.close()


def _columns_and_rows(returned: Any) -> tuple[Iterable[Any], Iterable[Any]]:
    if isinstance(returned, models.Manager | models.QuerySet):
        return as_table(returned)
    if hasattr(returned, "itertuples"):  # a pandas DataFrame
        return returned.columns, returned.itertuples(index=False, name=None)
    if isinstance(returned, Mapping) and returned.keys() == {"columns", "rows"}:
        returned = (returned["columns"], returned["rows"])
    if isinstance(returned, Table) or _is_pair(returned):
        columns, rows = (returned.columns, returned.rows) if isinstance(returned, Table) else returned
        if not (_is_collection(columns) and _is_collection(rows)):
            raise _not_a_table(rows if _is_collection(columns) else columns)
        if isinstance(rows, models.Manager | models.QuerySet):
            rows = rows_for(rows)
        return columns, rows
    if isinstance(returned, Mapping) or not _is_collection(returned) or hasattr(returned, "read"):
        raise _not_a_table(returned)
    rest = iter(returned)
    first = next(rest, _NOTHING)
    if first is _NOTHING:
        return [], []
    if (names := _own_names(first)) is not None:
        return names, _same_keys(names, chain([first], rest))
    if _are_names(first):
        return first, rest
    raise _not_a_table(returned)


def _same_keys(names: list[Any], rows: Iterable[Any]) -> Iterator[Any]:
    """The first row gave the columns, so a later key would silently be lost."""
    known = set(names)
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) and (unknown := row.keys() - known):
            message = _("Row %(row)d has the key “%(key)s”, which the first row lacks.")
            raise ReportError(message % {"row": number, "key": unknown.pop()})
        yield row


def _is_pair(value: Any) -> bool:
    if not isinstance(value, list | tuple) or len(value) != 2 or not _is_collection(value[1]):
        return False
    columns, rows = value
    if isinstance(rows, Mapping) or hasattr(columns, "_fields") or not _is_collection(columns):
        return False
    if isinstance(rows, list | tuple) and rows and not any(map(_is_row, rows)):
        # A header and one row, unless it is one column and its bare values.
        return isinstance(value, tuple) and isinstance(columns, list | tuple) and len(columns) == 1
    return True


def _own_names(row: Any) -> list[Any] | None:
    if isinstance(row, Mapping):
        return list(row)
    if isinstance(row, models.Model):
        return [field.attname for field in row._meta.concrete_fields]
    if dataclasses.is_dataclass(row):
        return [field.name for field in dataclasses.fields(row)]
    return list(row._fields) if hasattr(row, "_fields") else None


def _are_names(row: Any) -> bool:
    return isinstance(row, list | tuple) and all(isinstance(name, str | Promise) for name in row)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable | models.Manager) and not isinstance(value, str | bytes | Promise)


def _has_attributes(row: Any) -> bool:
    return isinstance(row, models.Model) or dataclasses.is_dataclass(row)


def _is_row(value: Any) -> bool:
    return _is_collection(value) or _has_attributes(value)


def _not_a_table(returned: Any) -> ReportError:
    message = _(
        "A report returns (column names, rows), a queryset, a django.core.files.File or None. "
        "This one returned a value of type %s."
    )
    return ReportError(message % type(returned).__name__)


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
