"""On SQLite, answers a request that waits for a job's transaction at once, and says what it waits for."""

from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _

from . import formatting
from .db import run_notes, transactions
from .lifecycle import permissions
from .models import JobQueueLogEntry
from .monitoring import write_lock

_VIEW_LOG = "django_jobqueue.view_jobqueuelogentry"


class WriteLockMiddleware:
    """For the project's own views and the login; the console needs none. Put it last in `MIDDLEWARE`."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with write_lock.giving_up_soon():
            return self.get_response(request)

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, write_lock.Locked):
            return locked_response(request, exception)
        return locked_response(request, write_lock.Locked()) if transactions.is_busy(exception) else None


def locked_response(request: HttpRequest, locked: write_lock.Locked) -> HttpResponse:
    """Without suspects nothing is read from the database, which may not even allow that."""
    user = getattr(request, "user", None) if locked.suspects else None
    sees_log = permissions.has(user, _VIEW_LOG)
    # A job's description may name a customer.
    may_name = sees_log or permissions.has(user, permissions.VIEW) or settings.DEBUG
    runs = [(_described(run, may_name), _url(request, run) if sees_log else "") for run in locked.suspects]
    message = _("Your request could not be completed: SQLite allows one writer, and another one is at work.")
    response: HttpResponse
    if request.accepts("text/html") and request.content_type != "application/json":
        page = render_to_string("django_jobqueue/locked.html", {"message": message, "runs": runs})
        response = HttpResponse(page, status=503)
    else:
        response = JsonResponse({"detail": " ".join([message, *(text for text, _url in runs)])}, status=503)
    response["Retry-After"] = "10"
    return response


def _described(run: JobQueueLogEntry, may_name: bool) -> str:
    values = {"job": run.description, "time": formatting.rough_duration(run.duration)}
    if not may_name:
        return _("A background job has been running for %(time)s.") % values
    if run_notes.stop_requested(run.pk):
        return _("“%(job)s” has been running for %(time)s, and has been told to stop.") % values
    return _("“%(job)s” has been running for %(time)s.") % values


def _url(request: HttpRequest, run: JobQueueLogEntry) -> str:
    site = request.resolver_match.namespace if request.resolver_match else None
    with suppress(NoReverseMatch):
        return reverse("admin:django_jobqueue_jobqueuelogentry_change", args=[run.pk], current_app=site)
    return ""
