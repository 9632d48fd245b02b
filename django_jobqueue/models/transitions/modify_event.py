"""Sending `post_save`, and shielding the queue's own transactions from what receivers do."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from asgiref.sync import async_to_sync
from django.db import DatabaseError, IntegrityError, OperationalError, transaction
from django.db.models.signals import post_save

from ...signals import job_failed_finally
from .. import database

if TYPE_CHECKING:
    from ..entry import JobQueueEntry
    from ..log_entry import JobQueueLogEntry

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")

TRIES_WITH_RECEIVERS = 3

_ENDS_TRANSACTION = re.compile(r"\s*(COMMIT|END|ABORT|BEGIN|START|ROLLBACK(?!.*\sTO\s))\b", re.IGNORECASE)


@dataclass
class Shield:
    #: Whether the project's receivers are called, beside the package's own.
    with_project: bool = True
    called_project: bool = False
    #: Whether the whole transaction will be tried again if it fails.
    may_retry: bool = False
    own_failed: bool = False
    #: Whether a receiver used the database.
    queried: bool = False


_shield: ContextVar[Shield | None] = ContextVar("django_jobqueue.shield", default=None)


class BrokenTransaction(DatabaseError):
    """A receiver left the transaction unable to commit."""


@contextmanager
def shielded(shield: Shield) -> Iterator[None]:
    token = _shield.set(shield)
    try:
        yield
    finally:
        _shield.reset(token)


def commit_despite_receivers(step: Callable[[], Result]) -> Result:
    """Run `step` in a transaction of its own; as a last resort, without the project's receivers."""
    failures = 0
    while True:
        may_retry = failures < TRIES_WITH_RECEIVERS
        shield = Shield(with_project=may_retry, may_retry=may_retry)
        try:
            with shielded(shield), database.write_transaction():
                return step()
        except Exception as error:
            if not (shield.called_project or shield.own_failed) or database.is_busy(error):
                raise
            # A deadlock or a lost connection may pass; a violated constraint will not.
            failures += TRIES_WITH_RECEIVERS if isinstance(error, IntegrityError) else 1
            if failures >= TRIES_WITH_RECEIVERS:
                logger.exception("Receivers keep a change from committing; it is written without them.")
            if not database.connection().in_atomic_block:
                database.connection().close()


def end_despite_receivers(step: Callable[[], object]) -> None:
    """The same for the last step of an atomic job's transaction, which cannot be tried again as a whole."""
    db, shield = database.connection(), Shield()
    savepoint, callbacks = db.savepoint(), len(db.run_on_commit)
    with shielded(shield):
        step()
    if not shield.queried or len(db.atomic_blocks) > 1:
        return
    try:
        if db.vendor == "postgresql":
            db.check_constraints()
        elif db.vendor == "sqlite":
            # Only a commit checks SQLite's deferred constraints. One that fails keeps the transaction open.
            with db.wrap_database_errors:
                db.connection.commit()
    except IntegrityError:
        logger.exception("A constraint keeps a change from committing; it is tried without receivers.")
        db.savepoint_rollback(savepoint)
        del db.run_on_commit[callbacks:]
        with shielded(Shield(with_project=False)):
            step()


def receivers(model: type[JobQueueEntry]) -> list[Callable[..., Any]]:
    plain, asynchronous = post_save._live_receivers(model)
    return [*plain, *map(async_to_sync, asynchronous)]


def is_own(receiver: Callable[..., Any]) -> bool:
    return str(getattr(receiver, "__module__", "")).startswith("django_jobqueue.")


def send(entry: JobQueueEntry, *, changed: frozenset[str] | None = None) -> None:
    """Tell the receivers of a write that just happened; without `changed`, of a new row."""
    model = type(entry)
    arguments = {"created": changed is None, "update_fields": changed, "raw": False, "using": entry._state.db}
    shield = _shield.get()
    if shield is None:
        post_save.send(model, instance=entry._snapshot(), **arguments)
        return
    for receiver in receivers(model):
        if not is_own(receiver):
            if not shield.with_project:
                continue
            shield.called_project = True
        # An instance each: an action refreshes its instance, which would hide this save from the others.
        with _contained(receiver, shield):
            receiver(signal=post_save, sender=model, instance=entry._snapshot(), **arguments)


def send_final_failure_after_commit(entry: JobQueueEntry, log_entry: JobQueueLogEntry) -> None:
    arguments = {"sender": type(entry), "entry": entry._snapshot(), "log_entry": log_entry}

    def send_to_all() -> None:
        for receiver, response in job_failed_finally.send_robust(**arguments):
            if isinstance(response, Exception):
                logger.error("The job_failed_finally receiver %r failed.", receiver, exc_info=response)

    def send_and_raise() -> None:
        job_failed_finally.send(**arguments)

    callback = partial(_log_failure, send_to_all) if _shield.get() else send_and_raise
    transaction.on_commit(callback, entry._state.db)


@contextmanager
def _contained(receiver: Callable[..., Any], shield: Shield) -> Iterator[None]:
    """Undo and log a receiver's failure. The savepoint is taken at its first query, if it makes one."""
    db = database.connection()
    savepoint: list[str] = []
    callbacks, blocks, savepoints = len(db.run_on_commit), len(db.atomic_blocks), len(db.savepoint_ids)

    def before_query(execute: Callable[..., Any], sql: Any, *arguments: Any) -> Any:
        if isinstance(sql, str) and _ENDS_TRANSACTION.match(sql):
            raise BrokenTransaction("A receiver must not end the queue's transaction.")
        if not savepoint:
            shield.queried = True
            savepoint.append("")
            savepoint[0] = db.savepoint()
        return execute(sql, *arguments)

    try:
        with db.execute_wrapper(before_query):
            yield
        if db.needs_rollback or len(db.atomic_blocks) != blocks:
            raise BrokenTransaction("The receiver broke the transaction.")
        if savepoint:
            db.savepoint_commit(savepoint[0])
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if is_own(receiver) and isinstance(error, OperationalError) and shield.may_retry:
            # A deadlock or a lock timeout must not cost the alert.
            shield.own_failed = True
            raise
        logger.exception("The post_save receiver %r failed.", receiver)
        del db.atomic_blocks[blocks:], db.savepoint_ids[savepoints:]
        if db.closed_in_transaction:
            raise BrokenTransaction("The receiver closed the connection.") from error
        db.needs_rollback = False
        if savepoint:
            db.savepoint_rollback(savepoint[0])
        del db.run_on_commit[callbacks:]
    else:
        db.run_on_commit[callbacks:] = [
            (within, partial(_log_failure, callback), False)
            for within, callback, _ in db.run_on_commit[callbacks:]
        ]


def _log_failure(callback: Callable[[], Any]) -> None:
    try:
        callback()
    except (Exception, SystemExit):
        logger.exception("A receiver's after-commit callback failed.")
