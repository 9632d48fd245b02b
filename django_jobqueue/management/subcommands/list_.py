from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from ... import registry
from ...models import JobQueueEntry, Status
from ._entries import next_start, number, status_of, text
from ._terminal import TerminalCommand

HELP = "List entries, newest first."

_AT_ONCE = 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--status", action="append", choices=Status.values, help="Can be repeated.")
    parser.add_argument("--category", type=text, metavar="CODE")
    parser.add_argument("--object", type=text, metavar="ID")
    parser.add_argument("--owner", type=text, metavar="USERNAME")
    parser.add_argument("--search", type=text, metavar="TEXT", help="A part of the description.")
    parser.add_argument("--limit", type=number(1, 10**9), default=100, help="At most this many. Default 100.")


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    wanted = {
        "status__in": options["status"],
        "category": options["category"],
        "object_id": options["object"] and registry.normal_id(options["object"]),
        "description__icontains": options["search"],
    }
    matching = JobQueueEntry.objects.primary().filter(
        **{name: value for name, value in wanted.items() if value}
    )
    if options["owner"]:
        matching = matching.owned_by(options["owner"])
    entries = list(matching.order_by("-pk")[: options["limit"] + 1])
    shown = entries[: options["limit"]]
    if options["json"]:
        command.print_json(_as_json(shown))
    elif shown:
        columns = [_("ID"), _("Description"), _("Object"), _("Status"), _("Next Start"), _("Category")]
        command.print_table(columns, map(_cells, shown))
    else:
        command.say(_("No entries."))
    if len(entries) > len(shown):
        command.stderr.write(_("These are the newest %d. --limit shows more.") % len(shown), str)


def _cells(entry: JobQueueEntry) -> list[object]:
    return [
        entry.pk,
        entry.description,
        f"{entry.object_type} {entry.object_id}",
        status_of(entry),
        next_start(entry),
        entry.category_id or "",
    ]


def _as_json(entries: list[JobQueueEntry]) -> Any:
    from ...api.serializers.entries import JobQueueEntrySerializer, load_related

    for start in range(0, len(entries), _AT_ONCE):
        load_related(entries[start : start + _AT_ONCE])
    return JobQueueEntrySerializer(entries, many=True).data
