"""Who hears of failures, recoveries and late runs."""


def deliver_due() -> None:
    """Not built yet."""


def alert_late_runs() -> None:
    """Not built yet."""
