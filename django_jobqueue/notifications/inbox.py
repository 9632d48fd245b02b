from typing import Any

from django.db.models import QuerySet

from .. import db
from ..models import JobQueueNotification

VIEW_ALL = "django_jobqueue.view_jobqueuenotification"


def visible_to(user: Any) -> QuerySet[JobQueueNotification]:
    """The user's own notifications; with the view permission, everyone's. The newest first."""
    rows = db.rows(JobQueueNotification).order_by("-pk")
    if user is None or not user.is_active:
        return rows.none()
    return rows if hasattr(user, "has_perm") and user.has_perm(VIEW_ALL) else rows.filter(user=user.pk)
