"""Working through many rows, of up to megabytes each, so few at a time that memory stays flat."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

from django.db.models import Expression, QuerySet, TextField
from django.db.models.functions import Cast, Coalesce, Length

from .base import Item, Row

#: What a portion's large columns may add up to. Python and the drivers need several times that.
MOST_BYTES = 2_000_000
_MOST_KEYS = 500


def of_count(items: Iterable[Item], count: int) -> Iterator[list[Item]]:
    """As `itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(items)
    while portion := list(islice(remaining, count)):
        yield portion


def split(items: Iterable[Item], size_of: Callable[[Item], int], most_items: int) -> Iterator[list[Item]]:
    portion: list[Item] = []
    total = 0
    for item in items:
        size = size_of(item)
        if portion and (total + size > MOST_BYTES or len(portion) == most_items):
            yield portion
            portion = []
            total = 0
        portion.append(item)
        total += size
    if portion:
        yield portion


def length_of(*columns: str) -> Expression:
    """Of text or JSON columns together, as the database counts it."""
    lengths: list[Expression] = [Coalesce(Length(Cast(name, TextField())), 0) for name in columns]
    return reduce(add, lengths)


def of_keys(rows: QuerySet[Row], keys: Iterable[Any], size: Expression) -> Iterator[list[Any]]:
    """The keys in their order, without those that `rows` no longer has."""
    for some in of_count(keys, _MOST_KEYS):
        sizes = dict(rows.filter(pk__in=some).order_by().values_list("pk", size))
        yield from split((key for key in some if key in sizes), sizes.__getitem__, _MOST_KEYS)


def of_rows(rows: QuerySet[Row], keys: Iterable[Any], size: Expression) -> Iterator[list[Row]]:
    """`of_keys`, with each portion loaded when its turn comes."""
    for portion in of_keys(rows, keys, size):
        found = {row.pk: row for row in rows.filter(pk__in=portion).order_by()}
        yield [found[key] for key in portion if key in found]
