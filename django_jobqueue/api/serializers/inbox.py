"""Notifications and reports."""

from __future__ import annotations

from rest_framework import serializers

from ...models import JobQueueNotification, JobQueueReport
from .base import ModelSerializer, user_field


class JobQueueNotificationSerializer(ModelSerializer):
    entry = serializers.UUIDField(source="entry_id", read_only=True, allow_null=True)
    log_entry = serializers.IntegerField(source="log_entry_id", read_only=True, allow_null=True)
    user = user_field(read_only=True)

    class Meta:
        model = JobQueueNotification
        read_only_fields = (
            *("id", "kind", "recipient", "subject", "body", "created_at", "read_at"),
            *("deliver_at", "delivered_at", "delivery_attempts", "delivery_error"),
        )
        fields = (*read_only_fields, "entry", "log_entry", "user")


class JobQueueReportSerializer(ModelSerializer):
    log_entry = serializers.IntegerField(source="log_entry_id", read_only=True, allow_null=True)
    user = user_field(read_only=True)
    download = serializers.SerializerMethodField()

    class Meta:
        model = JobQueueReport
        read_only_fields = ("id", "description", "file_name", "content_type", "size", "created_at", "read_at")
        fields = (*read_only_fields, "log_entry", "user", "download")

    def get_download(self, report: JobQueueReport) -> str:
        return str(self.context["view"].url_of("report-download", pk=report.pk))
