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

from .. import db
from ..signals import job_failed_finally

if TYPE_CHECKING:
    from ..models.entry import JobQueueEntry
    from ..models.log_entry import JobQueueLogEntry

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")

TRIES_WITH_RECEIVERS = 3

_ENDS_TRANSACTION = re.compile(r"\s*(COMMIT|END|ABORT|BEGIN|START|ROLLBACK(?!.*\sTO\s))\b", re.IGNORECASE)


@dataclass
class ReceiverPolicy:
    #: Whether the project's receivers are called, beside the package's own.
    with_project: bool = True
    called_project: bool = False
    #: Whether the whole transaction will be tried again if it fails.
    may_retry: bool = False
    own_failed: bool = False
    #: Whether a receiver used the database.
    queried: bool = False


_policy: ContextVar[ReceiverPolicy | None] = ContextVar("django_jobqueue.policy", default=None)


class BrokenTransaction(DatabaseError):
    """A receiver left the transaction unable to commit."""


@contextmanager
def applying(policy: ReceiverPolicy) -> Iterator[None]:
    token = _policy.set(policy)
    try:
        yield
    finally:
        _policy.reset(token)


def commit_despite_receivers(step: Callable[[], Result]) -> Result:
    """Run `step` in a transaction of its own; as a last resort, without the project's receivers."""
    failures = 0
    while True:
        may_retry = failures < TRIES_WITH_RECEIVERS
        policy = ReceiverPolicy(with_project=may_retry, may_retry=may_retry)
        try:
            with applying(policy), db.write_transaction():
                return step()
        except Exception as error:
            if not (policy.called_project or policy.own_failed) or db.is_busy(error):
                raise
            # A deadlock or a lost connection may pass; a violated constraint will not.
            failures += TRIES_WITH_RECEIVERS if isinstance(error, IntegrityError) else 1
            if failures >= TRIES_WITH_RECEIVERS:
                logger.exception("Receivers keep a change from committing; it is written without them.")
            if not db.connection().in_atomic_block:
                db.connection().close()


def end_despite_receivers(step: Callable[[], object]) -> None:
    """The same for the last step of an atomic job's transaction, which cannot be tried again as a whole."""
    connection, policy = db.connection(), ReceiverPolicy()
    savepoint, callbacks = connection.savepoint(), len(connection.run_on_commit)
    with applying(policy):
        step()
    if not policy.queried or len(connection.atomic_blocks) > 1:
        return
    try:
        if connection.vendor == "postgresql":
            connection.check_constraints()
        elif connection.vendor == "sqlite":
            # Only a commit checks SQLite's deferred constraints. One that fails keeps the transaction open.
            with connection.wrap_database_errors:
                connection.connection.commit()
    except IntegrityError:
        logger.exception("A constraint keeps a change from committing; it is tried without receivers.")
        connection.savepoint_rollback(savepoint)
        del connection.run_on_commit[callbacks:]
        with applying(ReceiverPolicy(with_project=False)):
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
    policy = _policy.get()
    if policy is None:
        post_save.send(model, instance=entry._snapshot(), **arguments)
        return
    for receiver in receivers(model):
        if not is_own(receiver):
            if not policy.with_project:
                continue
            policy.called_project = True
        # An instance each: an action refreshes its instance, which would hide this save from the others.
        with _contained(receiver, policy):
            receiver(signal=post_save, sender=model, instance=entry._snapshot(), **arguments)


def send_final_failure_after_commit(entry: JobQueueEntry, log_entry: JobQueueLogEntry) -> None:
    arguments = {"sender": type(entry), "entry": entry._snapshot(), "log_entry": log_entry}

    def send_to_all() -> None:
        for receiver, response in job_failed_finally.send_robust(**arguments):
            if isinstance(response, Exception):
                logger.error("The job_failed_finally receiver %r failed.", receiver, exc_info=response)

    def send_and_raise() -> None:
        job_failed_finally.send(**arguments)

    callback = partial(_log_failure, send_to_all) if _policy.get() else send_and_raise
    transaction.on_commit(callback, entry._state.db)


@contextmanager
def _contained(receiver: Callable[..., Any], policy: ReceiverPolicy) -> Iterator[None]:
    """Undo and log a receiver's failure. The savepoint is taken at its first query, if it makes one."""
    connection = db.connection()
    savepoint: list[str] = []
    callbacks, blocks, savepoints = (
        len(connection.run_on_commit),
        len(connection.atomic_blocks),
        len(connection.savepoint_ids),
    )

    def before_query(execute: Callable[..., Any], sql: Any, *arguments: Any) -> Any:
        if isinstance(sql, str) and _ENDS_TRANSACTION.match(sql):
            raise BrokenTransaction("A receiver must not end the queue's transaction.")
        if not savepoint:
            policy.queried = True
            savepoint.append("")
            savepoint[0] = connection.savepoint()
        return execute(sql, *arguments)

    try:
        with connection.execute_wrapper(before_query):
            yield
        if connection.needs_rollback or len(connection.atomic_blocks) != blocks:
            raise BrokenTransaction("The receiver broke the transaction.")
        if savepoint:
            connection.savepoint_commit(savepoint[0])
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if is_own(receiver) and isinstance(error, OperationalError) and policy.may_retry:
            # A deadlock or a lock timeout must not cost the alert.
            policy.own_failed = True
            raise
        logger.exception("The post_save receiver %r failed.", receiver)
        del connection.atomic_blocks[blocks:], connection.savepoint_ids[savepoints:]
        if connection.closed_in_transaction:
            raise BrokenTransaction("The receiver closed the connection.") from error
        connection.needs_rollback = False
        if savepoint:
            connection.savepoint_rollback(savepoint[0])
        del connection.run_on_commit[callbacks:]
    else:
        connection.run_on_commit[callbacks:] = [
            (within, partial(_log_failure, callback), False)
            for within, callback, _ in connection.run_on_commit[callbacks:]
        ]


def _log_failure(callback: Callable[[], Any]) -> None:
    try:
        callback()
    except (Exception, SystemExit):
        logger.exception("A receiver's after-commit callback failed.")
