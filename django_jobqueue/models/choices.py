from django.db import models
from django.utils.translation import gettext_lazy as _


class Status(models.TextChoices):
    ON_HOLD = "on_hold", _("On Hold")
    READY = "ready", _("Ready")
    IN_PROCESS = "in_process", _("In Process")
    ERROR = "error", _("Error")
    ON_HOLD_INACTIVE = "on_hold_inactive", _("On Hold with Inactivity Timeout")
    FINISHED = "finished", _("Finished")


#: An entry in one of these starts by itself, at its Earliest Start.
WAITING = (Status.READY, Status.ON_HOLD_INACTIVE)
#: A batch's member in one of these has not ended.
UNFINISHED = (Status.IN_PROCESS, Status.READY, Status.ON_HOLD, Status.ON_HOLD_INACTIVE)


class ObjectType(models.TextChoices):
    CODEUNIT = "codeunit", _("Codeunit")
    REPORT = "report", _("Report")
    COMMAND = "command", _("Command")
    TASK = "task", _("Task")


class LogStatus(models.TextChoices):
    IN_PROCESS = "in_process", _("In Process")
    SUCCESS = "success", _("Success")
    ERROR = "error", _("Error")


class Cause(models.TextChoices):
    EXCEPTION = "exception", _("Exception")
    TIMEOUT = "timeout", _("Timeout")
    CRASH = "crash", _("Crash")
    LOST = "lost", _("Lost")
    STOPPED = "stopped", _("Stopped")
    SHUTDOWN = "shutdown", _("Shutdown")
    REFUSED = "refused", _("Refused")


class Trigger(models.TextChoices):
    SCHEDULE = "schedule", _("Schedule")
    RUN_NOW = "run_now", _("Run Now")
    RUN_ONCE = "run_once", _("Run Once (Foreground)")


class Origin(models.TextChoices):
    """Where an entry's present cycle comes from."""

    #: `scheduled_for` is an occurrence of the schedule, and the rules for missed runs apply.
    SCHEDULE = "schedule"
    #: A restart, a wake-up or a requeue. The schedule goes on from `occurrence`.
    EXTRA = "extra"
    RUN_NOW = "run_now"
    RUN_NOW_FROM_HOLD = "run_now_from_hold"


class MissedRuns(models.TextChoices):
    ONCE = "once", _("Run once")
    SKIP = "skip", _("Skip")
    ALL = "all", _("Run each one")


class OnClosedDay(models.TextChoices):
    SKIP = "skip", _("Skip")
    NEXT = "next", _("Next working day")
    PREVIOUS = "previous", _("Previous working day")


class ReportOutputType(models.TextChoices):
    PDF = "pdf", _("PDF")
    XLSX = "xlsx", _("Excel")
    CSV = "csv", _("CSV")
    NONE = "none", _("None (processing only)")


class UniqueUntil(models.TextChoices):
    END = "end", _("It has ended")
    START = "start", _("It starts")


class BatchStatus(models.TextChoices):
    RUNNING = "running", _("Running")
    SUCCEEDED = "succeeded", _("Succeeded")
    FAILED = "failed", _("Failed")
    CANCELLED = "cancelled", _("Cancelled")


class Callback(models.TextChoices):
    ON_COMPLETE = "on_complete"
    ON_SUCCESS = "on_success"
