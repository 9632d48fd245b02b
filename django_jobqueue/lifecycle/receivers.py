"""Sending `post_save` and `job_failed_finally`, and what a receiver's failure may do to a transaction."""

from __future__ import annotations

import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, TypeVar

from asgiref.sync import async_to_sync
from django.db import IntegrityError, OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.signals import post_save
from django.dispatch import Signal

from .. import db
from ..conf import setting
from ..db import pipelines, transactions
from ..models import JobQueueEntry, JobQueueLogEntry, tracking
from ..signals import job_failed_finally
from .receiver_timeout import ReceiverTimeout, call_limited

logger = logging.getLogger("django_jobqueue")

Result = TypeVar("Result")
Receiver: TypeAlias = Callable[..., object]

TRIES_WITH_RECEIVERS = 3

_ENDS_TRANSACTION = re.compile(r"\s*(COMMIT|END|ABORT|BEGIN|START|ROLLBACK(?!.*\sTO\s))\b", re.IGNORECASE)


@dataclass
class ReceiverPolicy:
    """In the queue's own transactions a receiver's failure is undone and logged. Elsewhere it is raised."""

    #: Whether the project's receivers are called, beside the package's own.
    with_project: bool = True
    #: Whether the whole transaction will be tried again if it fails.
    may_retry: bool = False
    #: Whether a receiver may be to blame if the transaction fails.
    suspects_receiver: bool = False
    #: Whether a receiver used the database.
    queried: bool = False
    failures: int = 0
    #: These are not called again for this change.
    timed_out: list[Receiver] = field(default_factory=list)
    #: A monotonic time by which all receivers must have returned.
    ends_by: float = math.inf

    @classmethod
    def beside_a_job(cls, *, may_retry: bool = False) -> ReceiverPolicy:
        """For receivers that keep a run's lease from being renewed."""
        return cls(may_retry=may_retry, ends_by=time.monotonic() + setting("LEASE_SECONDS") / 3)

    def try_again(self, error: Exception) -> bool:
        if not self.suspects_receiver or transactions.is_full(error):
            return False
        # A deadlock or a lost connection may pass; a violated constraint will not.
        self.failures += TRIES_WITH_RECEIVERS if isinstance(error, IntegrityError) else 1
        if self.failures >= TRIES_WITH_RECEIVERS:
            logger.error(
                "Receivers keep a change from committing; it is written without them.", exc_info=error
            )
            self.with_project = False
            self.may_retry = False
        self.suspects_receiver = False
        return True


_policy: ContextVar[ReceiverPolicy | None] = ContextVar("django_jobqueue.receiver_policy", default=None)


_is_sending: ContextVar[bool] = ContextVar("django_jobqueue.is_sending", default=False)


@contextmanager
def applying(policy: ReceiverPolicy) -> Iterator[None]:
    token = _policy.set(policy)
    try:
        yield
    finally:
        _policy.reset(token)


def is_contained() -> bool:
    """Whether this is one of the queue's own transactions, in which a receiver's failure is only logged."""
    return _policy.get() is not None


def commit(step: Callable[[], Result], *, with_project: bool = True) -> Result:
    """Run `step` in a transaction of its own; as a last resort, without the project's receivers."""
    policy = ReceiverPolicy(with_project=with_project, may_retry=with_project)
    with applying(policy):
        return transactions.commit(step, try_again=policy.try_again)


def end_job_transaction(step: Callable[[], object]) -> None:
    """Like `commit`, for the last step of an atomic job's transaction, which cannot be repeated."""
    # The worker cannot renew the lease while this transaction has the log row.
    policy = ReceiverPolicy.beside_a_job()
    savepoint = transactions.Savepoint(db.connection())
    savepoint.take()
    with applying(policy):
        step()
    if not policy.queried or transactions.is_nested():
        return
    try:
        db.backend().check_deferred_constraints()
    except IntegrityError:
        logger.exception("A constraint keeps a change from committing; it is tried without receivers.")
        savepoint.roll_back()
        with applying(ReceiverPolicy(with_project=False)):
            step()


def connected(signal: Signal) -> list[Receiver]:
    """The signal's receivers for entries, each as a plain function."""
    plain, asynchronous = signal._live_receivers(JobQueueEntry)
    return [*plain, *map(async_to_sync, asynchronous)]


def _unwrapped(receiver: Receiver) -> Receiver:
    """An async receiver gets a new wrapper each time."""
    return getattr(receiver, "awaitable", receiver)


def is_own(receiver: Receiver) -> bool:
    return str(getattr(receiver, "__module__", "")).startswith("django_jobqueue.")


