import subprocess
import sys

from tests.support.commands import ROOT


def test_the_data_of_the_first_release_migrates_and_works():
    """In a process of its own, and so in a database of its own: this one's schema is never touched."""
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            "tests/compatibility/stored/upgrade.py",
        ],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=170,
    )
    assert done.returncode == 0, done.stdout + done.stderr
