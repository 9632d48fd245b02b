"""A record's jobs, on the record's own admin page."""

from typing import Any

from django.contrib.admin import AdminSite
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from .. import limits
from ..lifecycle import forecast, silent_runs
from ..models import JobQueueEntry
from .entries.listing import state_of
from .frame import admin_url, may_view, readable_entries

_MOST_SHOWN = 10


class RecordJobsMixin:
    """Shows the entries whose Record to Process is this one. Put it before `ModelAdmin` in the bases."""

    admin_site: AdminSite

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        response: HttpResponse = super().render_change_form(request, context, *args, **kwargs)  # type: ignore[misc]
        record = context.get("original")
        if record is None or not isinstance(response, TemplateResponse):
            return response
        if jobs := _jobs(self.admin_site, request, record):
            # Ours extends whichever template the admin chose, so that a project's own one stays.
            response.context_data = {
                **(response.context_data or {}),
                "jobqueue_page": response.resolve_template(response.template_name),
                "jobqueue_jobs": jobs[:_MOST_SHOWN],
                "jobqueue_has_more": len(jobs) > _MOST_SHOWN,
            }
            response.template_name = "admin/django_jobqueue/record_jobs.html"
        return response


def _jobs(site: AdminSite, request: HttpRequest, record: Model) -> list[dict[str, Any]]:
    # No index has this order, so the database keeps to that of the record.
    entries = readable_entries(site, request).for_record(record).order_by("-created_at", "-id")
    newest = list(
        entries.defer(*limits.BULKY_ENTRY_FIELDS).prefetch_related("category", "user")[: _MOST_SHOWN + 1]
    )
    runs = JobQueueEntry.objects.filter(pk__in=[entry.pk for entry in newest]).last_runs().summaries()
    last_runs = {run.entry_id: run for run in runs}
    silent_runs.mark(last_runs.values())
    jobs = []
    for entry in newest:
        may_open = may_view(site, request, JobQueueEntry, entry)
        if may_open or entry.user_id == request.user.pk or not site.is_registered(JobQueueEntry):
            jobs.append(
                {
                    "entry": entry,
                    "state": state_of(entry, last_runs.get(entry.pk)),
                    "next_run": forecast.next_start(entry),
                    "url": admin_url(site, JobQueueEntry, "change", entry.pk) if may_open else "",
                }
            )
    return jobs
