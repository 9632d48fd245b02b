"""Categories and calendars."""

from __future__ import annotations

from typing import Any

from django.utils.translation import gettext as _
from rest_framework import serializers

from ...models import JobQueueCalendar, JobQueueCategory
from .base import ModelSerializer


class _CodedSerializer(ModelSerializer):
    def validate_code(self, code: str) -> str:
        if self.instance is not None and code != self.instance.pk:
            raise serializers.ValidationError(_("A code cannot be changed."))
        return code


class JobQueueCategorySerializer(_CodedSerializer):
    class Meta:
        model = JobQueueCategory
        fields = ("code", "description", "max_concurrency", "on_hold", "keep_days")


class JobQueueCalendarSerializer(_CodedSerializer):
    weekend_days = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=7),
        required=False,
        help_text="Monday is 1, Sunday is 7.",
    )
    closed_days: Any = serializers.ListField(
        child=serializers.DateField(format="iso-8601", input_formats=["iso-8601"]), required=False
    )

    class Meta:
        model = JobQueueCalendar
        fields = ("code", "description", "country", "region", "weekend_days", "closed_days")
