from __future__ import annotations

from typing import Any

from rest_framework import serializers

from .base import MomentField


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
