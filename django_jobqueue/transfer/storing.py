"""Writing a file's rows: all or nothing, prerequisites first. A dry run does the same and rolls back."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any
from uuid import UUID

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import DataError, IntegrityError, transaction
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from .. import db
from ..conf import Actor
from ..db import transactions
from ..exceptions import InvalidTransition
from ..lifecycle import permissions, prerequisites, validation
from ..models import JobQueueEntry, Status
from . import changes
from .entry_writer import EntryWriter
from .rows import ImportFile, Outcome, Row, shown
from .sources.own_format import MODELS


def store(
    import_file: ImportFile,
    *,
    user: Actor = None,
    ready: bool = False,
    dry_run: bool = False,
    skip_invalid: bool = False,
    expect: str | None = None,
) -> ImportFile:
    """Fills in each row's outcome. `user` is the actor, and gains no right by importing.

    `expect` is the fingerprint of a preview. With another result, nothing is stored.
    """
    for needed in (permissions.ADD, permissions.CHANGE, *([permissions.OPERATE] if ready else [])):
        permissions.require(user, needed)
    _refuse_duplicates(import_file.rows)
    writer = EntryWriter(import_file, user, ready)
    with transactions.write(), prerequisites.remembering_links():
        if any(row.values.get("run_after") for row in import_file.rows):
            prerequisites.take_turn_to_link()
        for row in import_file.rows:
            if row.kind != "entry":
                _attempt(row, partial(_write_category_or_calendar, row, user))
        failed = {(row.kind, _identity(row)) for row in import_file.invalid}
        for row in _prerequisites_first([row for row in import_file.rows if row.kind == "entry"]):
            _refuse_if_it_needs(row, failed)
            _attempt(row, partial(writer.write, row))
            if row.problems:
                failed.add((row.kind, _identity(row)))
        import_file.rows = [
            row for row in import_file.rows if not (row.implied and row.outcome == Outcome.UNCHANGED)
        ]
        import_file.is_outdated = expect is not None and expect != import_file.fingerprint
        import_file.stored = not (dry_run or import_file.is_outdated) and (
            skip_invalid or not import_file.invalid
        )
        transaction.set_rollback(not import_file.stored, db.alias())
    return import_file


def _identity(row: Row) -> Any:
    return row.values.get("id" if row.kind == "entry" else "code")


def _refuse_duplicates(rows: list[Row]) -> None:
    first: dict[tuple[str, str, Any], Row] = {}
    for row in rows:
        for name in ("id", "code", "key"):
            if (value := row.values.get(name)) and not row.problems:
                original = first.setdefault((row.kind, name, value), row)
                if original is not row:
                    message = _("“%(value)s” is also in %(place)s.") % {
                        "value": value,
                        "place": original.place,
                    }
                    row.refuse(name, f"{message} {_advice_for_copy(row)}".strip())


def _advice_for_copy(row: Row) -> str:
    if row.kind != "entry":
        return _("Give the copy another code.")
    filled = (name for name in ("id", "key", "unique_key") if row.values.get(name))
    # An ID that the file lacks was derived, and has no cell.
    cells = [row.columns[name] for name in filled if name in row.columns and name not in row.left_empty]
    return (
        _("To make the copy a new entry, clear these of its cells: %s.") % ", ".join(cells) if cells else ""
    )


def _refuse_if_it_needs(row: Row, failed: set[tuple[str, Any]]) -> None:
    """Taking it alone would let it run without its prerequisite, its limit or its closed days."""
    needs = [(name, name, row.values.get(name)) for name in ("category", "calendar")]
    needs += [("run_after", "entry", other) for other in row.values.get("run_after") or ()]
    for name, kind, identity in needs:
        if identity and (kind, identity) in failed:
            row.refuse(name, _("The row of “%s” is invalid.") % shown(identity))


def _prerequisites_first(rows: list[Row]) -> Iterator[Row]:
    index_of: dict[UUID, int] = {}
    order: TopologicalSorter[int] = TopologicalSorter()
    for index, row in enumerate(rows):
        index_of.setdefault(_identity(row), index)
        order.add(index)
    for index, row in enumerate(rows):
        order.add(
            index, *(index_of[other] for other in row.values.get("run_after") or () if other in index_of)
        )
    with suppress(CycleError):
        order.prepare()
    left = set(range(len(rows)))
    while indexes := order.get_ready():
        yield from (rows[index] for index in sorted(indexes))
        left.difference_update(indexes)
        order.done(*indexes)
    for index in left:
        rows[index].refuse("run_after", _("The entries would wait for each other in a circle."))


def _attempt(row: Row, write: Callable[[], Outcome]) -> None:
    if row.problems:
        return
    try:
        with transactions.write():
            row.outcome = write()
    except ValidationError as error:
        by_field = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
        for name, messages in by_field.items():
            row.refuse("" if name == NON_FIELD_ERRORS else name, " ".join(messages))
    except (PermissionDenied, InvalidTransition, IntegrityError, DataError) as error:
        row.refuse("", str(error))
    if row.problems:
        row.changes = []
        row.started = False


def _write_category_or_calendar(row: Row, actor: Actor) -> Outcome:
    model = MODELS[row.kind]
    fields = dict(row.values)
    for name, value in fields.items():
        try:
            fields[name] = validation.clean_value(model._meta.get_field(name), value)
        except ValidationError as error:
            raise ValidationError({name: error}) from None
    item = db.rows(model).filter(pk=fields["code"]).first()
    if item is None:
        permissions.require(actor, f"django_jobqueue.add_{model._meta.model_name}")
        model(**fields).save(using=db.alias())
        return Outcome.CREATED
    del fields["code"]
    if row.implied or all(getattr(item, name) == value for name, value in fields.items()):
        return Outcome.UNCHANGED
    # Read again under a lock, so that the values shown as old are those that are overwritten.
    item = db.locked_rows(model).get(pk=item.pk)
    if fields.get("on_hold") is False and item.on_hold:
        del fields["on_hold"]
        row.note(_("The category stays On Hold: an import never releases one."))
    row.changes = [
        changes.of_field(model._meta.get_field(name), getattr(item, name), value)
        for name, value in fields.items()
        if getattr(item, name) != value
    ]
    if not row.changes:
        return Outcome.UNCHANGED
    permissions.require(actor, f"django_jobqueue.change_{model._meta.model_name}")
    for name in row.changed:
        setattr(item, name, fields[name])
    item.save(using=db.alias(), update_fields=row.changed)
    if row.kind == "calendar" and row.changed != ["description"]:
        _note_entries_of_calendar(row, item.pk)
    return Outcome.UPDATED


def _note_entries_of_calendar(row: Row, code: str) -> None:
    if count := db.rows(JobQueueEntry).filter(calendar=code).exclude(status=Status.FINISHED).count():
        message = ngettext(
            "%(count)d entry uses this calendar. Its next start may move.",
            "%(count)d entries use this calendar. Their next starts may move.",
            count,
        )
        row.note(message % {"count": count})
