"""Moving the set-up in and out, for `jobqueue import` and `export` and the admin."""

from .exporting import CONTENT_TYPES, export
from .reading import read
from .rows import ImportFile, TransferError
from .storing import store

__all__ = ["CONTENT_TYPES", "ImportFile", "TransferError", "export", "read", "store"]
