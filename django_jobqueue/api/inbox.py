"""Notifications and reports."""

from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from django.utils.translation import gettext as _
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from .. import notifications, reports
from ..models import JobQueueNotification, JobQueueReport
from ..reports import inbox
from .endpoint import Endpoint
from .fields import ModelSerializer, MomentField, user_field
from .filters import NotificationFilters, ReportFilters

_DELIVERY = ("deliver_at", "delivered_at", "delivery_attempts", "delivery_error")


class JobQueueNotificationSerializer(ModelSerializer):
    digest_at = MomentField(read_only=True, allow_null=True, help_text="Until when it waits for a digest.")
    entry = serializers.UUIDField(source="entry_id", read_only=True, allow_null=True)
    log_entry = serializers.IntegerField(source="log_entry_id", read_only=True, allow_null=True)
    user = user_field(read_only=True)

    class Meta:
        model = JobQueueNotification
        read_only_fields = ("id", "kind", "recipient", "subject", "body", "created_at", "read_at", *_DELIVERY)
        fields = (*read_only_fields, "digest_at", "entry", "log_entry", "user")


class JobQueueReportMailSerializer(ModelSerializer):
    class Meta:
        model = JobQueueNotification
        fields = read_only_fields = ("recipient", *_DELIVERY)


class JobQueueReportSerializer(ModelSerializer):
    log_entry = serializers.IntegerField(source="log_entry_id", read_only=True, allow_null=True)
    user = user_field(read_only=True)
    download = serializers.SerializerMethodField()
    mails = JobQueueReportMailSerializer(many=True, read_only=True)

    class Meta:
        model = JobQueueReport
        read_only_fields = ("id", "description", "file_name", "content_type", "size", "created_at", "read_at")
        fields = (*read_only_fields, "log_entry", "user", "download", "mails")

    def get_download(self, report: JobQueueReport) -> str:
        return str(self.context["view"].url_of("report-download", pk=report.pk))


class NotificationViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, Endpoint):
    """Your notifications; with the view permission, everyone's."""

    queryset = JobQueueNotification.objects.none()
    serializer_class = JobQueueNotificationSerializer
    filterset_class = NotificationFilters
    view_permission = None

    def get_queryset(self) -> QuerySet[JobQueueNotification]:
        return notifications.visible_to(self.request.user).order_by("-id")

    @action(["post"], detail=True, url_path="mark-read")
    def mark_read(self, request: Request, **kwargs: Any) -> Response:
        """Mark a notification as read: your own, or with the view permission one that has no owner."""
        notification = self.get_object()
        if not notifications.may_mark(request.user, notification):
            raise PermissionDenied(_("Only its recipient can mark a notification as read."))
        notifications.mark_read(request.user, self.get_queryset().filter(pk=notification.pk))
        return Response(self.get_serializer(self.get_object()).data)


class ReportViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, Endpoint):
    """Your Report Inbox; for a superuser, everyone's."""

    queryset = JobQueueReport.objects.none()
    serializer_class = JobQueueReportSerializer
    filterset_class = ReportFilters
    view_permission = None

    def get_queryset(self) -> QuerySet[JobQueueReport]:
        return reports.readable_by(self.request.user).prefetch_related(inbox.mails()).order_by("-id")

    @action(["get"], detail=True)
    def download(self, request: Request, **kwargs: Any) -> FileResponse:
        """The report's file."""
        return reports.download_response(self.get_object(), request.user)
