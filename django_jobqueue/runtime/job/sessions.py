"""The job process's database connections: each run gets them as if they were new."""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, TypeVar

from django.contrib.contenttypes.models import ContentType
from django.core.cache import caches
from django.core.exceptions import SynchronousOnlyOperation
from django.db import DatabaseError, Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from ... import db
from ...db import transactions
from ..connections import close_all, keep_open

Result = TypeVar("Result")

#: What a forked child got from its parent. Garbage collection would close it, and end the parent's session.
_inherited: list[object] = []
_MUTABLE = (list, dict, set, deque)


class Sessions:
    def __init__(self) -> None:
        keep_open()
        db.backend().limit_silence(math.inf)
        _forget_caches()
        self._own: list[_Session] = []
        self._connected: dict[BaseDatabaseWrapper, threading.Thread] = {}
        connection_created.connect(self._on_connect, weak=False)
        os.register_at_fork(after_in_child=self._forget_inherited)

    def remember(self) -> None:
        """Take the connections' present state as the one that each run starts with."""
        self.close()
        self._own = [_Session(connection) for connection in connections.all()]
        # Made here, outside any run's context, so that all runs share them.
        with suppress(Exception):
            caches.all()

    def look_up(self, read: Callable[[], Result]) -> Result:
        """Before the job: read for the queue, without making the session one that needs a reset."""
        alias = db.alias()
        session = next(each for each in self._own if each.connection.alias == alias)
        self._connected[session.connection] = threading.current_thread()
        return session.look_up(read)

    def has_open_transaction(self) -> bool:
        return any(_in_transaction(session.connection) for session in self._own)

    def reset(self) -> None:
        for session in self._own:
            session.reset()
        self._close_others()

    def count_spares(self) -> int:
        return sum(session.has_spare() for session in self._own)

    def were_replaced(self) -> bool:
        return connections.all() != [session.connection for session in self._own]

    def close(self) -> None:
        close_all()
        for session in self._own:
            session.close_spare()

    def _close_others(self) -> None:
        """Those that the job made itself, and those of its ended threads."""
        for connection, thread in list(self._connected.items()):
            if thread is threading.current_thread() or not thread.is_alive():
                del self._connected[connection]
                if connection.connection is not None:
                    connection.inc_thread_sharing()
                    transactions.disconnect(connection)
                    connection.dec_thread_sharing()

    def _on_connect(self, connection: BaseDatabaseWrapper, **kwargs: object) -> None:
        self._connected[connection] = threading.current_thread()
        db.backend(connection).configure_for_jobs(holds_queue=connection.alias == db.alias())

    def _forget_inherited(self) -> None:
        for session in self._own:
            _inherited.append(session.take_spare())
        while self._connected:
            connection, _thread = self._connected.popitem()
            if not db.backend(connection).is_in_memory():
                _inherited.append(connection.connection)
                _abandon(connection)
        _forget_caches()


