from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from .. import clock, db
from ..conf import Actor
from .base import QueueModel
from .columns import SparseIndex


class JobQueueEvent(QueueModel):
    """Who edited an entry or acted on it, and what the queue skipped. Runs are log entries."""

    class Action(models.TextChoices):
        CREATE = "create", _("Created")
        EDIT = "edit", _("Edited")
        SET_STATUS_TO_READY = "set_status_to_ready", _("Set Status to Ready")
        SET_ON_HOLD = "set_on_hold", _("Set On Hold")
        RESTART = "restart", _("Restart")
        RUN_ONCE = "run_once", _("Run Once (Foreground)")
        RUN_NOW = "run_now", _("Run Now")
        STOP = "stop", _("Stop")
        CANCEL = "cancel", _("Cancel")
        WAKE = "wake", _("Wake")
        SKIP = "skip", _("Skipped")

    entry = models.ForeignKey(
        "django_jobqueue.JobQueueEntry",
        models.CASCADE,
        verbose_name=_("Job Queue Entry"),
        related_name="events",
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("User ID"),
        null=True,
        blank=True,
        related_name="+",
    )
    user_name = models.CharField(_("User"), max_length=255, blank=True)
    action = models.CharField(_("Action"), max_length=20, choices=Action)
    detail = models.TextField(_("Detail"), blank=True)
    created_at = models.DateTimeField(_("Date/Time"), default=clock.stored_now)

    class Meta:
        verbose_name = _("Job Queue Event")
        verbose_name_plural = _("Job Queue Events")
        ordering = ["id"]
        default_permissions = ()
        indexes = [
            SparseIndex(
                name="jobqueue_event_pruned",
                fields=["action", "created_at"],
                where=models.Q(action__in=["wake", "skip"]),
            )
        ]

    def __str__(self) -> str:
        return self.get_action_display()


def record_event(entry_id: UUID, action: str, actor: Actor = None, detail: str = "") -> None:
    db.rows(JobQueueEvent).create(
        entry_id=entry_id,
        action=action,
        user_id=actor.pk if actor else None,
        user_name=str(actor.get_username())[:255] if actor else "",
        detail=detail,
    )
