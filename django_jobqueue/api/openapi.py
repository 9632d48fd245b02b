"""The OpenAPI schema. Needs drf-spectacular, so nothing imports this module at start-up."""

from typing import Any

from django.urls import include, path
from drf_spectacular.contrib.django_filters import DjangoFilterExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema as SpectacularSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework import serializers

from ..monitoring.health import THRESHOLDS
from . import filters
from .fields import TimeOfDayField

__all__ = ["AutoSchema", "SpectacularSchema", "document"]

_TEXT: dict[str, Any] = {"type": "string"}
_REFUSAL = {"type": "object", "properties": {"detail": _TEXT}, "required": ["detail"]}
_WITH_BODY = ("create", "partial_update", "preview")


class AutoSchema(SpectacularSchema):
    view: Any

    def get_tags(self) -> list[str]:
        return ["Job Queue"]

    def get_operation_id(self) -> str:
        subject = type(self.view).__name__.removesuffix("Set").removesuffix("View").lower()
        return f"jobqueue_{subject}_{self.view.action}"

    def _is_list_view(self, serializer: Any = None) -> bool:
        return self.view.action in ("list", "events")

    def get_filter_backends(self) -> Any:
        return (
            self.view.filter_backends if self.view.action.endswith("_many") else super().get_filter_backends()
        )

    def get_request_serializer(self) -> Any:
        return self.view.get_serializer_class()() if self.view.action in _WITH_BODY else None

    def map_parsers(self) -> list[str]:
        return ["application/json"]

    def get_override_parameters(self) -> list[Any]:
        action = self.view.action
        subject = type(self.view).__name__
        if action in ("preview", "upcoming_runs"):
            return [OpenApiParameter("count", int), OpenApiParameter("after", OpenApiTypes.DATETIME)]
        if action == "run_once":
            return [OpenApiParameter("wait", bool, default=True)]
        if subject == "BatchViewSet" and action == "cancel":
            return [OpenApiParameter("stop", bool, default=False, description="Also end the runs under way.")]
        if subject == "EntryViewSet" and action in ("partial_update", "destroy"):
            return [
                OpenApiParameter("If-Match", str, OpenApiParameter.HEADER, description="The entry's ETag.")
            ]
        if subject == "HealthView":
            return [OpenApiParameter(name, int, description=text) for name, text in THRESHOLDS.items()]
        if subject == "ObjectViewSet" and action == "retrieve":
            return [
                OpenApiParameter(name, str, OpenApiParameter.PATH) for name in ("object_type", "object_id")
            ]
        return []

    def get_response_serializers(self) -> Any:
        refusals = {403: "Not signed in, or not permitted.", 401: "Not signed in."}
        if "{" in self.path:
            refusals[404] = "Not found."
        if self.method != "GET":
            refusals[409] = "Not possible in the present state."
        if self.view.action in _WITH_BODY:
            refusals |= {413: "The body is too large.", 415: "The body is not JSON."}
        if any(parameter.name == "If-Match" for parameter in self.get_override_parameters()):
            refusals[412] = "Someone else has edited the entry."
        return {
            **self._successes(),
            400: OpenApiResponse(OpenApiTypes.OBJECT, "Invalid input: the causes, by field."),
            **{code: OpenApiResponse(_REFUSAL, text) for code, text in sorted(refusals.items())},
        }

    def _successes(self) -> dict[Any, Any]:
        action = self.view.action
        subject = type(self.view).__name__
        if subject == "MetricsView":
            return {(200, "text/plain"): OpenApiTypes.STR}
        if action == "download":
            return {(200, "*/*"): OpenApiTypes.BINARY}
        if action == "destroy":
            return {204: None}
        serializer = self.view.response_serializers.get(action) or self.view.get_serializer_class()
        codes = (
            (200, 503) if subject == "HealthView" else {"create": (201,), "run_once": (200, 202)}.get(action)
        )
        return dict.fromkeys(codes or (200,), serializer)

    def _map_serializer_field(self, field: Any, direction: Any, bypass_extensions: bool = False) -> Any:
        schema = super()._map_serializer_field(field, direction, bypass_extensions)  # type: ignore[no-untyped-call]
        if isinstance(field, TimeOfDayField):
            # OpenAPI's format has an offset, which the entry's time zone stands for.
            schema.pop("format")
        if not isinstance(field, serializers.ChoiceField):
            return schema
        # Named here: several enums called `status` would otherwise need a setting in every project.
        subject = "Run" if "success" in field.choices else "Batch" if "succeeded" in field.choices else ""
        name = str(field.field_name).title().replace("_", "")
        name = f"JobQueue{subject}{name}" if name == "Status" else f"JobQueue{name}"
        values = {
            "type": "string",
            "enum": [*field.choices, ""] if field.field_name == "cause" else [*field.choices],
        }
        if field.allow_null and field.field_name == "batch_callback":
            return {"type": "string", "enum": [*field.choices, None], "nullable": True, "readOnly": True}
        component = ResolvedComponent(name, ResolvedComponent.SCHEMA, values, object=name)  # type: ignore[no-untyped-call]
        self.registry.register_on_missing(component)
        return {"allOf": [component.ref], **{key: schema[key] for key in ("readOnly",) if key in schema}}


class _Filters(DjangoFilterExtension):  # type: ignore[no-untyped-call]
    target_class = "django_jobqueue.api.filters.FilterBackend"
    priority = 1

    def resolve_filter_field(
        self, auto_schema: Any, model: Any, filterset_class: Any, field_name: str, filter_field: Any
    ) -> Any:
        if isinstance(filter_field, filters.YesNo):
            return [{"name": field_name, "in": "query", "schema": {"type": "boolean"}}]
        if isinstance(filter_field, filters.Search):
            return [{"name": field_name, "in": "query", "schema": _TEXT, "description": filter_field.help}]
        return super().resolve_filter_field(auto_schema, model, filterset_class, field_name, filter_field)  # type: ignore[no-untyped-call]


class _Generator(SchemaGenerator):
    """Works whatever the project's `DEFAULT_SCHEMA_CLASS` is."""

    def create_view(self, callback: Any, method: str, request: Any = None) -> Any:
        view = super().create_view(callback, method, request)  # type: ignore[no-untyped-call]
        view.schema = AutoSchema()
        return view


def document(urlpatterns: list[Any], prefix: str = "/") -> dict[str, Any]:
    """The schema of this API alone, as included under the prefix."""
    patterns = [path(prefix.lstrip("/"), include(urlpatterns))]
    schema: dict[str, Any] = _Generator(patterns=patterns).get_schema(public=True)  # type: ignore[no-untyped-call]
    return {**schema, "info": {"title": "Job Queue", "version": "1"}}
