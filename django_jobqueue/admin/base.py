"""What all of the console's pages share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from django.contrib import admin
from django.contrib.admin import helpers
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Model, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe
from django.views.decorators.http import require_http_methods

from .. import db
from ..monitoring import write_lock
from ..monitoring.locked_page import locked_response
from . import frame
from .fields import keep_browser_from_restoring
from .frame import Frame, admin_url
from .paging import BoundedChangeList, CappedPaginator
from .resubmission import newest_event

View = Callable[..., HttpResponseBase]

READ = ("GET", "HEAD")


class ActionForm(helpers.ActionForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        keep_browser_from_restoring(self)


class ConsoleAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    action_form = ActionForm
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50
    empty_value_display = '<span class="jq-nothing">-</span>'
    #: Whether the list reloads by itself.
    live_list = False
    #: The list's parameters that an index serves. Any other narrows a large table to its newest rows.
    indexed_parameters: tuple[str, ...] | None = None
    #: Replaces the default order then.
    narrowed_ordering: tuple[str, ...] = ()

    class Media:
        css = {"all": ["django_jobqueue/console.css", "django_jobqueue/forms.css"]}
        js = ["django_jobqueue/live.js", "django_jobqueue/forms.js"]

    @property
    def urls(self) -> list[URLPattern]:
        patterns = self.get_urls()
        for pattern in patterns:
            pattern.callback = self._framed(pattern.callback)
        return patterns

    def _framed(self, view: View) -> View:
        @wraps(view)
        def framed(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            zone = frame.viewer_zone(request)
            with timezone.override(zone or timezone.get_current_timezone()):
                try:
                    with write_lock.giving_up_soon():
                        response = view(request, *args, **kwargs)
                except write_lock.Locked as locked:
                    return locked_response(request, locked)
                if isinstance(response, TemplateResponse) and response.context_data is not None:
                    response.context_data["console"] = Frame(self, request)
                    response.context_data["newest_event"] = cache(newest_event)
                    if "X-Jobqueue-Refresh" in request.headers:
                        # A background reload must not use up the messages meant for the next page.
                        response.context_data["messages"] = ()
                    if zone:
                        response.render()
            return response

        # Run Once must commit before its job starts. On SQLite any transaction takes the write lock,
        # so under ATOMIC_REQUESTS a page, and Stop, would wait for the job.
        for alias in {db.alias(), *db.aliases_with_one_writer()}:
            transaction.non_atomic_requests(alias)(framed)
        return framed

    def route(self, route: str, view: View, name: str, methods: tuple[str, ...] = READ) -> URLPattern:
        guarded = self.admin_site.admin_view(require_http_methods(methods)(view))
        return path(route, guarded, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def url(self, page: str, *args: Any) -> str:
        return admin_url(self.admin_site, self.model, page, *args)

    def viewable(self, request: HttpRequest, object_id: str) -> Any:
        found = self.get_object(request, unquote(object_id))
        if not self.has_view_or_change_permission(request, found):
            raise PermissionDenied
        if found is None:
            raise Http404
        return found

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        shared = {"opts": self.opts, "media": self.media, "has_view_permission": True, "subtitle": None}
        return TemplateResponse(
            request,
            f"admin/django_jobqueue/{template}.html",
            {**self.admin_site.each_context(request), **shared, **context},
        )

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        context = {"title": self.opts.verbose_name_plural, **(extra_context or {})}
        return super().changelist_view(request, context)

    def action_checkbox(self, obj: Model) -> SafeString:
        # After Back, a browser would tick by position, and other rows may have moved there.
        checkbox = super().action_checkbox(obj)
        return mark_safe(checkbox.replace("<input ", '<input autocomplete="off" ', 1))

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[BoundedChangeList]:
        return BoundedChangeList

    def get_paginator(self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kw: Any) -> Any:
        return CappedPaginator(queryset, per_page, wanted_page=request.GET.get("p", ""))

    def newest_rows(self, request: HttpRequest, size: int) -> Q | None:
        """A condition for the newest `size` rows; `None` if the table has no more than that."""
        return BoundedChangeList.newest(self.get_queryset(request), size)

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        """Fetch, for a whole page of the list, what its columns need."""


class ReadOnlyAdmin(ConsoleAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


def reason(error: Exception) -> str:
    return " ".join(error.messages) if isinstance(error, ValidationError) else str(error)
