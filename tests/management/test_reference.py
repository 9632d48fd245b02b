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
    page = (ROOT / "docs/reference/settings.md").read_text()
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page, re.MULTILINE))
    assert documented.keys() == OPTIONS.keys()
    for key in OPTIONS.keys() - {"WORKERS"}:
        default = OPTIONS[key].default
        assert literal_eval(documented[key].strip("`")) == (
            list(default) if isinstance(default, tuple) else default
        )


def subcommands():
    return parser_of("jobqueue")._subparsers._group_actions[0].choices


def test_every_subcommand_is_explained_and_no_flag_is_made_up():
    page = (ROOT / "docs/reference/commands.md").read_text()
    dispatcher, _, operating = page.partition("\n## jobqueue\n")
    common = flags(BaseCommand().create_parser("manage.py", "any"))
    assert (
        set(re.findall(r"`(--[\w-]+)", dispatcher)) - {"--help"} == flags(parser_of("run_jobqueue")) - common
    )
    items = "\n".join(re.findall(r"^- .*", operating.partition("\n### ")[0], re.MULTILINE))
    assert [name for name in subcommands() if not re.search(rf"`{name}[ `]", items)] == []
    assert set(re.findall(r"--[a-z][\w-]+", operating)) <= set().union(*map(flags, subcommands().values()))


def test_every_flag_is_explained_by_its_help_or_by_the_page():
    # tests/compatibility/ checks that docs/reference.md lists them all, each with its subcommand.
    page = (ROOT / "docs/reference/commands.md").read_text()
    for name, parser in subcommands().items():
        without_help = {flag for each in parser._actions if not each.help for flag in each.option_strings}
        assert [flag for flag in without_help if f"`{flag}`" not in page] == [], name
