"""Notifications of failures, recoveries and late runs, and their delivery."""

from .late_runs import alert_late_runs
from .outbox import mail_report
from .reading import mark_read, may_mark, unread_without_owner, visible_to
from .sending import deliver_due

__all__ = [
    "alert_late_runs",
    "deliver_due",
    "mail_report",
    "mark_read",
    "may_mark",
    "unread_without_owner",
    "visible_to",
]
