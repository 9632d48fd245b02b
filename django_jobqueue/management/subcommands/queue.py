"""What concerns the queue as a whole."""

from argparse import ArgumentParser
from functools import partial

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ... import notifications, registry
from ...arguments.signature import arguments_of
from ...declarations import syncing
from ...lifecycle import adoption
from ...models import JobQueueState
from ...monitoring import health, retention, unknown_objects
from . import exit_codes
from .common import number
from .exit_codes import FAILED, REFUSED
from .terminal import Options, Subcommand, TerminalCommand, one_line


def _health_arguments(parser: ArgumentParser) -> None:
    for name, text in health.THRESHOLDS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=number(0, 10**9), metavar="N", help=text)
    parser.add_argument(
        "--notify",
        action="store_true",
        help="First raise late-run alerts and deliver notifications, as a dispatcher would.",
    )


def _health(command: TerminalCommand, options: Options) -> None:
    if options["notify"]:
        notifications.alert_late_runs()
        notifications.deliver_due()
    report = health.check(health.Thresholds.given(options))
    if options["json"]:
        from ...api.monitoring import JobQueueHealthSerializer

        command.print_json(JobQueueHealthSerializer(report).data)
    elif options["verbosity"]:
        _show_health(command, report)
    if not report.healthy:
        reasons = one_line(" ".join(finding.message for finding in report.problems))
        raise CommandError(_("The queue is unhealthy. %s") % reasons, returncode=FAILED)


HEALTH = Subcommand(
    "Tell how the queue is doing. Exits with 1 when it is unhealthy.", _health, _health_arguments
)


def _show_health(command: TerminalCommand, report: health.Health) -> None:
    late = report.oldest_overdue
    facts = {
        _("Dispatchers"): ", ".join(map(str, report.dispatchers)) or 0,
        _("Dead dispatchers"): len(report.dead_dispatchers),
        _("Oldest overdue entry"): f"{late.description} ({late.seconds:.0f} s)" if late else _("None"),
        _("Failed for good"): report.failed_for_good,
        _("Undelivered notifications"): report.undelivered_notifications,
        _("Owner gone"): report.owner_gone,
    }
    command.print_table(["", ""], facts.items(), header=False)
    for finding in report.warnings:
        command.say(_("Warning: %s") % one_line(finding.message), "yellow")
    if report.healthy:
        command.say(_("The queue is healthy."), "green")


def _objects(command: TerminalCommand, options: Options) -> None:
    objects = sorted(registry.all_objects(), key=lambda obj: (obj.type, obj.id))
    if options["json"]:
        from ...api.objects import JobQueueObjectSerializer

        command.print_json(JobQueueObjectSerializer(objects, many=True).data)
    elif objects:
        columns = [_("Type"), _("ID"), _("Caption"), _("Request Page"), _("Permissions")]
        command.print_table(columns, map(_object_cells, objects))
    else:
        command.say(_("Nothing is registered. Put a function with @codeunit into an app's jobs.py."))


OBJECTS = Subcommand("List what entries may run.", _objects)


def _object_cells(obj: registry.RegisteredObject) -> list[object]:
    fields = getattr(obj.form, "base_fields", arguments_of(obj).by_name)
    return [obj.type, obj.id, obj.caption, ", ".join(fields), ", ".join(obj.permissions)]


def _set_paused(command: TerminalCommand, options: Options, *, paused: bool) -> None:
    changed = JobQueueState.change(paused=paused)
    if options["json"]:
        command.print_json({"paused": paused, "changed": changed})
    elif paused:
        command.say(
            _("The queue is paused. Running jobs finish.") if changed else _("The queue was already paused.")
        )
    else:
        command.say(_("The queue is resumed.") if changed else _("The queue was not paused."))
    if not paused and (mismatch := JobQueueState.current().environment_mismatch()):
        command.stderr.write(mismatch)


PAUSE = Subcommand("Start no further job, on any machine, until resume.", partial(_set_paused, paused=True))
RESUME = Subcommand("End a pause.", partial(_set_paused, paused=False))


def _sync_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        action="store_true",
        help="Change nothing; exit 1 if there is work to do, or an unfinished entry has no object.",
    )


def _sync(command: TerminalCommand, options: Options) -> None:
    changes = syncing.sync(dry_run=options["check"])
    unknown = unknown_objects.find() if options["check"] else []
    if options["json"]:
        stranded = [
            syncing.Change(f"{each.object_type} {each.object_id}", "unknown_object", error=each.message)
            for each in unknown
        ]
        command.print_json([change._asdict() for change in (*changes, *stranded)])
    else:
        for change in changes:
            command.say(syncing.describe(change, done=not options["check"]))
        if not changes:
            command.say(_("Every declaration is applied."))
        for each in unknown:
            command.say(one_line(each.message))
    if any(change.error for change in changes) or (changes and options["check"]):
        raise CommandError(_("Not every declaration is applied."), returncode=exit_codes.FAILED)
    if unknown:
        message = _("Some entries cannot run. If their object was renamed, list its old ID in aliases.")
        raise CommandError(message, returncode=exit_codes.FAILED)


SYNC = Subcommand("Apply the schedule() declarations, as migrate does.", _sync, _sync_arguments)


def _prune_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--days", type=number(0, 36500), help="Instead of KEEP_DAYS. A category's own keep_days still holds."
    )
    parser.add_argument("--dry-run", action="store_true", help="Only count.")


def _prune(command: TerminalCommand, options: Options) -> None:
    # A copy of production may still point at production's report files.
    if not options["dry_run"] and (mismatch := JobQueueState.current().environment_mismatch()):
        raise CommandError(mismatch, returncode=REFUSED)
    gone = retention.prune(days=options["days"], dry_run=options["dry_run"], seconds=None)
    if options["json"]:
        command.print_json({**gone, "dry_run": options["dry_run"]})
    elif options["verbosity"]:
        counts = _(
            "entries: %(entries)d, log entries: %(log_entries)d, notifications: %(notifications)d, "
            "reports: %(reports)d, events: %(events)d, batches: %(batches)d"
        )
        command.say((_("Would delete %s.") if options["dry_run"] else _("Deleted %s.")) % (counts % gone))


PRUNE = Subcommand(
    "Delete old finished one-offs, log entries, wakes, skips, notifications and reports, as dispatchers do.",
    _prune,
    _prune_arguments,
)


def _adopt(command: TerminalCommand, options: Options) -> None:
    adopted = adoption.adopt()
    name = JobQueueState.current().environment
    facts = {"environment": name, **(adopted or adoption.Adoption(name, 0, 0))._asdict()}
    if options["json"]:
        command.print_json({"adopted": adopted is not None, **facts})
    elif adopted:
        message = _(
            "Adopted the database from “%(previous_environment)s”. Entries set On Hold: %(held)d. "
            "Undelivered notifications dropped: %(dropped_notifications)d."
        )
        command.say(message % facts)
    else:
        command.say(_("The database belongs to no other environment, so nothing was held or dropped."))


ADOPT = Subcommand(
    "Take over another environment's database: hold every entry and drop undelivered notifications.", _adopt
)