class _Session:
    """One alias. Between runs Django's object has no connection, and the driver's waits as a spare.

    So the next run connects as Django always does, with `connection_created` and the project's receivers.

    After a look-up the connection becomes the spare too, as it is. That run gets it back when it first asks
    for it. If it never does, no job has touched the session, and the next look-up uses it without a reset.
    """

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection = connection
        self._spare: Any = None
        #: The attributes of Django's object, if the spare is as a look-up left it.
        self._after_look_up: dict[str, Any] | None = None
        self._run_has_looked_up = False
        # An open SQLite file would count as one that the job has left open.
        self._keeps_look_ups = not db.backend(connection).has_one_writer
        self._opened_with: object = None
        self._set_by_opening: dict[str, Any] = {}
        self._driver_state: object = None
        self._open = connection.get_new_connection
        vars(connection).update(
            get_new_connection=self._spare_or_new,
            ensure_connection=partial(self._give_back_before, connection.ensure_connection),
            close=partial(self._give_back_before, connection.close),
        )
        self._settings = _copied(connection.settings_dict)
        self._attributes = _copied(vars(connection)) | {"settings_dict": connection.settings_dict}

    def look_up(self, read: Callable[[], Result]) -> Result:
        connection = self.connection
        if connection.connection is not None or not self._keeps_look_ups:
            return read()
        if attributes := self._after_look_up:
            vars(connection).update(_copied(attributes), connection=self.take_spare())
        try:
            result = read()
        except Error:
            if not attributes:
                raise
            # The server may have restarted since the last look-up.
            self.reset()
            result = read()
        is_idle = (
            connection.connection is not None and connection.autocommit and not connection.in_atomic_block
        )
        if is_idle and not connection.errors_occurred and connection.settings_dict == self._settings:
            self._set_aside()
            self._after_look_up = _copied(vars(connection))
            del self._after_look_up["settings_dict"], self._after_look_up["queries_log"]
            self._run_has_looked_up = True
        return result

    def reset(self) -> None:
        connection = self.connection
        self._run_has_looked_up = False
        if connection.connection is not None:
            if self._reset_session():
                self._set_aside()
            transactions.disconnect(connection)
        settings = self._attributes["settings_dict"]
        if connection.settings_dict != self._settings or settings != self._settings:
            # It pointed at another schema or database, whose content types have other keys.
            ContentType.objects.clear_cache()
            settings.clear()
            settings.update(_copied(self._settings))
        if vars(connection) != self._attributes:
            vars(connection).clear()
            vars(connection).update(_copied(self._attributes), settings_dict=settings)

    def has_spare(self) -> bool:
        return self._spare is not None

    def take_spare(self) -> Any:
        raw, self._spare = self._spare, None
        self._after_look_up = None
        self._run_has_looked_up = False
        return raw

    def close_spare(self) -> None:
        if (raw := self.take_spare()) is not None:
            with suppress(Exception):
                raw.close()

    def _set_aside(self) -> None:
        self.close_spare()
        self._spare, self.connection.connection = self.connection.connection, None

    def _give_back_before(self, method: Callable[[], None]) -> None:
        if self._run_has_looked_up:
            self.connection.connection = self.take_spare()
        method()

    def _reset_session(self) -> bool:
        connection = self.connection
        backend = db.backend(connection)
        with suppress(connection.Database.Error):  # type: ignore[attr-defined]
            is_idle = not connection.in_atomic_block and not connection.errors_occurred
            return is_idle and backend.driver_state() == self._driver_state and backend.reset_session()
        return False

    def _spare_or_new(self, parameters: dict[str, Any]) -> Any:
        connection = self.connection
        wanted = dict(parameters), dict(connection.settings_dict["OPTIONS"])
        if self._spare is not None and wanted == self._opened_with:
            vars(connection).update(self._set_by_opening, connection=self._spare)
            # The receivers of `connection_created` must not meet their own earlier work.
            is_clean = self._after_look_up is None or self._reset_session()
            # The server may have restarted since the last run.
            is_usable = is_clean and db.backend(connection).resume_session()
            connection.connection = None
            if is_usable:
                return self.take_spare()
        self.close_spare()
        connection.connection = self._open(parameters)
        self._opened_with = wanted
        self._driver_state = db.backend(connection).driver_state()
        self._set_by_opening = {
            name: value for name, value in vars(connection).items() if name == "isolation_level"
        }
        return connection.connection


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    return {name: copy(value) if isinstance(value, _MUTABLE) else value for name, value in values.items()}


def _in_transaction(connection: BaseDatabaseWrapper) -> bool:
    if connection.in_atomic_block:
        return True
    try:
        return connection.connection is not None and db.backend(connection).in_raw_transaction()
    except connection.Database.Error:  # type: ignore[attr-defined]
        connection.errors_occurred = True
        return False


def _abandon(connection: BaseDatabaseWrapper) -> None:
    """In a forked child: leave the session and its transaction to the parent. The next query connects."""
    connection.connection = None
    connection.in_atomic_block = connection.needs_rollback = False
    # A backend that wraps Django's, such as django-tenants', forgets its session's state here.
    with suppress(DatabaseError, SynchronousOnlyOperation):
        connection.close()


def _forget_caches() -> None:
    _inherited.extend(caches.all(initialized_only=True))
    for alias in caches:
        with suppress(AttributeError):
            del caches[alias]
