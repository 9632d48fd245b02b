"""CI's judgement of skipped tests, on reports that pytest really wrote."""

import os
import subprocess
import sys

from tests.support.commands import ROOT

TESTS = """
import os, pytest
FIRST = os.environ["RUN"] == "first"
def test_runs(): pass
@pytest.mark.skipif(FIRST, reason="PostgreSQL only")
def test_one_database(): pass
@pytest.mark.skipif(FIRST, reason="pgbouncer is not installed")
def test_lacks_a_program(): pass
@pytest.mark.skip(reason="later")
def test_never_runs(): pass
"""
MODULE = """
import os, pytest
if os.environ["RUN"] == "first":
    pytest.skip("Django 6 only", allow_module_level=True)
def test_runs(): pass
"""


def test_only_skips_that_hide_a_test_fail_the_run(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text(MODULE)
    for run in ("first", "second"):
        env = {**os.environ, "RUN": run, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(
            [sys.executable, "-m", "pytest", f"--junitxml={run}"], cwd=tmp_path, env=env, check=True
        )
    command = [sys.executable, ROOT / ".ci/check_skips.py", "first", "second"]
    check = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert check.returncode == 1
    assert check.stderr.splitlines() == [
        "test_some.test_lacks_a_program skipped in first: pgbouncer is not installed",
        "test_some.test_never_runs skipped in every run: later",
    ]
