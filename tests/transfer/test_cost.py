"""An import's work grows with the file, and no faster."""

from uuid import UUID

import pytest
from django.db import connection

from django_jobqueue import transfer
from django_jobqueue.models import JobQueueEntry
from tests.support.capped import capped
from tests.transfer.helpers import load, own, problems


def key(number):
    return str(UUID(int=number + 1))


def chain(length, *steps):
    """Each entry waits for those that are so many steps before it."""
    return own(
        *({"id": key(n), "run_after": [key(n - step) for step in steps if step <= n]} for n in range(length))
    )


def queries_of(content):
    queries = []
    with connection.execute_wrapper(lambda execute, *call: queries.append(1) or execute(*call)):
        assert problems(load(content)) == []
    return len(queries)


def test_a_chain_takes_the_same_few_queries_for_each_entry(db):
    assert queries_of(chain(100, 1)) < 100 * 15
    assert queries_of(chain(100, 1, 2)) < 100 * 15
    assert JobQueueEntry.run_after.through.objects.count() == 99 + 98


def test_the_search_for_circles_follows_the_files_own_changes(db):
    load(chain(6, 1))

    def relink(*links):
        return problems(load(own(*({"id": key(n), "run_after": [*map(key, on)]} for n, on in links))))

    # The first row's search reads the links of 2, which the second row then changes.
    assert relink((4, [3, 1]), (2, []), (0, [3])) == []
    load(chain(6, 1))
    load(own({"id": key(6), "run_after": []}, {"id": key(7), "run_after": [key(6)]}))
    [problem] = relink((4, [3, 0]), (2, [1, 7]), (6, [3]))
    assert problem.startswith("entries[2]") and "circle" in problem


def test_an_unclosed_code_fence_is_refused_at_once():
    def read():
        with pytest.raises(transfer.TransferError):
            load("```" + "\n" * 200_000 + "x")

    capped(read, cpu_seconds=3)
