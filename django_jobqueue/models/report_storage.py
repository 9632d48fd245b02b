"""Where report files lie: never in a place that the project serves."""

from __future__ import annotations

from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage, storages
from django.utils.deconstruct import deconstructible
from django.utils.translation import gettext as _


def private_storage() -> Storage:
    """The `jobqueue` storage, or else the default one; for the file system, a directory beside it."""
    if "jobqueue" in settings.STORAGES:
        return _unless_served(storages["jobqueue"])
    default = storages["default"]
    if isinstance(default, FileSystemStorage):
        return _unless_served(_beside(default))
    if _is_public_bucket(default):
        raise ImproperlyConfigured(
            _("The default storage may be public. Name a private one for reports in STORAGES['jobqueue'].")
        )
    return default


def _beside(default: FileSystemStorage) -> FileSystemStorage:
    if default.base_location:
        root = _root_around(default, "MEDIA_ROOT") or Path(default.location)
        location = root.with_name(f"{root.name}-jobqueue")
    else:
        location = Path(getattr(settings, "BASE_DIR", ".")) / "jobqueue-reports"
    return FileSystemStorage(
        location,
        file_permissions_mode=default.file_permissions_mode,
        directory_permissions_mode=default.directory_permissions_mode,
    )


def _is_public_bucket(storage: Storage) -> bool:
    """By the options of django-storages. A bucket's own policy cannot be seen from here."""
    acl = getattr(storage, "object_parameters", {}).get("ACL") or getattr(storage, "default_acl", None)
    has_open_cdn = getattr(storage, "custom_domain", None) and not getattr(storage, "cloudfront_signer", True)
    # S3 and Google sign their URLs unless told not to; Azure only if told when they expire.
    signs_urls = getattr(storage, "querystring_auth", True) and getattr(storage, "expiration_secs", True)
    return bool(str(acl).startswith("public") or has_open_cdn or not signs_urls)


def _root_around(storage: FileSystemStorage, name: str) -> Path | None:
    root = getattr(settings, name)
    if root and Path(storage.location).resolve().is_relative_to(Path(root).resolve()):
        return Path(root).absolute()
    return None


def _unless_served(storage: Storage) -> Storage:
    if isinstance(storage, FileSystemStorage):
        for name in ("MEDIA_ROOT", "STATIC_ROOT"):
            if _root_around(storage, name):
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
