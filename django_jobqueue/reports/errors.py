from importlib import import_module
from typing import Any

from django.utils.translation import gettext as _


class ReportError(Exception):
    """What the report returned cannot be made into its file."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = _('This report needs the “%(extra)s” extra: pip install "django-jobqueue[%(extra)s]"')
        raise ReportError(message % {"extra": extra}) from error
