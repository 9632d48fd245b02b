"""The answer to a request that SQLite's write lock keeps out."""

from contextlib import suppress

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from .. import formatting
from ..lifecycle import permissions
from ..models import JobQueueLogEntry
from . import write_lock

_VIEW_LOG = "django_jobqueue.view_jobqueuelogentry"


def locked_response(request: HttpRequest, locked: write_lock.Locked) -> HttpResponse:
    """Without suspects nothing is read from the database, which may not even allow that."""
    user = getattr(request, "user", None) if locked.suspects else None
    sees_log = permissions.has(user, _VIEW_LOG)
    # A job's description may name a customer.
    may_name = sees_log or permissions.has(user, permissions.VIEW) or settings.DEBUG
    runs = [(_described(run, may_name), _url(request, run) if sees_log else "") for run in locked.suspects]
    stops = [_stop_notice(run) for run in locked.stopping] if may_name else []
    if stops:
        message = _("Nothing else could be saved: SQLite allows one writer, and another one is at work.")
    else:
        message = _(
            "Your request could not be completed: SQLite allows one writer, and another one is at work."
        )
    cause = _likely_cause(locked)
    response: HttpResponse
    if request.accepts("text/html") and request.content_type != "application/json":
        context = {"stops": stops, "message": message, "blame": cause, "runs": runs}
        response = HttpResponse(render_to_string("django_jobqueue/locked.html", context), status=503)
    else:
        detail = " ".join([*stops, message, cause, *(text for text, _url in runs)])
        response = JsonResponse({"detail": detail}, status=503)
    response["Retry-After"] = "10"
    return response


def _stop_notice(run: JobQueueLogEntry) -> str:
    text = _("“%s” has been told to stop. Its status will show that once the database is free.")
    return text % run.description


def _likely_cause(locked: write_lock.Locked) -> str:
    count = len(locked.suspects)
    if not count:
        return _("That is usually a job in one long transaction.")
    if locked.is_probable:
        return ngettext("It is probably this job:", "It is probably one of these jobs:", count)
    return ngettext(
        "It may be another program, or this job if it has opened a transaction:",
        "It may be another program, or one of these jobs if it has opened a transaction:",
        count,
    )


def _described(run: JobQueueLogEntry, may_name: bool) -> str:
    values = {"job": run.description, "time": formatting.rough_duration(run.duration)}
    if not may_name:
        return _("A background job has been running for %(time)s.") % values
    return _("“%(job)s” has been running for %(time)s.") % values


def _url(request: HttpRequest, run: JobQueueLogEntry) -> str:
    site = request.resolver_match.namespace if request.resolver_match else None
    with suppress(NoReverseMatch):
        return reverse("admin:django_jobqueue_jobqueuelogentry_change", args=[run.pk], current_app=site)
    return ""
