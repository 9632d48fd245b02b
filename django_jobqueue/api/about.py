"""The API about itself. It tells nothing of the queue, so any signed-in user may read it."""

from importlib.util import find_spec
from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from .endpoint import Endpoint
from .formats import NotInstalled

_LISTS = {
    "entries": "entry-list",
    "batches": "batch-list",
    "categories": "category-list",
    "calendars": "calendar-list",
    "logs": "log-list",
    "objects": "object-list",
    "notifications": "notification-list",
    "reports": "report-list",
    "health": "health",
    "metrics": "metrics",
    "schema": "schema",
}


class RootView(Endpoint):
    view_permission = None
    schema: Any = None

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        return Response({name: self.url_of(route) for name, route in _LISTS.items()})


class SchemaView(Endpoint):
    #: The routes that it describes.
    urlpatterns: list[Any] = []
    view_permission = None
    schema: Any = None

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        if not find_spec("drf_spectacular"):
            raise NotInstalled("openapi")
        from .openapi import document

        return Response(document(self.urlpatterns, prefix=request.path.removesuffix("schema/")))
