"""docs/reference.md against the code. What that page lists is released for good."""

import dataclasses
import inspect
import re
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.management import BaseCommand, get_commands
from django.dispatch import Signal

from django_jobqueue import Job, enqueue, signals, tasks, urls
from django_jobqueue.conf import OPTIONS
from django_jobqueue.testing import run_due
from tests.management.test_reference import flags, parser_of
from tests.support.commands import ROOT
from tests.support.testapp.objects.basic import always_fails

#: In a public module's `__all__` only for the package's other layers.
PRIVATE = {
    "django_jobqueue.models": {
        *("Cause", "LogStatus", "ObjectType", "Status", "Trigger"),
        *("JobQueueEvent", "JobQueueNotification", "JobQueueReport", "JobQueueRunner", "JobQueueState"),
    },
    "django_jobqueue.reports": {"produce"},
    "django_jobqueue.scheduling": {"DateFormulaError", "Occurrence", "Schedule", "calc_date"},
}


def table(heading):
    """Per row, the code spans of its first two cells."""
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    rows = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("|")][2:]
    assert rows
    return [[re.findall(r"`(.+?)`", cell) for cell in row] for row in rows]


def pairs(heading):
    return [(key, value) for keys, values in table(heading) for key in keys for value in values]


def values(heading):
    return {value for _, cell in table(heading) for value in cell}


def name_of(member):
    return member.partition("(")[0]


def model(name):
    return apps.get_model("django_jobqueue", name)


def is_kept(owner, member):
    """Whether `owner` has the name, with the listed arguments as its first ones."""
    name, called, arguments = member.removesuffix(")").partition("(")
    if not hasattr(owner, name):
        return False
    if not called:
        return True
    listed = re.findall(r"[*\w]+", arguments)
    parameters = [p for p in inspect.signature(getattr(owner, name)).parameters.values() if p.name != "self"]
    names = ["**" * (p.kind is p.VAR_KEYWORD) + p.name for p in parameters]
    unlisted = parameters[len(listed) :]
    return names[: len(listed)] == listed and all(
        p.default is not p.empty or p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in unlisted
    )


@pytest.mark.parametrize("member", ["gone", "progress(done, sum)", "progress(total, done)", "progress()"])
def test_a_lost_name_or_a_changed_argument_is_noticed(member):
    assert not is_kept(Job, member)


def test_every_import_is_kept():
    promised = set(pairs("Imports"))
    if not tasks._is_available():
        promised.remove(("django_jobqueue.tasks", "JobQueueBackend"))
    assert [pair for pair in promised if not is_kept(import_module(pair[0]), pair[1])] == []


def test_every_exported_name_is_listed():
    listed = {(module, name_of(member)) for module, member in pairs("Imports")}
    exported = {
        (module, name)
        for module, _ in listed
        for name in getattr(import_module(module), "__all__", ())
        if name not in PRIVATE.get(module, ())
    }
    assert exported - listed == set()


def test_the_job():
    (_, attributes), (_, methods) = table("The job")
    fields = {field.name for field in dataclasses.fields(Job) if field.name[0] != "_"}
    assert set(attributes) == fields | {
        name for name, each in vars(Job).items() if isinstance(each, property)
    }
    assert set(map(name_of, methods)) == {name for name in dir(Job) if name[0] != "_"} - set(attributes)
    assert [method for method in methods if not is_kept(Job, method)] == []


def test_a_registered_function():
    assert set(map(name_of, values("A registered function"))) == vars(always_fails).keys()


def test_every_member_of_a_model_is_kept():
    assert [pair for pair in pairs("Models") if not is_kept(model(pair[0]), pair[1])] == []


def test_the_choices():
    for (path,), listed in table("Choices"):
        model_name, field = path.split(".")
        assert set(listed) == {value for value, _ in model(model_name)._meta.get_field(field).choices}, path


def test_the_signals(db):
    listed = {name: set(arguments) for (name,), arguments in table("Signals")}
    assert listed.keys() - {"post_save"} == {n for n, v in vars(signals).items() if isinstance(v, Signal)}
    received = []

    def receiver(sender, signal, **arguments):
        received.append(set(arguments))

    signals.job_failed_finally.connect(receiver)
    try:
        enqueue(always_fails)
        run_due()
    finally:
        signals.job_failed_finally.disconnect(receiver)
    assert received == [listed["job_failed_finally"]]


def test_the_permissions(db):
    stored = Permission.objects.filter(content_type__app_label="django_jobqueue")
    assert values("Permissions") == set(stored.values_list("codename", flat=True))


def test_the_settings():
    assert values("Settings") == OPTIONS.keys()


def test_the_commands_and_their_flags():
    own = {name for name, app in get_commands().items() if app == "django_jobqueue"}
    parsers = {name: parser_of(name) for name in own}
    for name, parser in parsers.pop("jobqueue")._subparsers._group_actions[0].choices.items():
        assert "--json" in flags(parser), name
        parsers[f"jobqueue {name}"] = parser
    common = flags(BaseCommand().create_parser("manage.py", "any")) | {"--json", "--skip-checks"}
    listed = {
        re.sub(r" \[?[A-Z]+\]?", "", command): set(cell)
        for commands, cell in table("Commands")
        for command in commands
    }
    assert listed == {name: flags(parser) - common for name, parser in parsers.items()}


def test_the_routes():
    served = {
        (
            method.upper(),
            re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(url.pattern)).replace("{pk}", "{id}") or "/",
        )
        for url in urls.urlpatterns
        for method in url.callback.actions.keys() - {"head"}
    }
    assert set(pairs("Routes")) == served
