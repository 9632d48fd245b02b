"""Telling a form that was sent twice from a new request, by the events since its page was drawn."""

from django.db.models import Max, QuerySet
from django.http import HttpRequest

from .. import db
from ..models import JobQueueEvent

#: The hidden input that holds `newest_event()`.
SEEN = "_seen"


def newest_event() -> int:
    return db.rows(JobQueueEvent).aggregate(newest=Max("pk"))["newest"] or 0


def done_since_page(request: HttpRequest, action: str) -> QuerySet[JobQueueEvent]:
    """This person's events of that kind that the page could not yet show. Lock the entry before asking."""
    events = db.rows(JobQueueEvent)
    seen = request.POST.get(SEEN, "")
    if not (seen.isdecimal() and len(seen) < 19):
        return events.none()
    return events.filter(pk__gt=int(seen), action=action, user=request.user.pk)
