"""Who is told. An Apprise URL holds secrets, so rows name it by a label and a keyed digest."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac

from ..conf import setting
from ..lifecycle import permissions
from ..models import JobQueueBatch, JobQueueEntry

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


def owner(of: JobQueueEntry | JobQueueBatch) -> list[Recipient]:
    user = permissions.fresh_user(of.user_id)
    if user is None:
        return []
    address = str(getattr(user, user.get_email_field_name(), None) or "").strip()
    reachable = user.is_active and 0 < len(address) <= 320
    return [email(address, user.pk) if reachable else Recipient(user_id=user.pk)]


def of_alert(entry: JobQueueEntry | None) -> list[Recipient]:
    """The owner first, then the route of the entry's category."""
    if entry is None:
        return of_routes([None])
    return _each_once([*owner(entry), *of_routes([entry.category_id])])


def of_batch_alert(batch: JobQueueBatch, failed: JobQueueEntry) -> list[Recipient]:
    return _each_once([*owner(batch), *of_routes([failed.category_id])])


def routed_categories() -> list[str]:
    return list(setting("ALERT_ROUTES"))


def of_routes(categories: Iterable[str | None]) -> list[Recipient]:
    """A category without a route has `ALERT_EMAILS` and `ALERT_URLS`."""
    found: list[Recipient] = []
    for category in categories:
        emails, urls = _route(category)
        found += [*map(email, emails), *urls]
    return _each_once(found)


def _each_once(recipients: Iterable[Recipient]) -> list[Recipient]:
    found: dict[str, Recipient] = {}
    for recipient in recipients:
        found.setdefault(recipient.destination, recipient)
    return list(found.values())


def is_replaced_url(destination: str) -> bool:
    return destination.startswith(URL) and all(each.destination != destination for each in _all_urls())


def url_of(destination: str, label: str) -> str | None:
    """After a new token or `SECRET_KEY` the digest fits no URL, and the label decides. It names the route."""
    urls = _all_urls()
    by_digest = (url for recipient, url in urls.items() if recipient.destination == destination)
    by_label = (url for recipient, url in urls.items() if recipient.label == label)
    return next(by_digest, None) or next(by_label, None)


def _all_urls() -> dict[Recipient, str]:
    return {to: url for category in (None, *routed_categories()) for to, url in _route(category)[1].items()}


def _route(category: str | None) -> tuple[Sequence[str], dict[Recipient, str]]:
    route = setting("ALERT_ROUTES").get(category)
    if route is None:
        return setting("ALERT_EMAILS"), _labelled(setting("ALERT_URLS"), "")
    return route.get("emails", ()), _labelled(route.get("urls", ()), f" ({category})")


def _labelled(urls: Iterable[str], suffix: str) -> dict[Recipient, str]:
    found = {}
    seen: Counter[str] = Counter()
    for url in dict.fromkeys(urls):
        match = re.match(r"\s*([A-Za-z0-9+.-]{1,30})://", url)
        scheme = match[1].lower() if match else "url"
        seen[scheme] += 1
        digest = salted_hmac(_SALT, url, algorithm="sha256").hexdigest()[:32]
        found[Recipient(f"{scheme}:// #{seen[scheme]}{suffix}", URL + digest)] = url
    return found
