from .batch import JobQueueBatch
from .calendar import JobQueueCalendar
from .category import JobQueueCategory
from .checkpoint import JobQueueCheckpoint as JobQueueCheckpoint
from .choices import Cause, LogStatus, ObjectType, Status, Trigger
from .entry import JobQueueEntry
from .event import JobQueueEvent
from .last_starts import JobQueueRate as JobQueueRate
from .last_starts import JobQueueTurn as JobQueueTurn
from .log_entry import JobQueueLogEntry
from .notification import JobQueueNotification
from .queue_state import JobQueueState
from .report import JobQueueReport
from .runner import JobQueueRunner

__all__ = [
    "Cause",
    "JobQueueBatch",
    "JobQueueCalendar",
    "JobQueueCategory",
    "JobQueueEntry",
    "JobQueueEvent",
    "JobQueueLogEntry",
    "JobQueueNotification",
    "JobQueueReport",
    "JobQueueRunner",
    "JobQueueState",
    "LogStatus",
    "ObjectType",
    "Status",
    "Trigger",
]
