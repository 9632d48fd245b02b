"""The reference pages against the code."""

import re
from argparse import SUPPRESS
from ast import literal_eval

from django.core.management import BaseCommand, load_command_class

from django_jobqueue.conf import OPTIONS
from tests.support.commands import ROOT


def flags(parser):
    shown = (action for action in parser._actions if action.help != SUPPRESS)
    return {flag for action in shown for flag in action.option_strings if flag.startswith("--")}


def parser_of(name):
    return load_command_class("django_jobqueue", name).create_parser("manage.py", name)


def test_every_setting_is_documented_with_its_default():
    page = (ROOT / "docs/settings.md").read_text().partition("## Django settings")[0]
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page, re.MULTILINE))
    assert documented.keys() == OPTIONS.keys()
    for key in OPTIONS.keys() - {"WORKERS"}:
        default = OPTIONS[key].default
        assert literal_eval(documented[key].strip("`")) == (
            list(default) if isinstance(default, tuple) else default
        )


def test_every_subcommand_and_flag_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    common = flags(BaseCommand().create_parser("manage.py", "any")) | {"--json", "--skip-checks"}
    assert [flag for flag in flags(parser_of("run_jobqueue")) - common if f"| `{flag}" not in page] == []
    for name, parser in parser_of("jobqueue")._subparsers._group_actions[0].choices.items():
        row = re.search(rf"^\| `{name}[ `].*", page, re.MULTILINE)
        assert row, name
        assert set(re.findall(r"`(--[\w-]+)", row[0])) == flags(parser) - common, name
