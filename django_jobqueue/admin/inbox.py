"""The Report Inbox and notifications. Every staff user has their own."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, Model, OuterRef, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.template.defaultfilters import filesizeformat
from django.urls import URLPattern
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from .. import clock, db, notifications, reports
from ..models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, JobQueueNotification, JobQueueReport
from ..monitoring import write_lock
from ..reports import inbox
from ..templatetags import jobqueue_console as show
from .base import ReadOnlyAdmin
from .entries.listing import state_of
from .frame import openable

_KIND_TONES = {
    "final_failure": "bad",
    "late": "warn",
    "backlog": "warn",
    "recovered": "good",
    "success": "good",
}
_BAD_NEWS = ("final_failure", "late")
_BATCH_LINK = re.compile(
    r"/jobqueuebatch/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/change/$", re.MULTILINE
)


class UnreadFilter(admin.SimpleListFilter):
    title = _("Read")
    parameter_name = "read"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return [("no", _("Unread")), ("yes", _("Read"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(read_at__isnull=self.value() == "no") if self.value() else queryset


class InboxAdmin(ReadOnlyAdmin):
    ordering = ("-id",)
    live_list = True
    indexed_parameters = ()
    actions = ["mark_as_read"]

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        """The queryset decides which rows."""
        return request.user.is_active

    def has_module_permission(self, request: HttpRequest) -> bool:
        """Staff who have nothing to do with the queue are not shown it."""
        return super().has_module_permission(request) or (
            request.user.is_active and self.own(request).exists()
        )

    def own(self, request: HttpRequest) -> QuerySet[Any]:
        return self.get_queryset(request).filter(user=request.user.pk).order_by()

    def unread(self, request: HttpRequest) -> list[QuerySet[Any]]:
        """Each is counted by itself, so that each can use an index."""
        return [self.own(request).filter(read_at=None)]

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        for row in rows:
            row.is_new = row.read_at is None and row.user_id == request.user.pk

    def mark(self, request: HttpRequest, queryset: QuerySet[Any]) -> int:
        """Only the viewer's own: another's must stay new to them."""
        return queryset.filter(user=request.user.pk, read_at=None).update(read_at=clock.stored_now())

    @admin.action(description=_("Mark as read"), permissions=["view"])
    def mark_as_read(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        count = self.mark(request, queryset)
        text = ngettext("%d of yours was marked as read.", "%d of yours were marked as read.", count)
        self.message_user(request, text % count, messages.SUCCESS)

    @admin.display(description=_("Created"), ordering="created_at")
    def created(self, row: Any) -> str:
        return show.two_lines(show.relative(row.created_at), show.when(row.created_at))

    def titled(self, row: Any, title: str) -> str:
        return format_html("{} {}", title, show.badge(gettext("New"), "busy")) if row.is_new else title


class JobQueueReportAdmin(InboxAdmin):
    list_display = ("report", "download", "created", "owner", "mail")
    list_display_links = None
    list_filter = (UnreadFilter,)
    list_select_related = ("user",)
    search_fields = ("description", "file_name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[JobQueueReport]:
        mails = db.rows(JobQueueNotification).filter(report=OuterRef("pk"))
        return reports.readable_by(request.user).annotate(is_mailed=Exists(mails))

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        super().prepare_rows(request, rows)
        # A very long list on SQLite is read without the annotation.
        prefetch_related_objects([row for row in rows if getattr(row, "is_mailed", True)], inbox.mails())

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return request.user.is_active

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:report_id>/download/", self.download_view, "download"), *super().get_urls()]

    def download_view(self, request: HttpRequest, report_id: int) -> HttpResponseBase:
        report = self.viewable(request, str(report_id))
        try:
            return reports.download_response(report, request.user)
        except write_lock.Locked:
            # Only marking it as read needs the lock. It stays new.
            report.read_at = clock.stored_now()
            return reports.download_response(report, request.user)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return HttpResponseRedirect(self.url("download", self.viewable(request, object_id).pk))

    @admin.display(description=_("Description"), ordering="description")
    def report(self, report: JobQueueReport) -> str:
        return self.titled(report, report.description)

    @admin.display(description=_("File"))
    def download(self, report: JobQueueReport) -> str:
        link = format_html('<a href="{}">{}</a>', self.url("download", report.pk), report.file_name)
        return show.two_lines(link, filesizeformat(report.size))

    @admin.display(description=_("User ID"))
    def owner(self, report: JobQueueReport) -> str | None:
        return report.user.get_username() if report.user else None

    @admin.display(description=_("Delivery"))
    def mail(self, report: Any) -> str | None:
        mails = ((mail.recipient, _delivery(mail)) for mail in getattr(report, "mails", ()))
        return format_html_join("", "<div>{}: {}</div>", mails) or None


class JobQueueNotificationAdmin(InboxAdmin):
    list_display = ("message", "kind_badge", "created", "delivery")
    list_filter = (UnreadFilter, "kind")
    list_select_related = ("user",)
    search_fields = ("subject", "recipient")

    def get_queryset(self, request: HttpRequest) -> QuerySet[JobQueueNotification]:
        return notifications.visible_to(request.user)

    def unread(self, request: HttpRequest) -> list[QuerySet[Any]]:
        return [*super().unread(request), notifications.unread_without_owner(request.user)]

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        super().prepare_rows(request, rows)
        if ownerless := {row.pk: row for row in rows if row.user_id is None and row.read_at is None}:
            new = notifications.unread_without_owner(request.user).filter(pk__in=ownerless)
            for key in new.values_list("pk", flat=True):
                ownerless[key].is_new = True

    def mark(self, request: HttpRequest, queryset: QuerySet[Any]) -> int:
        return notifications.mark_read(request.user, queryset)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:row_id>/read/", self.read_view, "read", ("POST",)), *super().get_urls()]

    def read_view(self, request: HttpRequest, row_id: int) -> HttpResponse:
        self.mark_as_read(request, self.get_queryset(request).filter(pk=row_id))
        return HttpResponseRedirect(self.url("changelist"))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST":
            raise PermissionDenied
        row = self.viewable(request, object_id)
        site = self.admin_site
        entry = openable(site, request, JobQueueEntry, row.entry_id)
        succeeded = entry.succeeded_at if entry and row.kind in _BAD_NEWS else None
        return self.page(
            request,
            "notification",
            title=row.subject,
            original=row,
            kind=self.kind_badge(row),
            delivery=_delivery(row, show.as_in_mails),
            may_mark=row.read_at is None and notifications.may_mark(request.user, row),
            state=state_of(entry, entry.last_run) if entry else None,
            succeeded=bool(succeeded and succeeded > row.created_at),
            batch=openable(site, request, JobQueueBatch, _linked_batch(row)),
            sees_run=bool(openable(site, request, JobQueueLogEntry, row.log_entry_id)),
        )

    @admin.display(description=_("Subject"))
    def message(self, row: JobQueueNotification) -> str:
        return show.two_lines(
            self.titled(row, row.subject), row.recipient or (row.user and row.user.get_username())
        )

    @admin.display(description=_("Kind"))
    def kind_badge(self, row: JobQueueNotification) -> str:
        return show.badge(row.get_kind_display(), _KIND_TONES.get(row.kind, "idle"))

    @admin.display(description=_("Delivery"))
    def delivery(self, row: JobQueueNotification) -> str:
        return _delivery(row)


def _linked_batch(row: JobQueueNotification) -> UUID | None:
    """A notification names its batch only in its text."""
    found = _BATCH_LINK.search(row.body)
    return UUID(found[1]) if found else None


def _delivery(row: JobQueueNotification, show_time: Callable[[datetime], str] = show.when) -> str:
    if row.digest_at:
        until = format_html(gettext("Waits for a digest until {time}"), time=show_time(row.digest_at))
        return show.two_lines(until, show.relative(row.digest_at))
    if row.delivered_at:
        state = gettext("Sent %s") % show.relative(row.delivered_at)
    elif row.deliver_at and row.delivery_error:
        next_try = show.relative(max(clock.aware(row.deliver_at), clock.now()))
        state = format_html(
            "{} {}", show.badge(gettext("Not sent"), "warn"), gettext("Next try %s") % next_try
        )
    elif row.deliver_at:
        state = gettext("Waiting to be sent")
    elif row.recipient:
        state = show.badge(gettext("Not sent"), "bad")
    else:
        state = gettext("Shown here only")
    return show.two_lines(format_html("{}", state), row.delivery_error[:200])
