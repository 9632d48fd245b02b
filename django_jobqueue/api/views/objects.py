from __future__ import annotations

from typing import Any

from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from ... import registry
from ...lifecycle import permissions
from ..serializers.objects import JobQueueObjectSerializer
from .base import Endpoint


class ObjectViewSet(Endpoint):
    """What entries may run, with the fields of each request page. The list is one page."""

    serializer_class = JobQueueObjectSerializer
    filter_backends = ()
    view_permission = permissions.VIEW

    def list(self, request: Request, **kwargs: Any) -> Response:
        objects = sorted(registry.all_objects(), key=lambda obj: (obj.type, obj.id))
        return Response({"results": self.get_serializer(objects, many=True).data, "next": None})

    def retrieve(self, request: Request, object_type: str, object_id: str, **kwargs: Any) -> Response:
        if obj := registry.find(object_type, object_id):
            return Response(self.get_serializer(obj).data)
        raise NotFound(registry.not_registered(object_type, object_id))
