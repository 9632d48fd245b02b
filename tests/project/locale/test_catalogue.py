"""The German catalogue against the source. To refresh it, see docs/development.md."""

import re
import shutil
import subprocess
from gettext import GNUTranslations

import pytest
from django.core.management import call_command

from tests.support.commands import ROOT

PACKAGE = ROOT / "django_jobqueue"
PO = PACKAGE / "locale/de/LC_MESSAGES/django.po"

needs_gettext = pytest.mark.skipif(not shutil.which("msgfmt"), reason="GNU gettext is not installed.")


def run(*arguments):
    done = subprocess.run(arguments, capture_output=True, encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stderr


def messages(path):
    with path.open("rb") as file:
        return {key: text for key, text in GNUTranslations(file)._catalog.items() if key}


def placeholders(text):
    found = re.findall(r"%(?:\(\w+\))?[\d.]*[a-z%]|\{\w*\}", text)
    # Only those without a name must keep their order.
    return sorted(found), [each for each in found if "(" not in each]


@needs_gettext
def test_the_compiled_catalogue_matches_its_source(tmp_path):
    # --check also compares the placeholders of plural forms.
    run("msgfmt", "--check", "-o", tmp_path / "django.mo", PO)
    assert messages(PO.with_suffix(".mo")) == messages(tmp_path / "django.mo")


@needs_gettext
def test_every_message_is_translated(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc", "*.po", "*.mo"))
    monkeypatch.chdir(copy)
    call_command("makemessages", locale=["de"], keep_pot=True, verbosity=0)
    run("msgcmp", "--no-fuzzy-matching", PO, copy / "locale/django.pot")


def test_scripts_hold_no_messages():
    """They get theirs from the page, so there is no djangojs catalogue."""
    scripts = list(PACKAGE.glob("static/**/*.js"))
    assert scripts
    assert [path.name for path in scripts if "gettext(" in path.read_text(encoding="utf-8")] == []


def test_translations_keep_their_placeholders():
    for key, text in messages(PO.with_suffix(".mo")).items():
        source = key[0] if isinstance(key, tuple) else key
        assert placeholders(text) == placeholders(source), source


def test_the_catalogue_names_no_source_files():
    assert "\n#: " not in PO.read_text(encoding="utf-8")
