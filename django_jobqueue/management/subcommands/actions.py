"""The actions that take one entry, all that match, or a batch."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ...lifecycle import bulk
from ...models import JobQueueEntry, Status
from ...models.choices import UNFINISHED
from . import batches, common, entries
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


def _cancel_arguments(parser: ArgumentParser) -> None:
    _arguments(parser)
    parser.add_argument(
        "--stop", action="store_true", help="With --batch alone: also end the runs under way."
    )


def _is_for_whole_batch(options: Options, filters: Options, action: str) -> bool:
    """Taken one by one, members would start before their cancel, or end the batch between restarts."""
    if "batch" not in filters or options["entry"] is not None or options["limit"]:
        return False
    others = {name: value for name, value in filters.items() if name != "batch"}
    if action == "restart":
        return others in ({}, {"status": [Status.ERROR]})
    return action == "cancel" and not others


def _handle(command: TerminalCommand, options: Options, action: str) -> None:
    filters = {name: options[name] for name in entries.FILTERS if options[name] is not None}
    for name, value in filters.items():
        # An unset shell variable must not widen the action.
        if not value or not str(value).strip() or name in options.get("repeated", ()):
            raise CommandError(f"--{name}: " + _("Give one value that is not empty."), returncode=USAGE)
    is_for_batch = _is_for_whole_batch(options, filters, action)
    if options.get("stop") and not is_for_batch:
        raise CommandError(_("--stop goes with --batch and no other filter."), returncode=USAGE)
    if is_for_batch:
        _act_on_batch(command, options, action)
        return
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
        _report_dry_run(command, options, matching.count())
    else:
        with _progress(command, options) as show:
            result = bulk.act(matching, action, on_progress=show)
        _report(command, options, result)
    if action == "cancel" and "batch" in filters:
        command.stderr.write(_("This leaves the batch itself uncancelled. --batch alone cancels it."), str)


def _act_on_batch(command: TerminalCommand, options: Options, action: str) -> None:
    batch = common.find_batch(options["batch"])
    if options["dry_run"]:
        members = batch.entries.filter(status__in=UNFINISHED if action == "cancel" else [Status.ERROR])
        _report_dry_run(command, options, members.count())
    elif action == "cancel":
        batches.cancel(command, options, batch)
    else:
        _report(command, options, batch.restart_failed())


def _report_dry_run(command: TerminalCommand, options: Options, matching: int) -> None:
    if options["json"]:
        from ...api.bulk import dry_run_data

        command.print_json(dry_run_data(matching))
    else:
        command.say(_("Entries that match: %d. Nothing was changed.") % matching)


def _report(command: TerminalCommand, options: Options, result: bulk.BulkResult) -> None:
    if options["json"]:
        from ...api.bulk import result_data

        command.print_json(result_data(result))
    elif options["verbosity"]:
        counts = {**asdict(result), "refused": sum(result.refused.values())}
        command.say(_("Done: %(done)d. Unchanged: %(unchanged)d. Refused: %(refused)d.") % counts)
        for reason, times in sorted(result.refused.items(), key=lambda item: -item[1]):
            command.say(f"{times:>7}  {one_line(reason)}", "yellow")
    if result.refused and not (result.done or result.unchanged):
        raise CommandError(_("Every entry that matches was refused."), returncode=REFUSED)


@contextmanager
def _progress(command: TerminalCommand, options: Options) -> Iterator[Callable[[int, int], None]]:
    if options["json"] or not options["verbosity"] or not command.stdout.isatty():
        yield lambda handled, total: None
        return
    with common.progress_bar(command, _("Entries")) as show:
        yield lambda handled, total: show(handled, total, "")


def _action(
    action: str, help: str, on_batch: str = "", arguments: Callable[[ArgumentParser], None] = _arguments
) -> Subcommand:
    text = f"{help} For one entry, or all that match. {on_batch}".strip()
    return Subcommand(text, partial(_handle, action=action), arguments)


CANCEL = _action(
    "cancel",
    "End any run, and finish the entry as cancelled.",
    "With --batch alone it cancels the batch, for good: running members finish, unless --stop is given.",
    _cancel_arguments,
)
HOLD = _action("set_on_hold", "Set On Hold: no further run starts.")
READY = _action("set_status_to_ready", "Set Status to Ready: the entry runs according to its schedule.")
RESTART = _action(
    "restart",
    "Make the failed or stopped occurrence due again.",
    "With --batch alone, the batch's members in Error.",
)
