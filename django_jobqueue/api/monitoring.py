"""Health and metrics."""

from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.http import HttpResponse
from django.utils.crypto import constant_time_compare
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from ..conf import setting
from ..lifecycle import permissions
from ..monitoring import health
from . import formats
from .endpoint import Endpoint
from .fields import MomentField
from .formats import NotInstalled


class JobQueueFindingSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()


class JobQueueDispatcherSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(source="__str__")
    workers = serializers.IntegerField()
    started_at = MomentField()
    silent_seconds = serializers.FloatField()


class JobQueueOverdueSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    description = serializers.CharField(allow_blank=True)
    due_at = MomentField()
    seconds = serializers.FloatField()


class JobQueueHealthSerializer(serializers.Serializer[Any]):
    status = serializers.CharField(help_text="ok, warning or unhealthy.")
    healthy = serializers.BooleanField()
    problems = JobQueueFindingSerializer(many=True)
    warnings = JobQueueFindingSerializer(many=True)
    paused = serializers.BooleanField()
    dispatchers = JobQueueDispatcherSerializer(many=True)
    dead_dispatchers = JobQueueDispatcherSerializer(many=True)
    oldest_overdue = JobQueueOverdueSerializer(allow_null=True)
    failed_for_good = serializers.IntegerField()
    undelivered_notifications = serializers.IntegerField()
    owner_gone = serializers.IntegerField()


class _Monitor(Endpoint):
    """Opened by `MONITOR_TOKEN` as well as by the view permission."""

    view_permission = permissions.VIEW
    pagination_class = None
    filter_backends = ()

    def _has_token(self) -> bool:
        scheme, _, token = self.request.headers.get("Authorization", "").partition(" ")
        wanted = setting("MONITOR_TOKEN")
        return bool(wanted) and scheme.lower() == "bearer" and constant_time_compare(token.strip(), wanted)

    def perform_authentication(self, request: Request) -> None:
        if self._has_token():
            # The project's own bearer authentication would reject the token.
            request.user = AnonymousUser()
            request.auth = None
        else:
            super().perform_authentication(request)

    def check_permissions(self, request: Request) -> None:
        if not self._has_token():
            super().check_permissions(request)

    def check_throttles(self, request: Request) -> None:
        if not self._has_token():
            super().check_throttles(request)


class HealthView(_Monitor):
    """How the queue is doing. 503 when it is unhealthy."""

    serializer_class = JobQueueHealthSerializer

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        count = serializers.IntegerField(min_value=0)
        given = {name: formats.parameter(request, name, count, None) for name in health.THRESHOLDS}
        report = health.check(health.Thresholds.given(given))
        code = status.HTTP_200_OK if report.healthy else status.HTTP_503_SERVICE_UNAVAILABLE
        return Response(self.get_serializer(report).data, code)


class MetricsView(_Monitor):
    """Gauges in Prometheus's text format."""

    def retrieve(self, request: Request, **kwargs: Any) -> HttpResponse:
        try:
            from ..monitoring import metrics
        except ImportError:
            raise NotInstalled("metrics") from None
        return HttpResponse(metrics.as_text(), content_type=metrics.CONTENT_TYPE)
