from .entry_actions import EntryActions
from .entry_card import EntryCard
from .entry_deletion import EntryDeletion
from .entry_list import EntryList
from .entry_pages import EntryPages
from .overview import Overview


class JobQueueEntryAdmin(Overview, EntryPages, EntryDeletion, EntryActions, EntryCard, EntryList):
    pass
