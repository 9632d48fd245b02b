"""What every endpoint shares. Only authentication and throttling come from the project's DRF settings."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connections, transaction
from django.db.models import Model
from django.urls import reverse
from django.utils.cache import patch_cache_control
from django.utils.translation import gettext as _
from rest_framework import exceptions, parsers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.schemas.inspectors import DefaultSchema

from .. import limits
from ..lifecycle import permissions
from . import formats
from .filters import FilterBackend
from .paging import KeysetPagination


class _Schema(DefaultSchema):
    """Ours in a project whose schema drf-spectacular makes, which is imported only then."""

    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self
        chosen = getattr(settings, "REST_FRAMEWORK", {}).get("DEFAULT_SCHEMA_CLASS")
        if chosen and instance not in self.instance_schemas and find_spec("drf_spectacular"):
            from .openapi import AutoSchema, SpectacularSchema

            if isinstance(super().__get__(instance, owner), SpectacularSchema):
                instance.schema = AutoSchema()
        return super().__get__(instance, owner)


class Endpoint(viewsets.GenericViewSet[Any]):
    renderer_classes = (formats.JSONRenderer,)
    parser_classes = (formats.JSONParser, parsers.FormParser, parsers.MultiPartParser)
    content_negotiation_class = formats.AlwaysJSON
    pagination_class: Any = KeysetPagination
    filter_backends: Any = (FilterBackend,)
    filterset_class: Any = None
    permission_classes = ()
    versioning_class = None
    schema = _Schema()
    lookup_value_converter = "str"

    #: For the schema: the actions that answer with another serializer than they read with.
    response_serializers: Mapping[str, type[object]] = {}
    #: The permission that reading needs; `None` where each user has rows of their own.
    view_permission: str | None
    #: The permission of each action that is more than reading.
    action_permissions: Mapping[str, str] = {}

    @classmethod
    def as_view(cls, actions: Any = None, **options: Any) -> Any:
        """Writes open their own transaction. On SQLite, one around a GET or a Stop would wait for a job."""
        view = super().as_view(actions, **options)
        for alias in connections:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def check_permissions(self, request: Request) -> None:
        if not (request.user and request.user.is_authenticated and request.user.is_active):
            self.permission_denied(request)
        needed = self.action_permissions.get(self.action)
        if not (self.has(needed) if needed else self.may_read()):
            values = {"user": request.user, "permission": needed or self.view_permission}
            raise exceptions.PermissionDenied(_("%(user)s lacks the permission %(permission)s.") % values)

    def has(self, permission: str) -> bool:
        return permissions.has(self.request.user, permission)

    def may_read(self) -> bool:
        return self.view_permission is None or self.has(self.view_permission)

    def get_object(self) -> Any:
        key = self.kwargs[self.lookup_field]
        rows = self.get_queryset()
        try:
            found = rows.filter(pk=key).first() if limits.is_storable(key) else None
        except (ValueError, ValidationError):
            found = None
        if found is None:
            values = {"what": rows.model._meta.verbose_name, "key": key}
            raise exceptions.NotFound(_("%(what)s “%(key)s” does not exist.") % values)
        return found

    def valid_input(self, row: Model | None = None) -> dict[str, Any]:
        """For a new row, or as a partial change of the given one."""
        serializer = self.get_serializer(row, data=self.request.data, partial=row is not None)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def url_of(self, name: str, **arguments: Any) -> str:
        """Under whichever namespace and prefix the project has included the API."""
        match: Any = self.request.resolver_match
        prefix = {name: value for name, value in match.kwargs.items() if name != self.lookup_field}
        path = reverse(f"{match.namespace}:{name}", kwargs=prefix | arguments)
        return self.request.build_absolute_uri(path)

    def options(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        return Response(status=status.HTTP_204_NO_CONTENT)

    def get_exception_handler(self) -> Any:
        return formats.respond

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        # A site-wide cache must not answer with an old status, or with another user's rows.
        patch_cache_control(response, private=True, no_store=True)
        return super().finalize_response(request, response, *args, **kwargs)
