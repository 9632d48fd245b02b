"""Database connections in the queue's own processes."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connections

from .. import db
from ..db import transactions


def close_all() -> None:
    for connection in connections.all(initialized_only=True):
        transactions.disconnect(connection)
        if connection.alias in getattr(connection, "_connection_pools", ()):
            connection.close_pool()  # type: ignore[attr-defined]


def keep_open() -> None:
    """Keep one connection per database open. The one to the queue's database notices a dead server."""
    for connection in connections.all():
        connection.settings_dict["OPTIONS"].pop("pool", None)
        connection.settings_dict["CONN_MAX_AGE"] = None
    backend = db.backend()
    options = backend.connection.settings_dict["OPTIONS"]
    options.update(backend.dead_server_options() | options)
    backend.limit_silence(None)


@contextmanager
def kept_open() -> Iterator[None]:
    """`keep_open`, undone afterwards for a caller that goes on. It also ends a pool's threads."""
    before = {
        each: {
            "OPTIONS": dict(each.settings_dict["OPTIONS"]),
            "CONN_MAX_AGE": each.settings_dict["CONN_MAX_AGE"],
        }
        for each in connections.all()
    }
    close_all()
    keep_open()
    try:
        yield
    finally:
        close_all()
        db.backend().limit_silence(None)
        for connection, values in before.items():
            connection.settings_dict.update(values)
