"""Every refusal as JSON: `{"field": ["cause"]}` for bad input, `{"detail": "cause"}` for the rest."""

from __future__ import annotations

import logging
from typing import Any

from django.core import exceptions as django
from django.db import InterfaceError, OperationalError
from django.http import Http404
from django.http.multipartparser import MultiPartParserError
from django.utils.translation import gettext as _
from rest_framework import exceptions, status
from rest_framework.response import Response

from ..exceptions import EditConflict, InvalidTransition, missing_extra

logger = logging.getLogger("django_jobqueue")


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
