"""Reading requests and writing responses, whatever the project's DRF defaults are.

Every refusal is JSON: `{"field": ["cause"]}` for bad input, `{"detail": "cause"}` for the rest.
"""

import json
import logging
from typing import IO, Any

from django.conf import settings
from django.core import exceptions as django
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import Http404
from django.http.multipartparser import MultiPartParserError
from django.utils.translation import gettext as _
from rest_framework import exceptions, negotiation, parsers, renderers, serializers, status
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from .. import limits
from ..exceptions import EditConflict, InvalidTransition, missing_extra

logger = logging.getLogger("django_jobqueue")


_STATUSES = (
    (EditConflict, status.HTTP_412_PRECONDITION_FAILED),
    (InvalidTransition, status.HTTP_409_CONFLICT),
    (django.PermissionDenied, status.HTTP_403_FORBIDDEN),
    (Http404, status.HTTP_404_NOT_FOUND),
    (django.RequestDataTooBig, status.HTTP_413_REQUEST_ENTITY_TOO_LARGE),
    (django.TooManyFieldsSent, status.HTTP_400_BAD_REQUEST),
    (django.TooManyFilesSent, status.HTTP_400_BAD_REQUEST),
    (MultiPartParserError, status.HTTP_400_BAD_REQUEST),
)
#: Room for the largest parameters, with every character escaped.
_LARGEST_BODY = 8 * limits.JSON_BYTES
#: Of a body's keys, or a query's parameters. Each costs a search for the name that may have been meant.
MOST_UNKNOWN_NAMES = 100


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


class NotInstalled(exceptions.APIException):
    status_code = status.HTTP_501_NOT_IMPLEMENTED

    def __init__(self, extra: str) -> None:
        super().__init__(missing_extra(extra))


def respond(error: Exception, context: Any) -> Response | None:
    """DRF's own handler would roll back a surrounding transaction, and these views open none."""
    if isinstance(error, exceptions.APIException):
        data: Any = error.detail if isinstance(error.detail, dict) else {"detail": error.detail}
        headers = {
            "WWW-Authenticate": getattr(error, "auth_header", None),
            "Retry-After": getattr(error, "wait", None),
        }
        return Response(data, error.status_code, headers={k: str(v) for k, v in headers.items() if v})
    if isinstance(error, django.ValidationError):
        by_field = error.message_dict if hasattr(error, "error_dict") else {"__all__": error.messages}
        data = {"non_field_errors" if name == "__all__" else name: said for name, said in by_field.items()}
        return Response(data, status.HTTP_400_BAD_REQUEST)
    if isinstance(error, InterfaceError | OperationalError):
        logger.error("The REST API cannot use the database.", exc_info=error)
        return Response({"detail": _("The database cannot be used.")}, status.HTTP_503_SERVICE_UNAVAILABLE)
    for kind, code in _STATUSES:
        if isinstance(error, kind):
            return Response({"detail": str(error)}, code)
    return None
