"""Who hears of failures, recoveries and late runs."""

from .inbox import visible_to


def deliver_due() -> None:
    """Not built yet."""


def alert_late_runs() -> None:
    """Not built yet."""


def mail_report(entry: object, report: object) -> None:
    """Not built yet."""


__all__ = ["alert_late_runs", "deliver_due", "mail_report", "visible_to"]
