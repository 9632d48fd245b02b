"""Why a report cannot be made."""

from importlib import import_module
from typing import Any

from ..exceptions import missing_extra


class ReportError(Exception):
    """What the report returned cannot be made into its file."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ReportError(missing_extra(extra)) from error
