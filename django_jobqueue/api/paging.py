"""Pages that follow a cursor, so that nothing is counted and the last page costs what the first does."""

from typing import Any

from django.core import signing
from django.db import connections
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _
from rest_framework.exceptions import ValidationError
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from .formats import whole_number

PAGE_SIZE = 100
LARGEST_PAGE = 1000


class KeysetPagination(BasePagination):
    """Unlike DRF's `CursorPagination`, it takes orderings with many ties and with empty values."""

    def paginate_queryset(self, queryset: QuerySet[Any], request: Request, view: Any = None) -> list[Any]:
        size = whole_number(request, "page_size", PAGE_SIZE, least=1, most=LARGEST_PAGE)
        meta = queryset.model._meta
        ordering = [str(term) for term in queryset.query.order_by]
        if ordering[-1].lstrip("-") != meta.pk.name:
            ordering.append(f"-{meta.pk.name}" if ordering[-1].startswith("-") else meta.pk.name)
        fields = [meta.get_field(term.lstrip("-")) for term in ordering]
        salt = f"django_jobqueue {meta.model_name} {ordering}"
        if cursor := request.query_params.get("cursor"):
            try:
                position = signing.Signer(salt=salt).unsign_object(cursor)
            except (signing.BadSignature, ValueError):
                raise ValidationError(
                    {"cursor": [_("This is no cursor of this list. Follow `next`.")]}
                ) from None
            queryset = queryset.filter(_after(queryset, ordering, position))
        rows = list(queryset.order_by(*ordering)[: size + 1])
        self.next = None
        if len(rows) > size:
            last = rows[size - 1]
            position = [None if getattr(last, f.attname) is None else f.value_to_string(last) for f in fields]
            cursor = signing.Signer(salt=salt).sign_object(position)
            self.next = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return rows[:size]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = {"results": schema, "next": {"type": "string", "nullable": True}}
        return {"type": "object", "required": list(properties), "properties": properties}

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        size = {"type": "integer", "minimum": 1, "maximum": LARGEST_PAGE, "default": PAGE_SIZE}
        return [
            {"name": "page_size", "in": "query", "required": False, "schema": size},
            {"name": "cursor", "in": "query", "required": False, "schema": {"type": "string"}},
        ]


def _after(queryset: QuerySet[Any], ordering: list[str], position: list[str | None]) -> Q:
    """The rows behind the position. Empty values stay where the database sorts them, so indexes apply."""
    name = ordering[0].lstrip("-")
    descending = ordering[0].startswith("-")
    field = queryset.model._meta.get_field(name)
    beyond = "lt" if descending else "gt"
    empty = Q((f"{name}__isnull", True))
    empty_last = field.null and connections[queryset.db].features.nulls_order_largest != descending
    if position[0] is None:
        tied = empty & _after(queryset, ordering[1:], position[1:])
        return tied if empty_last else tied | ~empty
    value = field.to_python(position[0])
    later = Q((f"{name}__{beyond}", value))
    if ordering[1:]:
        later = Q((f"{name}__{beyond}e", value)) & (later | _after(queryset, ordering[1:], position[1:]))
    return later | empty if empty_last else later
