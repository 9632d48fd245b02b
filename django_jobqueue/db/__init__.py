"""The queue's database: which one it is, its clock, and all that differs between kinds of database."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Self
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.db import connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.dateparse import parse_datetime

from .. import clock
from .base import Backend, Row
from .mysql import MySQL
from .postgresql import PostgreSQL
from .sqlite import SQLite

_BACKENDS: dict[str, type[Backend]] = {"postgresql": PostgreSQL, "mysql": MySQL, "sqlite": SQLite}


def alias() -> str:
    return router.db_for_write(apps.get_registered_model("django_jobqueue", "jobqueueentry"))


def connection() -> BaseDatabaseWrapper:
    return connections[alias()]


def backend(of: BaseDatabaseWrapper | None = None) -> Backend:
    """Of the queue's connection, unless another is given."""
    of = of or connection()
    return _BACKENDS.get(of.vendor, Backend)(of)


def aliases_with_one_writer() -> list[str]:
    """Read from the settings, so that no database's driver is loaded."""
    return [name for name, each in settings.DATABASES.items() if str(each["ENGINE"]).endswith("sqlite3")]


def rows(model: type[Row]) -> models.QuerySet[Row]:
    """The model's rows on the primary: a replica or a query cache may be behind."""
    return _uncached(model._base_manager.using(alias()))


def project_rows(model: type[Row]) -> models.QuerySet[Row]:
    """`rows`, for a model of the project's, which may live in another database than the queue."""
    return _uncached(model._base_manager.using(router.db_for_write(model)))


def _uncached(queryset: models.QuerySet[Row]) -> models.QuerySet[Row]:
    # django-cacheops adds this method, which changes the queryset in place.
    if nocache := getattr(queryset, "nocache", None):
        nocache()
    return queryset


@contextmanager
def second_connection() -> Iterator[None]:
    """Inside, queries see what is committed now, and nothing of the caller's transaction."""
    usual = connection()
    second = connections[usual.alias] = connections.create_connection(usual.alias)
    try:
        yield
    finally:
        connections[usual.alias] = usual
        second.close()


def locked(queryset: models.QuerySet[Row], *, skip_locked: bool = False) -> models.QuerySet[Row]:
    # A plain FOR UPDATE would wait for any transaction that merely points a foreign key at the row.
    no_key = connection().features.has_select_for_no_key_update
    return queryset.select_for_update(no_key=no_key, skip_locked=skip_locked)


def locked_rows(model: type[Row], *, skip_locked: bool = False) -> models.QuerySet[Row]:
    return locked(rows(model), skip_locked=skip_locked)


def wake_dispatchers() -> None:
    backend().wake_dispatchers()


class QuerySet(models.QuerySet[Row]):
    """Reads from the primary, past query caches. An index answers each named query on every database."""

    def __init__(self, model: type[Row] | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        if model is not None:
            _uncached(self)

    @property
    def db(self) -> str:
        # Not through `using()`, which would keep it from being a subquery of a read on a replica.
        return self._db or router.db_for_write(self.model, **self._hints)  # type: ignore[attr-defined]

    @classmethod
    def of(cls, queryset: models.QuerySet[Row]) -> Self:
        """The same rows with these methods: an admin's `get_queryset` may come from any manager."""
        if isinstance(queryset, cls):
            return queryset
        return cls(queryset.model, queryset.query.chain())

    def primary(self) -> Self:
        return self.using(alias())


class DatabaseClock(models.Func):
    """Leases and heartbeats use this one clock, so that machines need not agree on the time."""

    output_field = models.FloatField()

    def as_sql(self, compiler: Any, connection: BaseDatabaseWrapper, *args: Any, **kwargs: Any) -> Any:
        return backend(connection).epoch_sql, ()


def time_parameter(value: datetime) -> str | None:
    return connection().ops.adapt_datetimefield_value(clock.stored(value))


def uuid_from_sql(value: object) -> UUID:
    """Depending on the database, raw SQL returns a UUID or its text."""
    return UUID(str(value))


def time_from_sql(value: datetime | str | None) -> datetime:
    """A time that raw SQL returned. One that cannot be read counts as long past, so its row is dealt with."""
    try:
        moment = value if isinstance(value, datetime) else parse_datetime(str(value))
        if moment and moment.tzinfo is None and (zone := connection().timezone):
            moment = moment.replace(tzinfo=zone)
        return clock.aware(moment) or datetime.fromtimestamp(0, UTC)
    except (ValueError, OverflowError):
        return datetime.fromtimestamp(0, UTC)
