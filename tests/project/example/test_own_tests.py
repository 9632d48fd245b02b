"""The example's tests use django_jobqueue.testing, and pass under both of the runners that projects use."""

import re
import subprocess
import sys

import pytest

from tests.support.commands import ROOT

RUNNERS = {
    "django": (["manage.py", "test"], r"Ran (\d+) tests"),
    "pytest": (["-m", "pytest", "--ds=example_project.settings", "example_project"], r"(\d+) passed"),
}


@pytest.mark.parametrize("name", RUNNERS)
def test_they_pass(name, environment):
    arguments, summary = RUNNERS[name]
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    written = sum(path.read_text().count("def test_") for path in ROOT.glob("example_project/tests/*.py"))
    assert int(re.search(summary, output)[1]) >= written > 0
