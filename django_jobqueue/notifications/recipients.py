"""Who is told. An Apprise URL holds secrets, so rows name it by a label and a keyed digest."""

import re
from collections import Counter
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from .. import db
from ..conf import Actor, setting
from ..lifecycle import permissions
from ..models import JobQueueEntry, JobQueueNotification

EMAIL = "email:"
URL = "url:"
#: Part of the digests that stored notifications hold, so it must never change.
_SALT = "django_jobqueue.notifications.recipients"


class Recipient(NamedTuple):
    """With nothing set, the notification only appears in the admin."""

    label: str = ""
    destination: str = ""
    user_id: Any = None


def email(address: str, user_id: Any = None) -> Recipient:
    return Recipient(address, EMAIL + address.lower(), user_id)


def owner(entry: JobQueueEntry) -> list[Recipient]:
    user = permissions.fresh_user(entry.user_id)
    if user is None:
        return []
    address = str(getattr(user, user.get_email_field_name(), None) or "").strip()
    reachable = user.is_active and 0 < len(address) <= 320
    return [email(address, user.pk) if reachable else Recipient(user_id=user.pk)]


def of_alert(entry: JobQueueEntry | None) -> list[Recipient]:
    """The owner, `ALERT_EMAILS` and `ALERT_URLS`, each once."""
    found: dict[str, Recipient] = {}
    for recipient in (*(owner(entry) if entry else ()), *map(email, setting("ALERT_EMAILS")), *_alert_urls()):
        found.setdefault(recipient.destination, recipient)
    return list(found.values())


def url_of(destination: str, label: str) -> str | None:
    """After a new token or `SECRET_KEY` the digest fits no URL, and the label decides."""
    urls = _alert_urls()
    by_digest = (url for recipient, url in urls.items() if recipient.destination == destination)
    by_label = (url for recipient, url in urls.items() if recipient.label == label)
    return next(by_digest, None) or next(by_label, None)


def _alert_urls() -> dict[Recipient, str]:
    found = {}
    seen: Counter[str] = Counter()
    for url in dict.fromkeys(setting("ALERT_URLS")):
        match = re.match(r"\s*([A-Za-z0-9+.-]{1,30})://", url)
        scheme = match[1].lower() if match else "url"
        seen[scheme] += 1
        digest = salted_hmac(_SALT, url, algorithm="sha256").hexdigest()[:32]
        found[Recipient(f"{scheme}:// #{seen[scheme]}", URL + digest)] = url
    return found


VIEW_ALL = "django_jobqueue.view_jobqueuenotification"


def visible_to(user: Actor) -> QuerySet[JobQueueNotification]:
    """The user's own notifications; with the view permission, everyone's. The newest first."""
    rows = db.rows(JobQueueNotification).order_by("-pk")
    if user is None or not user.is_active:
        return rows.none()
    return rows if permissions.has(user, VIEW_ALL) else rows.filter(user=user.pk)
