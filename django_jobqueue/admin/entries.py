from typing import Any

from django.http import HttpRequest, HttpResponse

from .entry_actions import EntryActions
from .entry_card import EntryCard
from .entry_deletion import EntryDeletion
from .entry_list import EntryList
from .entry_pages import EntryPages
from .overview import Overview
from .transfer import TransferAdminMixin


class JobQueueEntryAdmin(
    TransferAdminMixin, Overview, EntryPages, EntryDeletion, EntryActions, EntryCard, EntryList
):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        tools = {
            "may_import": self.has_import_permission(request),
            "may_export": self.has_export_permission(request),
        }
        return super().changelist_view(request, tools | (extra_context or {}))
