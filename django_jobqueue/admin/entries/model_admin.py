from typing import Any

from django.http import HttpRequest, HttpResponse

from ..overview.page import Overview
from ..transfer.pages import TransferAdminMixin
from .actions import EntryActions
from .card import EntryCard
from .deletion import EntryDeletion
from .listing import EntryList
from .pages import EntryPages


class JobQueueEntryAdmin(
    TransferAdminMixin, Overview, EntryPages, EntryDeletion, EntryActions, EntryCard, EntryList
):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        tools = {
            "may_import": self.has_import_permission(request),
            "may_export": self.has_export_permission(request),
        }
        return super().changelist_view(request, tools | (extra_context or {}))
