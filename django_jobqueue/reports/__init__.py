"""Turning what a report returns into a file in the Report Inbox."""

from typing import Any

from ..job import Job


def produce(job: Job, returned: Any) -> Any:
    raise NotImplementedError("Reports are not built yet.")