def project_listens() -> bool:
    return not all(map(is_own, connected(post_save)))


def send(entry: JobQueueEntry, *, changed: frozenset[str] | None = None) -> None:
    """Tell the receivers of a write that just happened; without `changed`, of a new row."""
    token = _is_sending.set(True)
    try:
        _send(entry, changed)
    finally:
        _is_sending.reset(token)


def is_sending() -> bool:
    return _is_sending.get()


def _send(entry: JobQueueEntry, changed: frozenset[str] | None) -> None:
    arguments = {"created": changed is None, "update_fields": changed, "raw": False, "using": entry._state.db}
    policy = _policy.get()
    connection = db.connection()
    for receiver in connected(post_save):
        # An instance each: an action refreshes its instance, which would hide this save from the others.
        instance = tracking.snapshot(entry)
        call = partial(receiver, signal=post_save, sender=JobQueueEntry, instance=instance, **arguments)
        if policy is None:
            call()
        elif is_own(receiver):
            _call_contained(receiver, call, policy, connection)
        elif policy.with_project and (plain := _unwrapped(receiver)) not in policy.timed_out:
            policy.suspects_receiver = True
            timed = partial(call_limited, plain, call, policy.ends_by)
            _call_contained(receiver, timed, policy, connection)


def send_final_failure_after_commit(entry: JobQueueEntry, log_entry: JobQueueLogEntry | None) -> None:
    failed = tracking.snapshot(entry)
    logs_errors = is_contained()

    def send_to_each() -> None:
        for receiver in connected(job_failed_finally):
            arguments = {"sender": JobQueueEntry, "entry": tracking.snapshot(failed), "log_entry": log_entry}
            call = partial(receiver, signal=job_failed_finally, **arguments)
            if not logs_errors:
                call()
                continue
            try:
                _call_after_commit(receiver, call)
            except (Exception, SystemExit):
                logger.exception("The job_failed_finally receiver %r failed.", receiver)

    transaction.on_commit(send_to_each, entry._state.db)


def _call_contained(
    receiver: Receiver, call: Callable[[], object], policy: ReceiverPolicy, connection: BaseDatabaseWrapper
) -> None:
    """Undo and log a receiver's failure. The savepoint is taken at its first query, if it makes one."""
    savepoint = transactions.Savepoint(connection)

    def before_query(execute: Callable[..., Any], sql: object, *arguments: object) -> Any:
        if isinstance(sql, str) and _ENDS_TRANSACTION.match(sql):
            raise transactions.BrokenTransaction("A receiver must not end the queue's transaction.")
        if not savepoint.is_taken:
            policy.queried = True
            savepoint.take()
        return execute(sql, *arguments)

    try:
        # Not `execute_wrapper`, which costs as much as a usual receiver.
        connection.execute_wrappers.append(before_query)
        try:
            call()
        finally:
            connection.execute_wrappers.remove(before_query)
        if savepoint.is_broken():
            raise transactions.BrokenTransaction("The receiver broke the transaction.")
        savepoint.release()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if (pipeline := pipelines.current(db.backend())) and error is pipeline.failure:
            raise
        may_pass = transactions.is_full(error) or (isinstance(error, OperationalError) and policy.may_retry)
        if is_own(receiver) and may_pass:
            # A deadlock, a lock timeout or a full disk must not cost the alert.
            policy.suspects_receiver = True
            raise
        if isinstance(error, ReceiverTimeout):
            policy.timed_out.append(_unwrapped(receiver))
            message = "The post_save receiver %r hangs; the change is written without it."
            logger.exception(message, _unwrapped(receiver))
        else:
            logger.exception("The post_save receiver %r failed.", receiver)
        savepoint.roll_back()
    else:
        savepoint.wrap_callbacks(contained)


def _call_after_commit(receiver: Receiver, call: Callable[[], object]) -> None:
    policy = _policy.get()
    try:
        call_limited(receiver, call, policy.ends_by if policy else math.inf)
    except ReceiverTimeout:
        # It may have been in the middle of a query.
        transactions.disconnect()
        raise


def contained(callback: Callable[[], object]) -> Callable[[], object]:
    """The after-commit callback with a time limit, and with its failure logged instead of raised."""
    is_wrapped = isinstance(callback, partial) and callback.func is _call_or_log
    return callback if is_wrapped else partial(_call_or_log, callback)


def _call_or_log(callback: Callable[[], object]) -> None:
    try:
        _call_after_commit(callback, callback)
    except (Exception, SystemExit):
        logger.exception("A receiver's after-commit callback failed.")
