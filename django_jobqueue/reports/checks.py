"""A storage that cannot take reports is named at start-up, and not by the first report at night."""

import os
from pathlib import Path
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.files.storage import FileSystemStorage

from .. import registry
from ..models.report_storage import private_storage


@checks.register("django_jobqueue")
def check_report_storage(**kwargs: Any) -> list[checks.CheckMessage]:
    # Only a warning: the process that checks need not be one that stores reports.
    has_reports = any(obj.type == "report" for obj in registry.all_objects())
    problem = _problem() if has_reports else ""
    return [checks.Warning(problem, id="django_jobqueue.W020")] if problem else []


def _problem() -> str:
    try:
        storage = private_storage()
    except ImproperlyConfigured as error:
        return str(error)
    if isinstance(storage, FileSystemStorage):
        location = Path(storage.location)
        nearest = next(path for path in (location, *location.parents) if os.access(path, os.F_OK))
        if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
            return f"Reports cannot be written to {location}. Name another place in STORAGES['jobqueue']."
    return ""
