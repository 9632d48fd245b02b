"""The arguments of `call_command`, as the command line of a command entry."""

import shlex
from argparse import Action, ArgumentParser, BooleanOptionalAction, _AppendAction
from functools import partial
from typing import Any

from django.core.management import get_commands, load_command_class
from django.utils.translation import gettext as _

from ... import registry
from ..rows import BadValue, Row, shown

FUNCTION = "django.core.management.call_command"


def convert(row: Row, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Makes the row run the command itself, unless the project has wrapped `call_command`."""
    if row.values["object_id"] != FUNCTION or registry.find(row.values["object_type"], FUNCTION):
        return
    kwargs = dict(kwargs)
    name, *positional = args or [kwargs.pop("command_name", None)]
    if not isinstance(name, str) or not name.strip():
        row.refuse("args", _("It names no command."))
        return
    parser = _parser(name) if kwargs else None
    words = [str(word) for value in positional for word in _as_list(value)]
    for key, value in kwargs.items():
        words += row.read("kwargs", partial(_option, parser, key), value) or []
    if kwargs and parser is None:
        row.note(_("The command is not known here, so its options are spelled by their names. Check them."))
    if row.values["description"] == FUNCTION:
        row.values["description"] = name[:250]
    row.columns |= {"object_id": "args", "parameter_string": "args, kwargs"}
    row.values |= {
        "object_type": "command",
        "object_id": name,
        "parameter_string": shlex.join(words),
        "parameters": {},
    }


def _parser(name: str) -> ArgumentParser | None:
    """Only of a command that the project has listed: a file must not choose what is imported."""
    if not registry.find("command", name) or name not in get_commands():
        return None
    return load_command_class(get_commands()[name], name).create_parser("", name)


def _option(parser: ArgumentParser | None, key: str, value: Any) -> list[str]:
    if parser is None:
        flag = "--" + key.replace("_", "-")
        if value is None or isinstance(value, bool):
            return [flag] if value else []
        return [f"{flag}={item}" for item in _as_list(value)]
    for action in parser._actions:
        # `call_command` knows an option by its destination, and by the name of its flag.
        names = {action.dest, *(flag.lstrip("-").replace("-", "_") for flag in action.option_strings)}
        if action.option_strings and key in names and (words := _spelled(action, value)) is not None:
            return words
    raise BadValue(_("The command line cannot say “%s”.") % shown(f"{key}={value!r}"))


def _spelled(action: Action, value: Any) -> list[str] | None:
    flag = max(action.option_strings, key=len)
    if value == action.default and not action.required:
        return []
    if isinstance(action, BooleanOptionalAction):
        return [action.option_strings[0 if value else -1]]
    if action.nargs == 0:
        return [flag] if value == action.const else None
    items = _as_list(value)
    if not items or any(item is None or isinstance(item, bool | dict | list) for item in items):
        return None
    if action.nargs not in (None, "?"):
        return [flag, *map(str, items)]
    if isinstance(value, list) != isinstance(action, _AppendAction):
        return None
    return [f"{flag}={item}" for item in items]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
