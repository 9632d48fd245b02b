"""Reading requests and writing responses, whatever the project's DRF defaults are."""

from __future__ import annotations

import json
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.utils.translation import gettext as _
from rest_framework import negotiation, parsers, renderers, serializers
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.utils.encoders import JSONEncoder

from .. import limits

#: Room for the largest parameters, with every character escaped.
_LARGEST_BODY = 8 * limits.JSON_BYTES


class JSONParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        most = min(settings.DATA_UPLOAD_MAX_MEMORY_SIZE or _LARGEST_BODY, _LARGEST_BODY)
        body = stream.read(most + 1)
        if len(body) > most:
            raise RequestDataTooBig(_("The request body is larger than %d bytes.") % most)
        try:
            return json.loads(body)
        except RecursionError:
            raise ParseError(_("The JSON is nested deeper than %d levels.") % limits.JSON_DEPTH) from None
        except ValueError as error:
            raise ParseError(_("The body is not valid JSON: %s") % error) from None


class JSONRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None
    ) -> bytes:
        if data is None:
            return b""
        # An error may quote a lone surrogate, whose Python escape is also its JSON escape.
        return json.dumps(data, cls=JSONEncoder, ensure_ascii=False).encode(errors="backslashreplace")


class AlwaysJSON(negotiation.DefaultContentNegotiation):
    """A scraper that asks for text, or a browser that asks for a PDF, is still told what is wrong."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


def parameter(request: Request, name: str, field: serializers.Field[Any, Any, Any, Any], default: Any) -> Any:
    if not (text := request.query_params.get(name)):
        return default
    try:
        return field.run_validation(text)
    except serializers.ValidationError as error:
        raise serializers.ValidationError({name: error.detail}) from None


def whole_number(request: Request, name: str, default: int, *, least: int, most: int) -> int:
    return int(parameter(request, name, serializers.IntegerField(min_value=least, max_value=most), default))
