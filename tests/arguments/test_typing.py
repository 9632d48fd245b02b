import re
import subprocess
import sys
from pathlib import Path

import pytest

from django_jobqueue.entry_fields import EntryFields
from django_jobqueue.lifecycle import validation
from tests.support.commands import ROOT

MISTAKES = Path(__file__).with_name("mistakes.py")


def test_the_typed_fields_are_those_that_enqueue_takes():
    settable = {name for name, field in validation.fields_by_name().items() if field.editable}
    settable -= {"object_type", "object_id"}
    assert EntryFields.__optional_keys__ == settable | validation.REFERENCES | {"delay", "on_duplicate"}


# Once is enough, and that run has the linters installed.
@pytest.mark.only_on("sqlite")
@pytest.mark.timeout(600)
def test_mypy_finds_each_mistake_and_nothing_else():
    pytest.importorskip("mypy")
    # With the project's options and cache, so that this and `make lint` share the work.
    done = subprocess.run([sys.executable, "-m", "mypy", MISTAKES], cwd=ROOT, capture_output=True, text=True)
    found = set(map(int, re.findall(r"mistakes\.py:(\d+): error", done.stdout)))
    lines = enumerate(MISTAKES.read_text().splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("# mistake")}, (
        done.stdout + done.stderr
    )
