"""Reads and writes of one transaction that wait, so that they reach the server together.

A round trip costs far more than the work in it. So code states what it will read and what it has changed,
and the pipeline is sent only when a row is needed, when any other query is about to run, or at its end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DatabaseError
from django.db.models import Model

from .base import Backend, Rows, Statement, Then, Values, Writes

_CURRENT = "_jobqueue_pipeline"


class Select:
    """A query in a pipeline. It sees all the pipeline's writes from before its rows were first asked for."""

    def __init__(self, pipeline: Pipeline, statement: Statement) -> None:
        self.statement = statement
        self.answer: Rows | Exception | None = None
        self._pipeline = pipeline

    @property
    def rows(self) -> Rows:
        """Raises what the driver raised for a value that it cannot read."""
        if self.answer is None:
            self._pipeline.send()
        if isinstance(self.answer, Exception):
            raise self.answer
        assert self.answer is not None
        return self.answer


class Pipeline:
    def __init__(self, backend: Backend, *, idle_limit: int | None = None) -> None:
        """With `idle_limit`, in seconds, the transaction is the queue's own, and has had no statement yet."""
        self.backend = backend
        #: Whether a query from outside the pipeline, such as a receiver's, has run since it began.
        self.was_interrupted = False
        self._sender = backend.sender(idle_limit)
        self._depth = len(backend.connection.atomic_blocks)
        self._outer_wrappers = list(backend.connection.execute_wrappers)
        self._writes = Writes({}, {})
        self._selects: list[Select] = []
        #: It dooms the transaction, although a receiver's query may have set it off.
        self.failure: Exception | None = None
        #: Whether an entry is written before its receivers are called. If not, a failure may be either's.
        self.is_eager = True

    def select(self, sql: str, parameters: Sequence[object], *, pinned: bool = False) -> Select:
        """`pinned` is for a statement that needs what `Backend.fetch` does for its plan."""
        self._selects.append(Select(self, Statement(sql, parameters, pinned)))
        return self._selects[-1]

    def fetch(self, sql: str, parameters: Sequence[object]) -> Rows:
        """A pinned `select` whose rows are needed at once."""
        return self.select(sql, parameters, pinned=True).rows

    def update(self, model: type[Model], key: object, changes: Values) -> None:
        """Of a row that the transaction has locked."""
        self._writes.updates.setdefault(model, {}).setdefault(key, {}).update(changes)

    def insert(self, model: type[Model], row: Values) -> None:
        """After the updates, which may free a unique value. A model's rows must have the same columns."""
        self._writes.inserts.setdefault(model, []).append(row)

    def has_unsent_update(self, model: type[Model], key: object) -> bool:
        """If so, no other code has touched the row since."""
        return key in self._writes.updates.get(model, ())

    def send(self, *, then: Then = "") -> None:
        if self.failure:
            raise self.failure
        # Until the answers are in, so that no interruption can lose the writes unnoticed.
        self.failure = DatabaseError("Sending the transaction's writes was interrupted.")
        writes, self._writes = self._writes, Writes({}, {})
        selects, self._selects = self._selects, []
        connection = self.backend.connection
        wrappers = connection.execute_wrappers
        try:
            connection.execute_wrappers = self._outer_wrappers
            answers = self._sender.send(writes, [select.statement for select in selects], then)
        except Exception as error:
            self.failure = error
            raise
        finally:
            connection.execute_wrappers = wrappers
        for select, answer in zip(selects, answers, strict=True):
            select.answer = answer
        self.failure = None

    @contextmanager
    def collecting(self) -> Iterator[Pipeline]:
        connection = self.backend.connection
        outer = vars(connection).get(_CURRENT)
        vars(connection)[_CURRENT] = self
        # In front, so that a receiver's savepoint comes after the writes.
        connection.execute_wrappers.insert(0, self._before_query)
        try:
            yield self
            self.send(then="commit")
        finally:
            connection.execute_wrappers.remove(self._before_query)
            vars(connection)[_CURRENT] = outer

    def _before_query(self, execute: Callable[..., Any], *arguments: object) -> Any:
        self.was_interrupted = True
        self.send(then="query")
        return execute(*arguments)


def current(backend: Backend) -> Pipeline | None:
    """None inside a later `atomic` block, whose writes must not be sent after it has been rolled back."""
    pipeline: Pipeline | None = vars(backend.connection).get(_CURRENT)
    return pipeline if pipeline and pipeline._depth == len(backend.connection.atomic_blocks) else None


@contextmanager
def joined(backend: Backend) -> Iterator[Pipeline]:
    """The present pipeline, or one in the caller's transaction that is sent at the end of the block."""
    if pipeline := current(backend):
        yield pipeline
    else:
        with Pipeline(backend).collecting() as pipeline:
            yield pipeline


def update(backend: Backend, model: type[Model], key: object, changes: Values) -> None:
    """At once, unless the present pipeline lets writes wait."""
    pipeline = current(backend) or Pipeline(backend)
    pipeline.update(model, key, changes)
    if pipeline.is_eager:
        pipeline.send()
