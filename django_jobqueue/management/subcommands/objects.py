from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from ... import registry
from ._terminal import TerminalCommand

HELP = "List what entries may run."


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none of its own."""


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    objects = sorted(registry.all_objects(), key=lambda obj: (obj.type, obj.id))
    if options["json"]:
        from ...api.serializers.objects import JobQueueObjectSerializer

        command.print_json(JobQueueObjectSerializer(objects, many=True).data)
    elif objects:
        columns = [_("Type"), _("ID"), _("Caption"), _("Request Page"), _("Permissions")]
        command.print_table(columns, map(_cells, objects))
    else:
        command.say(_("Nothing is registered. Put a function with @codeunit into an app's jobs.py."))


def _cells(obj: registry.RegisteredObject) -> list[object]:
    fields = getattr(obj.form, "base_fields", ())
    return [obj.type, obj.id, obj.caption, ", ".join(fields), ", ".join(obj.permissions)]
