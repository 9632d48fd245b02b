"""What entries may run, with the fields of each request page."""

import inspect
from typing import Any

from django import forms
from django.forms.utils import pretty_name
from django.utils.choices import flatten_choices
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from .. import limits, registry
from ..arguments import inputs
from ..arguments.signature import arguments_of
from ..lifecycle import permissions, request_page
from ..models import ObjectType
from ..registry import RegisteredObject
from .endpoint import Endpoint


def _plain(value: Any) -> Any:
    stored = request_page.as_stored(value)
    return str(value) if limits.json_problem(stored) else stored


def _describe(form: forms.BaseForm, name: str, field: Any) -> dict[str, Any]:
    # The rows behind a model choice may be many, and are not the queue's to show.
    model = getattr(getattr(field, "queryset", None), "model", None)
    listed = isinstance(field, forms.ChoiceField) and model is None
    choices: Any = flatten_choices(field.choices) if listed else ()
    initial = form.get_initial_for_field(field, name)
    if not isinstance(form, inputs.DescribingForm):
        initial = field.prepare_value(initial)
    return {
        "name": name,
        "label": field.label or pretty_name(name),
        "type": type(field).__name__,
        "required": field.required,
        "help_text": field.help_text,
        "initial": _plain(initial),
        "choices": [{"value": _plain(value), "label": label} for value, label in choices] if listed else None,
        "model": model._meta.label_lower if model else None,
    }


class JobQueueChoiceSerializer(serializers.Serializer[Any]):
    value = serializers.JSONField(allow_null=True)
    label = serializers.CharField()  # type: ignore[assignment]


class JobQueueRequestFieldSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    type = serializers.CharField(help_text="The class of the Django form field.")
    required = serializers.BooleanField()  # type: ignore[assignment]
    help_text = serializers.CharField(allow_blank=True)  # type: ignore[assignment]
    initial = serializers.JSONField(allow_null=True)
    choices = JobQueueChoiceSerializer(many=True, allow_null=True)
    model = serializers.CharField(allow_null=True)


class JobQueueObjectSerializer(serializers.Serializer[Any]):
    object_type = serializers.ChoiceField(ObjectType.choices)
    object_id = serializers.CharField()
    object_caption = serializers.CharField()
    documentation = serializers.CharField(allow_blank=True)
    permissions = serializers.ListField(child=serializers.CharField())
    atomic = serializers.BooleanField()
    defaults = serializers.DictField()
    request_page = JobQueueRequestFieldSerializer(many=True, allow_null=True)

    def to_representation(self, obj: RegisteredObject) -> dict[str, Any]:
        form = obj.form(data={}) if obj.form else None
        if obj.signature:
            form = inputs.DescribingForm(arguments_of(obj).by_name)
        return super().to_representation(
            {
                "object_type": obj.type,
                "object_id": obj.id,
                "object_caption": obj.caption,
                "documentation": (inspect.getdoc(obj.function) or "") if obj.function else "",
                "permissions": obj.permissions,
                "atomic": obj.atomic,
                "defaults": {name: _plain(value) for name, value in obj.defaults.items()},
                "request_page": None if form is None else [_describe(form, *f) for f in form.fields.items()],
            }
        )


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
