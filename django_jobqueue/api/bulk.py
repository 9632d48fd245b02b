"""A request to act on many entries: which ones it means, and its answer."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils.translation import gettext as _
from rest_framework import serializers
from rest_framework.request import Request

from .. import limits
from ..lifecycle.bulk import BulkResult
from ..models import JobQueueEntry
from .filters import AnyOf, EntryFilters, YesNo


class JobQueueBulkResultSerializer(serializers.Serializer[Any]):
    matching = serializers.IntegerField()
    done = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    refused = serializers.DictField(child=serializers.IntegerField(), help_text="Counts by reason.")
    dry_run = serializers.BooleanField()


def result_data(result: BulkResult) -> dict[str, Any]:
    return {"matching": result.matching, **asdict(result), "dry_run": False}


def dry_run_data(matching: int) -> dict[str, Any]:
    return result_data(BulkResult()) | {"matching": matching, "dry_run": True}


class BulkFilters(EntryFilters):
    ordering: Any = None
    all = YesNo(method="_keep_all")
    dry_run = YesNo(method="_keep_all")

    def _keep_all(self, entries: QuerySet[JobQueueEntry], name: str, value: bool) -> QuerySet[JobQueueEntry]:
        return entries


class Selection(NamedTuple):
    entries: QuerySet[JobQueueEntry]
    dry_run: bool
    #: Whether `batch` is the only filter.
    is_whole_batch: bool


def given_values(request: Request) -> Iterator[tuple[str, list[Any]]]:
    """Of the query, then of the body."""
    # Django reads no body that comes without a length.
    is_unread = "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length")
    if is_unread or not isinstance(request.data, Mapping):
        raise ValidationError(_("The body must be a JSON object."))
    for source in (request.query_params, request.data):
        for name, value in source.lists() if isinstance(source, QueryDict) else source.items():
            yield name, value if isinstance(value, list) else [value]


def selection(request: Request) -> Selection:
    """Stricter than a list: a filter that is passed over would widen the action."""
    given = QueryDict(mutable=True)
    for name, values in given_values(request):
        given.setlist(name, _as_texts(name, [*given.getlist(name), *values] if values else []))
    filters = BulkFilters(given, JobQueueEntry.objects.primary())
    if not filters.is_valid():
        raise ValidationError(filters.errors.as_data())
    asked = filters.form.cleaned_data
    names = given.keys() - {"all", "dry_run"}
    if not (asked["all"] or names):
        raise ValidationError(_("Give a filter, or %s for every entry.") % "all=true")
    return Selection(filters.qs, bool(asked["dry_run"]), names == {"batch"})


def _as_texts(name: str, values: list[Any]) -> list[str]:
    known = BulkFilters.base_filters
    if name not in known:
        raise ValidationError({name: _("There is no such filter. There are: %s.") % ", ".join(known)})
    texts = [str(value) for value in values if isinstance(value, str | int)]
    is_usable = len(texts) == len(values) and all(text.strip() and limits.is_storable(text) for text in texts)
    if not (texts and is_usable) or (len(texts) > 1 and not isinstance(known[name], AnyOf)):
        raise ValidationError({name: _("Give one value that is not empty.")})
    return texts
