"""Single query parameters."""

from __future__ import annotations

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request


def parameter(request: Request, name: str, field: serializers.Field[Any, Any, Any, Any], default: Any) -> Any:
    if not (text := request.query_params.get(name)):
        return default
    try:
        return field.run_validation(text)
    except serializers.ValidationError as error:
        raise serializers.ValidationError({name: error.detail}) from None


def whole_number(request: Request, name: str, default: int, *, least: int, most: int) -> int:
    return int(parameter(request, name, serializers.IntegerField(min_value=least, max_value=most), default))
