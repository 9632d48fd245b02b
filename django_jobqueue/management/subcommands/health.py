from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ... import notifications
from ...monitoring import health
from ._entries import number
from ._exit_codes import FAILED
from ._terminal import TerminalCommand, one_line

HELP = "Tell how the queue is doing. Exits with 1 when it is unhealthy."


def add_arguments(parser: ArgumentParser) -> None:
    for name, text in health.THRESHOLDS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=number(0, 10**9), metavar="N", help=text)
    parser.add_argument(
        "--notify",
        action="store_true",
        help="First raise late-run alerts and deliver notifications, as a dispatcher would.",
    )


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    if options["notify"]:
        notifications.alert_late_runs()
        notifications.deliver_due()
    report = health.check(health.Thresholds.given(options))
    if options["json"]:
        from ...api.serializers.health import JobQueueHealthSerializer

        command.print_json(JobQueueHealthSerializer(report).data)
    elif options["verbosity"]:
        _show(command, report)
    if not report.healthy:
        reasons = one_line(" ".join(finding.message for finding in report.problems))
        raise CommandError(_("The queue is unhealthy. %s") % reasons, returncode=FAILED)


def _show(command: TerminalCommand, report: health.Health) -> None:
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
