"""The entries' `ModelAdmin`: every hook that Django calls, and the routes to the other pages."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib import admin, messages
from django.contrib.admin import widgets
from django.contrib.admin.actions import delete_selected as django_delete_selected
from django.db import models
from django.db.models import Model, Prefetch, Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ... import db, limits, registry
from ...db import transactions
from ...exceptions import InvalidTransition
from ...lifecycle import deleting, forecast, permissions, prerequisites, silent_runs
from ...models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, Status
from ...monitoring import batches
from ...templatetags import jobqueue_console as show
from .. import fields
from ..base import READ
from ..edit_form import EditForm, EditingAdmin
from ..frame import admin_url, may_view, openable
from ..overview import page as overview_page
from ..overview.upcoming import UpcomingFilter
from ..paging import MOST_COUNTED
from ..transfer import pages as transfer_pages
from . import actions as entry_actions
from . import batch_filters, card, listing, pages
from .form import EntryForm, initial_for, new_id
from .listing import CategoryFilter, StatusFilter, state_of
from .preview import preview_of, preview_of_form

_MOST_STANDING_ENTRIES = 2000
_BULK_ACTIONS = [entry_actions.in_bulk(name) for name in entry_actions.BUTTONS if name != "run_once"]


class JobQueueEntryAdmin(EditingAdmin):
    list_display = ("job", "state", "schedule", "next_run", "latest_run", "category_code")
    list_filter = (
        StatusFilter,
        CategoryFilter,
        batch_filters.BatchFilter,
        batch_filters.OutcomeFilter,
        batch_filters.FailureFilter,
        batch_filters.PartitionFilter,
        UpcomingFilter,
        "recurring",
        "object_type",
    )
    list_select_related = ()
    list_deferred = limits.BULKY_ENTRY_FIELDS
    search_fields = (
        "description",
        "object_caption",
        "object_id",
        "parameter_string",
        "error_message",
        "key",
        "partition",
    )
    ordering = ("-id",)
    # No index has this order, so the database cannot be tempted to walk one past the window.
    narrowed_ordering = ("-created_at", "-id")
    live_list = True
    indexed_parameters = ("status", "category")
    actions = [*_BULK_ACTIONS, "delete_selected"]
    form = EntryForm

    class Media:
        js = ["django_jobqueue/forms.js", "django_jobqueue/card.js", "django_jobqueue/list.js"]

    # Each page is a method, so that a subclass can replace it.
    import_view = transfer_pages.import_view
    export_view = transfer_pages.export_view
    overview_view = overview_page.overview_view
    preview_view = pages.preview_view
    status_view = pages.status_view
    error_view = pages.error_view
    record_view = pages.record_view
    request_page_view = pages.request_page_view
    action_view = entry_actions.action_view
    reset_view = entry_actions.reset_view

    def get_urls(self) -> list[URLPattern]:
        post = ("POST",)
        return [
            self.route("import/", self.import_view, "import", READ + post),
            self.route("export/", self.export_view, "export"),
            self.route("overview/", self.overview_view, "overview"),
            self.route("preview/", self.preview_view, "preview", post),
            self.route("<uuid:entry_id>/preview/", self.preview_view, "preview", post),
            self.route("<uuid:entry_id>/status/", self.status_view, "status"),
            self.route("<uuid:entry_id>/error/", self.error_view, "error"),
            self.route("<uuid:entry_id>/record/", self.record_view, "record"),
            self.route("<uuid:entry_id>/request-page/", self.request_page_view, "request_page", READ + post),
            self.route("<uuid:entry_id>/do/<slug:action>/", self.action_view, "action", post),
            self.route("<uuid:entry_id>/reset/", self.reset_view, "reset", post),
            *super().get_urls(),
        ]

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        return pages.events_view(self, request, object_id)

    # Permissions

    def has_operate_permission(self, request: HttpRequest, obj: JobQueueEntry | None = None) -> bool:
        return request.user.has_perm(permissions.OPERATE)

    def has_import_permission(self, request: HttpRequest) -> bool:
        return self.has_add_permission(request) and self.has_change_permission(request)

    def has_export_permission(self, request: HttpRequest) -> bool:
        return self.has_view_or_change_permission(request)

    # The list

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        tools = {
            "may_import": self.has_import_permission(request),
            "may_export": self.has_export_permission(request),
        }
        response = super().changelist_view(request, tools | (extra_context or {}))
        context = response.context_data if isinstance(response, TemplateResponse) else None
        if context and "cl" in context:
            context.update(listing.counts(self, request, context["cl"]))
            asked = batch_filters.asked_batch(request)
            context["batch"] = openable(self.admin_site, request, JobQueueBatch, asked)
            context["row_actions"] = " ".join([*entry_actions.BUTTONS, "delete_selected"])
        return response

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[JobQueueEntry], search_term: str
    ) -> tuple[QuerySet[JobQueueEntry], bool]:
        with suppress(ValueError):
            return queryset.filter(pk=UUID(search_term.strip())), False
        if request.resolver_match and request.resolver_match.url_name == "autocomplete":
            queryset = queryset.defer(*limits.BULKY_ENTRY_FIELDS)
            newest = self.newest_rows(request, MOST_COUNTED) if search_term else None
            queryset = (
                queryset if newest is None else queryset.filter(newest).order_by(*self.narrowed_ordering)
            )
        return super().get_search_results(request, queryset, search_term)

    def newest_rows(self, request: HttpRequest, size: int) -> Q | None:
        """Recurring and failed entries are old, and still what people look for."""
        if batch_filters.asked_batch(request):
            # Its members are found by an index, and its counts must lead to all of them.
            return None
        with suppress(ValueError):
            UUID(request.GET.get("q", "").strip())
            return None
        newest = super().newest_rows(request, size)
        if newest is None:
            return None
        entries = JobQueueEntry.objects.primary()
        standing = (entries.recurring_in(Status.values), entries.filter(status="error"))
        return newest | Q(
            pk__in=[
                pk for some in standing for pk in some.values_list("pk", flat=True)[:_MOST_STANDING_ENTRIES]
            ]
        )

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        prefetch_related_objects(rows, "category", "calendar", "user", Prefetch("batch", batches.summaries()))
        listing.link_groups(self, request, rows)
        prerequisites.prefetch(rows)
        listed = JobQueueEntry.objects.filter(pk__in=[entry.pk for entry in rows])
        last_runs = {run.entry_id: run for run in listed.last_runs().summaries()}
        silent_runs.mark(last_runs.values())
        sees_log = may_view(self.admin_site, request, JobQueueLogEntry)
        for entry in rows:
            entry.listed_run = run = last_runs.get(entry.pk)
            entry.listed_run_url = (
                admin_url(self.admin_site, JobQueueLogEntry, "change", run.pk) if run and sees_log else ""
            )
        listing.offer_actions(self, request, rows)

    @admin.display(description=_("Description"), ordering="description")
    def job(self, entry: JobQueueEntry) -> str:
        runs = f"{entry.get_object_type_display()} {entry.object_id}"
        argument = Truncator(entry.parameter_string).chars(40)
        return show.two_lines(str(entry), " · ".join(filter(None, [runs, argument])))

    @admin.display(description=_("Status"), ordering="status")
    def state(self, entry: Any) -> str:
        state = state_of(entry, entry.listed_run)
        failing = entry.status == Status.ERROR or (entry.status == Status.READY and entry.attempts)
        lines = [("", state.detail), (" jq-clip", entry.error_message[:200] if failing else "")]
        if entry.is_snoozed:
            lines.append((" jq-clip", entry.snooze_message[:200]))
        details = format_html_join("", '<span class="jq-sub{}">{}</span>', (x for x in lines if x[1]))
        badge = show.badge(state.label, state.tone)
        # For list.js. It is not in the checkbox's cell, since a refresh leaves that alone.
        return format_html(
            '<span data-actions="{}">{}</span>{}', " ".join(entry.listed_actions), badge, details
        )

    @admin.display(description=_("Schedule"))
    def schedule(self, entry: JobQueueEntry) -> str:
        return entry.schedule_in_words()

    @admin.display(description=_("Next Run"), ordering="earliest_start")
    def next_run(self, entry: JobQueueEntry) -> str | None:
        start = forecast.next_start(entry)
        if start is None:
            return None
        return listing.labelled(_("Next Run"), show.two_lines(show.relative(start), show.when(start)))

    @admin.display(description=_("Last Run"))
    def latest_run(self, entry: Any) -> str | None:
        run = entry.listed_run
        if run is None:
            return None
        if run.open_for:
            first = show.progress_bar(run)
            second = show.progress_text(run) or show.span(run.duration)
        else:
            first = format_html(
                '<span class="jq-dot jq-{}">{}</span>', show.run_tone(run), show.run_label(run)
            )
            second = f"{show.relative(run.started_at)} · {show.span(run.duration)}"
        lines = show.two_lines(first, second)
        if entry.listed_run_url:
            lines = format_html('<a href="{}">{}</a>', entry.listed_run_url, lines)
        return listing.labelled(_("Last Run"), lines)

    @admin.display(description=_("Category"), ordering="category_id")
    def category_code(self, entry: Any) -> str | None:
        return format_html("{}{}", entry.category_id or "", entry.listed_groups) or None

    # The card

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        superuser = permissions.is_superuser(request.user)
        names = {"as_system": "as_system" if superuser and obj and obj.owner_is_gone else None}
        if not superuser:
            names["user"] = "owner"
        fieldsets = []
        for title, options in card.FIELDSETS:
            lines = [
                tuple(filter(None, (names.get(name, name) for name in line))) for line in options["fields"]
            ]
            if superuser and obj and obj.context and ("parameters",) in lines:
                lines.append(("context",))
            fieldsets.append((title, {**options, "fields": lines}))
        return fieldsets

    def get_readonly_fields(self, request: HttpRequest, obj: Model | None = None) -> list[str]:
        return [*super().get_readonly_fields(request, obj), "object_caption", "owner", "context"]

    @admin.display(description=_("User ID"))
    def owner(self, entry: JobQueueEntry) -> str:
        return gettext("You") if entry._state.adding else show.owner(entry)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if isinstance(db_field, models.DateTimeField):
            return db_field.formfield(form_class=fields.DateTimeField)
        if db_field.name == "run_after":
            widget = widgets.AutocompleteSelectMultiple(db_field, self.admin_site)
            choices = self.get_queryset(request).defer(*limits.BULKY_ENTRY_FIELDS)
            field = db_field.formfield(widget=widget, queryset=choices, **kwargs)
            # Drops Select2's "clear all" cross, which is not valid markup. Each entry has its own.
            field.widget.is_required = True
            return field
        if db_field.name == "user":
            site = self.admin_site
            users = db_field.related_model
            if site.is_registered(users) and site.get_model_admin(users).get_search_fields(request):
                picker: Any = widgets.AutocompleteSelect(db_field, site, using=db.alias())
            else:
                picker = widgets.ForeignKeyRawIdWidget(db_field.remote_field, site, using=db.alias())
            return db_field.formfield(widget=picker, using=db.alias())
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and isinstance(field.widget, widgets.RelatedFieldWidgetWrapper):
            field.widget.can_change_related = field.widget.can_delete_related = False
            field.widget.can_view_related = False
        return field

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """The picked object's `defaults`, so that the page shows what will be stored."""
        asked = super().get_changeform_initial_data(request)
        obj = registry.find(str(asked.get("object_type", "codeunit")), str(asked.get("object_id", "")))
        return initial_for(obj, request) | asked

    def added_already(self, request: HttpRequest) -> HttpResponse | None:
        entry_id = new_id(request)
        entry = db.rows(JobQueueEntry).filter(pk=entry_id).first() if entry_id else None
        if entry is None:
            return None
        text = gettext("This card was sent twice. It was saved the first time, as “%s”, and not again.")
        self.message_user(request, text % entry, messages.INFO)
        if not self.has_view_or_change_permission(request, entry):
            return self.response_post_save_add(request, entry)
        return entry_actions.back_to_card(self, request, entry)

    def write(self, request: HttpRequest, obj: JobQueueEntry, form: EditForm) -> None:
        assert isinstance(form, EntryForm)
        owner = obj.user_id
        if "run_after" in form.changed_data:
            prerequisites.take_turn_to_link()
        if form.adding:
            obj.save(user=request.user)
        elif set(form.changed_data) - {"run_after"}:
            obj.save(user=request.user, expect=form.expectations())
        form.save_prerequisites(request.user)
        if not form.adding and obj.user_id != owner:
            self.message_user(request, gettext("You changed what this entry runs, so it now runs as you."))

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        original = context["original"]
        form = context["adminform"].form
        editable = original is None or self.has_change_permission(request, original)
        context |= {
            "editable": editable,
            "unlinked": [
                name
                for name in ("category", "calendar", "user")
                if not may_view(self.admin_site, request, self.opts.get_field(name).related_model)  # type: ignore[arg-type]
            ],
            "zone_options": card.zone_options() if editable else "",
            "groups": [card.field_group(fieldset, form) for fieldset in context["adminform"]],
            "preview_url": self.url("preview", original.pk) if original else self.url("preview"),
        }
        if original:
            # A refused form has left its values on `original`.
            entry = self.viewable(request, str(original.pk)) if form.is_bound else original
            context |= card.status_panel(self, request, entry)
            context |= {"title": form.stored.get("description") or str(original), "subtitle": None}
        context["preview"] = preview_of_form(form) if form.is_bound else preview_of(form.instance)
        return super().render_change_form(request, context, *args, **kwargs)

    # Deleting, without reading an entry's history

    @admin.action(description=django_delete_selected.short_description, permissions=["delete"])  # type: ignore[attr-defined]
    def delete_selected(self, request: HttpRequest, queryset: QuerySet[JobQueueEntry]) -> HttpResponse | None:
        if not (entries := entry_actions.selection(self, request, queryset)):
            return None
        chosen = self.get_queryset(request).filter(pk__in=[entry.pk for entry in entries])
        chosen = chosen.defer(*limits.BULKY_ENTRY_FIELDS)
        if not request.POST.get("post"):
            return django_delete_selected(self, request, chosen)
        try:
            with transactions.write():
                return django_delete_selected(self, request, chosen)
        except InvalidTransition as error:
            self.message_user(request, str(error), messages.ERROR)
            return None

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[JobQueueEntry]) -> None:
        with transactions.write():
            deleting.delete(queryset.model, list(queryset.values_list("pk", flat=True)))

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        try:
            return super().delete_view(request, object_id, extra_context)
        except InvalidTransition as error:
            self.message_user(request, str(error), messages.ERROR)
            return HttpResponseRedirect(self.url("changelist"))

    def get_deleted_objects(
        self, objs: Sequence[JobQueueEntry] | QuerySet[JobQueueEntry], request: HttpRequest
    ) -> Any:
        entries = {entry.pk: entry for entry in objs}
        running = (
            JobQueueLogEntry.objects.open().filter(open_for__in=entries).values_list("open_for", flat=True)
        )
        protected = [
            gettext("The run of “%s” that is under way. Stop it first.") % entries[pk] for pk in running if pk
        ]
        relations = JobQueueEntry._meta.get_fields(include_hidden=True)
        pointing_here = [
            field.related_model for field in relations if field.auto_created and not field.concrete
        ]
        if any(model._meta.app_label != self.opts.app_label for model in pointing_here):  # type: ignore[union-attr]
            # The project's own rows may go too, or forbid it; only Django's full search can tell.
            deleted, counts, lacking, more_protected = super().get_deleted_objects(objs, request)
            return deleted, counts, lacking, [*protected, *more_protected]
        links = db.rows(JobQueueEntry.run_after.through).filter(to_jobqueueentry__in=entries)
        awaited = set(links.values_list("to_jobqueueentry", flat=True)[:1000])
        lines: list[Any] = []
        for entry in entries.values():
            lines.append(format_html('<a href="{}">{}</a>', self.url("change", entry.pk), entry))
            notes = [gettext("Its events go with it. Its log entries stay.")] if len(entries) == 1 else []
            if entry.pk in awaited:
                notes.append(gettext("Other entries wait for it, and will start without it."))
            if entry.key:
                notes.append(gettext("It is declared in code, so the next migration may create it again."))
            if notes:
                lines.append(notes)
        allowed = all(self.has_delete_permission(request, entry) for entry in entries.values())
        lacking = set() if allowed else {str(self.opts.verbose_name)}
        return lines, {str(self.opts.verbose_name_plural): len(entries)}, lacking, protected
