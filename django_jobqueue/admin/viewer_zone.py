"""The zone in which a page shows and reads times."""

from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

from ..scheduling.zones import find_zone

#: live.js puts the browser's zone here.
COOKIE = "jobqueue_zone"
#: A form names the zone that it was shown in, which may no longer be the viewer's.
FORM_FIELD = "_zone"


def of(request: HttpRequest) -> ZoneInfo | None:
    """`None` keeps the active zone. One that the project activated for this user beats the browser's."""
    if not settings.USE_TZ:
        return None
    name = request.POST.get(FORM_FIELD, "")
    if not name and timezone.get_current_timezone_name() == timezone.get_default_timezone_name():
        name = unquote(request.COOKIES.get(COOKIE, ""))
    return find_zone(name[:64]) if name and name != timezone.get_current_timezone_name() else None
