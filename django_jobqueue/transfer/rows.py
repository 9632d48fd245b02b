"""What every source is read into, and what an import reports."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from django.db import models
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from .. import limits

MAX_BYTES = 20 * 1024 * 1024
MAX_ROWS = 50_000

#: Changing this would turn every repeated import into duplicates.
_NAMESPACE = UUID("6f0b1c52-8a0e-4b57-9d43-2f6c1e7a5b90")


class TransferError(Exception):
    """The file as a whole cannot be read or written."""


class BadValue(Exception):
    """One value cannot be read or converted."""


class Outcome(models.TextChoices):
    CREATED = "created", gettext_lazy("New")
    UPDATED = "updated", gettext_lazy("Updated")
    UNCHANGED = "unchanged", gettext_lazy("Unchanged")
    INVALID = "invalid", gettext_lazy("Invalid")


class Problem(NamedTuple):
    column: str
    message: str

    def __str__(self) -> str:
        return f"{self.column}: {self.message}" if self.column else self.message


class Change(NamedTuple):
    field: str
    caption: str
    #: As they are shown: in words, shortened, and without secrets.
    old: str
    new: str
    #: Both values as they are stored.
    exact: object


@dataclass
class Row:
    """An entry, category or calendar, in our field names. A field that the file lacks is left alone."""

    place: str
    kind: str = "entry"
    values: dict[str, Any] = field(default_factory=dict)
    #: What the file calls our fields.
    columns: dict[str, str] = field(default_factory=dict)
    #: `None` if the file does not say.
    active: bool | None = None
    is_in_table: bool = False
    #: Written by a person in our own format, and not by an export.
    is_typed: bool = False
    #: The fields whose empty cells stand for the object's defaults.
    left_empty: set[str] = field(default_factory=set)
    #: Only needed by other rows, so one that exists stays as it is.
    implied: bool = False
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    outcome: Outcome = Outcome.INVALID
    changes: list[Change] = field(default_factory=list)
    name: str = ""
    schedule: str = ""
    started: bool = False
    next_start: datetime | None = None
    #: What the database adds to the file's values: the user behind a name, and all of an entry that starts.
    resolved: dict[str, Any] = field(default_factory=dict)

    def refuse(self, name: str, message: str) -> None:
        self.problems.append(Problem(self.columns.get(name, name), printable(message)))

    def note(self, message: str) -> None:
        self.notes.append(printable(message))

    def read(self, name: str, parse: Callable[[Any], Any], value: Any) -> Any:
        """The parsed value, or `None` and a problem under `name`."""
        try:
            return parse(value)
        except BadValue as error:
            self.refuse(name, str(error))
            return None

    @property
    def changed(self) -> list[str]:
        return list(dict.fromkeys(change.field for change in self.changes))

    @property
    def label(self) -> str:
        names = (self.values.get(name) for name in ("code", "description", "object_id"))
        return printable(self.name or next((str(name) for name in names if name), ""))[:250]

    @property
    def title(self) -> str:
        kinds = {"category": _("Category %s"), "calendar": _("Calendar %s")}
        return kinds.get(self.kind, "%s") % self.label


@dataclass
class ImportFile:
    """A file's rows and, once they were stored or tried, what became of them."""

    source: str = ""
    #: Blank for a workbook.
    encoding: str = ""
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stored: bool = False
    #: Nothing was stored, because the result is not the one that was previewed.
    is_outdated: bool = False
    _noted: set[str] = field(default_factory=set, init=False, repr=False)

    def note(self, message: str) -> None:
        if (message := printable(message)) not in self._noted:
            self._noted.add(message)
            self.notes.append(message)

    @property
    def invalid(self) -> list[Row]:
        return [row for row in self.rows if row.problems]

    @property
    def changes_first(self) -> list[Row]:
        def rank(row: Row) -> tuple[int, bool]:
            if row.problems:
                return 0, False
            if row.outcome == Outcome.CREATED:
                return 2, not row.notes
            return (1 if row.changes or row.started else 3), not row.notes

        return sorted(self.rows, key=rank)

    @property
    def fingerprint(self) -> str:
        """Of all that the import does. It leaves out what moves by itself, such as a first start."""
        digest = sha256()
        for row in self.rows:
            exact = [(change.field, change.exact) for change in row.changes]
            facts = [row.kind, {} if row.problems else row.values, row.outcome, exact, row.started]
            facts += [] if row.problems else [row.schedule, row.resolved]
            digest.update(json.dumps(facts, sort_keys=True, default=str).encode())
        return digest.hexdigest()[:16]

    @property
    def counts(self) -> dict[str, int]:
        outcomes = Counter(row.outcome for row in self.rows)
        started = sum(row.started for row in self.rows)
        return {outcome.value: outcomes[outcome] for outcome in Outcome} | {"started": started}

    @property
    def summary(self) -> str:
        message = _(
            "%(created)d new, %(updated)d updated, %(unchanged)d unchanged, %(invalid)d invalid, "
            "%(started)d set to Ready"
        )
        return message % self.counts


def as_flag(option: str) -> str:
    """How messages name an option of the import, unless the caller has other names."""
    return "--" + option.replace("_", "-")


def stable_id(*parts: object) -> UUID:
    return uuid5(_NAMESPACE, ascii([str(part) for part in parts]))


def derive_missing_ids(rows: Iterable[Row]) -> None:
    """Know a row without an ID by what it runs. Equal rows are numbered in the order of the file."""
    seen: Counter[UUID] = Counter()
    for row in rows:
        if row.kind == "entry" and not row.values.get("id"):
            names = ("object_id", "description", "parameter_string")
            kind = row.values.get("object_type") or "codeunit"
            likeness = stable_id(kind, *(row.values.get(name) or "" for name in names))
            seen[likeness] += 1
            row.values["id"] = stable_id(likeness, seen[likeness])


def check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise TransferError(_("The file has more than 50,000 rows, which is the limit. Split it."))


def printable(text: str) -> str:
    """A file's text must not send control characters to the terminal that shows it."""
    text = limits.bounded(text, limits.ERROR_MESSAGE)
    return "".join(c if c >= " " and not "\x7f" <= c <= "\x9f" else ascii(c)[1:-1] for c in text)


def shown(value: Any) -> str:
    text = "[…]" if isinstance(value, list) else "{…}" if isinstance(value, dict) else str(value)
    return text if len(text) <= 60 else text[:60] + "…"
