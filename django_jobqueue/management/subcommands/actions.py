"""The actions that take one entry, or all that match."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ...lifecycle import bulk
from ...models import JobQueueEntry
from . import common, entries
from .exit_codes import REFUSED, USAGE
from .terminal import Options, Subcommand, TerminalCommand, one_line


class _NotingRepeats(Action):
    """Argparse would keep only the last value, and the action would take in more than was meant."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: object, name: object = None
    ) -> None:
        if getattr(options, self.dest) is not None:
            vars(options).setdefault("repeated", []).append(self.dest)
        setattr(options, self.dest, value)


def _arguments(parser: ArgumentParser) -> None:
    common.add_entry_argument(parser, nargs="?")
    entries.add_filters(parser, _NotingRepeats)
    parser.add_argument("--all", action="store_true", help="Every entry, if no filter is given.")
    parser.add_argument("--limit", type=common.number(1, 10**9), help="Only the oldest so many that match.")
    parser.add_argument("--dry-run", action="store_true", help="Only count the entries that match.")


def _handle(command: TerminalCommand, options: Options, action: str) -> None:
    filters = {name: options[name] for name in entries.FILTERS if options[name] is not None}
    for name, value in filters.items():
        # An unset shell variable must not widen the action.
        if not value or not str(value).strip() or name in options.get("repeated", ()):
            raise CommandError(f"--{name}: " + _("Give one value that is not empty."), returncode=USAGE)
    if options["entry"] is None:
        if not (filters or options["all"]):
            raise CommandError(_("Name an entry, or give a filter or --all."), returncode=USAGE)
        matching = entries.matching(options).order_by("created_at", "pk")[: options["limit"]]
    elif filters or options["all"] or options["limit"]:
        raise CommandError(_("Name an entry or give filters, not both."), returncode=USAGE)
    elif options["dry_run"]:
        matching = JobQueueEntry.objects.primary().filter(pk=common.find(options["entry"]).pk)
    else:
        entries.act(command, options, getattr(JobQueueEntry, action))
        return
    if options["dry_run"]:
        result = bulk.BulkResult()
        count = matching.count()
    else:
        with _progress(command, options) as show:
            result = bulk.act(matching, action, on_progress=show)
        count = result.matching
    _report(command, options, result, count)
    if result.refused and not (result.done or result.unchanged):
        raise CommandError(_("Every entry that matches was refused."), returncode=REFUSED)


def _report(command: TerminalCommand, options: Options, result: bulk.BulkResult, count: int) -> None:
    if options["json"]:
        command.print_json({"matching": count, **asdict(result), "dry_run": options["dry_run"]})
    elif options["dry_run"]:
        command.say(_("Entries that match: %d. Nothing was changed.") % count)
    elif options["verbosity"]:
        counts = {**asdict(result), "refused": sum(result.refused.values())}
        command.say(_("Done: %(done)d. Unchanged: %(unchanged)d. Refused: %(refused)d.") % counts)
        for reason, times in sorted(result.refused.items(), key=lambda item: -item[1]):
            command.say(f"{times:>7}  {one_line(reason)}", "yellow")


@contextmanager
def _progress(command: TerminalCommand, options: Options) -> Iterator[Callable[[int, int], None]]:
    if options["json"] or not options["verbosity"] or not command.stdout.isatty():
        yield lambda handled, total: None
        return
    with common.progress_bar(command, _("Entries")) as show:
        yield lambda handled, total: show(handled, total, "")


def _action(action: str, help: str) -> Subcommand:
    return Subcommand(
        f"{help} For one entry, or all that match.", partial(_handle, action=action), _arguments
    )


CANCEL = _action("cancel", "End any run, and finish the entry as cancelled.")
HOLD = _action("set_on_hold", "Set On Hold: no further run starts.")
READY = _action("set_status_to_ready", "Set Status to Ready: the entry runs according to its schedule.")
RESTART = _action("restart", "Make the failed or stopped occurrence due again.")
