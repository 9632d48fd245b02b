"""Turning what a report returns into a file in the Report Inbox."""

from .inbox import download_response, readable_by
from .production import produce
from .tables import Table

__all__ = ["Table", "download_response", "produce", "readable_by"]
