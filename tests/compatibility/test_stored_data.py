import subprocess
import sys

import pytest

from tests.support.commands import ROOT


@pytest.mark.parametrize("migration", ["0001", "0002"])
def test_the_data_of_a_release_migrates_and_works(migration):
    """In a process of its own, and so in a database of its own: this one's schema is never touched."""
    path = f"tests/compatibility/stored/upgrade_{migration}.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:schemathesis", path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
