"""What is wrong with the queue's database. The system checks and a starting dispatcher both ask."""

from collections.abc import Iterator

from django.apps import apps
from django.core import checks
from django.db.migrations.recorder import MigrationRecorder

from .. import db, registry
from . import json_columns
from .base import Backend

_SUPPORTED = "Use PostgreSQL 14, MariaDB 10.6, MySQL 8.0.11 or SQLite 3.31, or a later version."
_CONVERTING_MIGRATION = ("django_jobqueue", "0002_release_2")


def of_vendor() -> Iterator[checks.CheckMessage]:
    """Makes no connection."""
    backend = db.backend()
    connection = backend.connection
    # Settings without any database are common while an image is built.
    if type(backend) is Backend and connection.settings_dict["ENGINE"] != "django.db.backends.dummy":
        message = f"The job queue cannot run on {connection.vendor}, the database {connection.alias!r}."
        yield checks.Error(message, hint=_SUPPORTED, id="django_jobqueue.E009")


def of_server() -> Iterator[checks.CheckMessage]:
    backend = db.backend()
    connection = backend.connection
    if backend.skip_locked_sql and not connection.features.has_select_for_update_skip_locked:
        message = f"The job queue needs SKIP LOCKED, which the server of {connection.alias!r} lacks."
        yield checks.Error(message, hint=_SUPPORTED, id="django_jobqueue.E010")
    atomic = sorted(f"{obj.type} {obj.id}" for obj in registry.all_objects() if obj.atomic)
    if atomic and backend.has_other_isolation():
        yield checks.Warning(
            f"Atomic jobs run in READ COMMITTED, not at the isolation level of {connection.alias!r}: "
            f"{', '.join(atomic)}.",
            hint="If a job needs that level, remove atomic=True and use transaction.atomic() inside it.",
            id="django_jobqueue.W021",
        )
    yield from _of_json_columns()


def _of_json_columns() -> Iterator[checks.CheckMessage]:
    connection = db.connection()
    for name in ("JobQueueEntry", "JobQueueLogEntry"):
        table = apps.get_model("django_jobqueue", name)._meta.db_table
        sql = json_columns.conversion_sql(connection, table)
        # `migrate` checks before it migrates, and may be about to convert the table itself.
        if sql and _CONVERTING_MIGRATION in MigrationRecorder(connection).applied_migrations():
            yield checks.Warning(
                f"MySQL rounds long numbers in the JSON columns of {table}.",
                hint=f"This blocks writes while it copies the table, so run it at a quiet time: {sql}",
                id="django_jobqueue.W022",
            )
