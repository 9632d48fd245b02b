"""Where report files lie: never in a place that the project serves."""

from __future__ import annotations

from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.files import File
from django.core.files.storage import FileSystemStorage, InMemoryStorage, Storage, storages
from django.utils.deconstruct import deconstructible
from django.utils.translation import gettext as _


def private_storage() -> Storage:
    """The `jobqueue` storage or, without one, a directory beside the default storage's."""
    if "jobqueue" in settings.STORAGES:
        return _unless_served(storages["jobqueue"])
    default = storages["default"]
    if isinstance(default, InMemoryStorage):
        return default
    if not isinstance(default, FileSystemStorage):
        raise ImproperlyConfigured(
            _("The default storage may be public. Name a private one for reports in STORAGES['jobqueue'].")
        )
    if default.base_location:
        media = Path(default.location)
        location = media.with_name(f"{media.name}-jobqueue")
    else:
        location = Path(getattr(settings, "BASE_DIR", ".")) / "jobqueue-reports"
    return _unless_served(FileSystemStorage(location))


def _unless_served(storage: Storage) -> Storage:
    if isinstance(storage, FileSystemStorage):
        for name in ("MEDIA_ROOT", "STATIC_ROOT"):
            served = getattr(settings, name)
            if served and Path(storage.location).resolve().is_relative_to(Path(served).resolve()):
                message = _(
                    "Reports would lie inside %s, where anyone could fetch them. "
                    "Give STORAGES['jobqueue'] a location outside it."
                )
                raise ImproperlyConfigured(message % name)
    return storage


@deconstructible
class ReportStorage(Storage):
    """Follows the settings of the moment, and gives no file a URL."""

    def open(self, name: str, mode: str = "rb") -> File[Any]:
        return private_storage().open(name, mode)

    def save(self, name: str | None, content: IO[Any], max_length: int | None = None) -> str:
        return private_storage().save(name, content, max_length)

    def delete(self, name: str) -> None:
        private_storage().delete(name)

    def exists(self, name: str) -> bool:
        return private_storage().exists(name)

    def size(self, name: str) -> int:
        return private_storage().size(name)

    def path(self, name: str) -> str:
        return private_storage().path(name)

    def url(self, name: str | None) -> str:
        raise ValueError("A report has no public URL. It is downloaded through the admin or the API.")
