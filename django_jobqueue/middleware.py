"""On SQLite, answers a request that waits for a job's transaction at once, and says what it waits for."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase

from .db import transactions
from .monitoring import write_lock
from .monitoring.locked_page import locked_response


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
