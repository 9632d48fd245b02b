"""What surrounds every page: its tabs, its banners and its time zone."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.apps import apps
from django.conf import settings
from django.contrib.admin import AdminSite
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from .. import models
from ..db.base import Row
from ..lifecycle import permissions
from ..models.entry import EntryQuerySet
from ..monitoring import write_lock
from ..scheduling.zones import find_zone
from .paging import Count, capped_counts

#: They replace the admin's markup and stylesheets, so the console brings its own.
_THEMES = ("unfold", "grappelli", "jazzmin")
_MOST_UNREAD = 99


def admin_url(site: AdminSite, model: type[Model], page: str, *args: Any) -> str:
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}"
    return reverse(name, args=[quote(arg) for arg in args], current_app=site.name)


def may_view(site: AdminSite, request: HttpRequest, model: type[Model], obj: Model | None = None) -> bool:
    return site.is_registered(model) and site.get_model_admin(model).has_view_or_change_permission(
        request, obj
    )


def openable(site: AdminSite, request: HttpRequest, model: type[Row], key: Any) -> Row | None:
    """The row, if a link to its page would open it. A project's admin may hide single rows."""
    if key is None or not site.is_registered(model):
        return None
    row: Row | None = site.get_model_admin(model).get_queryset(request).filter(pk=key).first()
    return row if row and may_view(site, request, model, row) else None


def readable_entries(site: AdminSite, request: HttpRequest) -> EntryQuerySet:
    """Without the view permission, the viewer's own entries, as in the REST API."""
    if may_view(site, request, models.JobQueueEntry):
        return EntryQuerySet.of(site.get_model_admin(models.JobQueueEntry).get_queryset(request))
    entries = models.JobQueueEntry.objects.primary()
    if not site.is_registered(models.JobQueueEntry) and permissions.has(request.user, permissions.VIEW):
        return entries
    return entries.filter(user=request.user.pk)


class Tab(NamedTuple):
    label: str
    url: str
    current: bool
    unread: Count | None = None


class Banner(NamedTuple):
    tone: str
    text: str
    command: str = ""
    url: str = ""


class Frame:
    def __init__(self, model_admin: Any, request: HttpRequest) -> None:
        self.model_admin = model_admin
        self.site = model_admin.admin_site
        self.request = request
        self.zone = timezone.get_current_timezone_name()
        self.themed = any(map(apps.is_installed, _THEMES))

    @cached_property
    def sees_entries(self) -> bool:
        return may_view(self.site, self.request, models.JobQueueEntry)

    @cached_property
    def sees_log(self) -> bool:
        return may_view(self.site, self.request, models.JobQueueLogEntry)

    @cached_property
    def tabs(self) -> list[Tab]:
        pages = {
            model: label
            for model, label in (
                (models.JobQueueEntry, _("Entries")),
                (models.JobQueueBatch, _("Batches")),
                (models.JobQueueLogEntry, _("Log")),
                (models.JobQueueReport, _("Report Inbox")),
                (models.JobQueueNotification, _("Notifications")),
                (models.JobQueueCategory, _("Categories")),
                (models.JobQueueCalendar, _("Calendars")),
            )
            if may_view(self.site, self.request, model)
        }
        admins = {model: self.site.get_model_admin(model) for model in pages}
        unread = self._unread(admins)
        tabs = []
        if hasattr(admins.get(models.JobQueueEntry), "overview_view"):
            url = admin_url(self.site, models.JobQueueEntry, "overview")
            tabs.append(Tab(_("Overview"), url, self.request.path == url))
        elsewhere = any(tab.current for tab in tabs)
        for model, label in pages.items():
            current = model is self.model_admin.model and not elsewhere
            tabs.append(Tab(label, admin_url(self.site, model, "changelist"), current, unread.get(model)))
        return tabs

    def _unread(self, admins: Mapping[Any, Any]) -> dict[type[Model], Count]:
        parts = {
            (model, number): rows
            for model, own in admins.items()
            if hasattr(own, "unread")
            for number, rows in enumerate(own.unread(self.request))
        }
        totals: Counter[type[Model]] = Counter()
        for (model, _number), count in capped_counts(parts, _MOST_UNREAD + 1).items():
            totals[model] += count.number
        return {
            model: Count(min(total, _MOST_UNREAD), total > _MOST_UNREAD) for model, total in totals.items()
        }

    @cached_property
    def banners(self) -> list[Banner]:
        if not (self.sees_entries or self.sees_log):
            return []
        state = models.JobQueueState.current()
        banners = []
        if mismatch := state.environment_mismatch():
            banners.append(Banner("bad", mismatch))
        if state.paused:
            text = _("The whole queue is paused, so nothing starts. Resume it with")
            banners.append(Banner("warn", text, "manage.py jobqueue resume"))
        if not models.JobQueueRunner.live():
            text = _("No dispatcher is running, so nothing starts. Start one with")
            banners.append(Banner("bad", text, "manage.py run_jobqueue"))
        if run := write_lock.atomic_holder():
            url = admin_url(self.site, models.JobQueueLogEntry, "change", run.pk) if self.sees_log else ""
            banners.append(Banner("warn", write_lock.held_by(run), url=url))
        return banners


#: live.js puts the browser's zone here.
_ZONE_COOKIE = "jobqueue_zone"
#: A form names the zone that it was shown in, which may no longer be the viewer's.
_ZONE_FIELD = "_zone"


def viewer_zone(request: HttpRequest) -> ZoneInfo | None:
    """The zone in which a page shows and reads times.

    `None` keeps the active zone. One that the project activated for this user beats the browser's.
    """
    if not settings.USE_TZ:
        return None
    name = request.POST.get(_ZONE_FIELD, "")
    if not name and timezone.get_current_timezone_name() == timezone.get_default_timezone_name():
        name = unquote(request.COOKIES.get(_ZONE_COOKIE, ""))
    return find_zone(name[:64]) if name and name != timezone.get_current_timezone_name() else None
