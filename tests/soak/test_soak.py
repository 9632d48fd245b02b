"""Short soaks. Each starts a PostgreSQL of its own, so one of the suite's runs is enough for them."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import ROOT
from tests.support.servers import program

pytestmark = [
    pytest.mark.only_on("postgresql"),
    pytest.mark.timeout(400),
]


def soak(*arguments):
    program("initdb")
    command = [sys.executable, "-m", "tests.soak", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = process.communicate()[0]
        finally:
            # Not a kill: the soak must get to end its runners and its server.
            process.terminate()
    print(output)
    return process.returncode, output


def figure(output, name):
    return int(re.search(rf"^ *{name} +(\d+)$", output, re.MULTILINE)[1])


def test_every_promise_holds_through_a_round_of_faults():
    code, output = soak("--jobs", "240", "--pause", "0.3")
    assert (code, "BROKEN" in output) == (0, False)
    faults = ("crash database", "kill machine", "stall connections", "run out of processes")
    batches = ("batches restarted", "members added by a member", "starts under a rate limit")
    for name in (*faults, *batches, "cut short", "final failures", "ledger lines", "runs claimed ahead"):
        assert figure(output, name) > 0


def test_without_fencing_the_checker_fails():
    code, output = soak("--jobs", "2", "--cut-off-only", "--without-fencing")
    assert (code, figure(output, "cut off worker")) == (1, 2)
    broken = set(re.findall(r"^BROKEN: (.*?):", output, re.MULTILINE))
    assert broken >= {"no job overlaps itself", "each cycle ends once", "each ledger line exists once"}
    shutil.rmtree(re.search(r"logs are in (.*)", output)[1])


def test_with_fencing_the_same_soak_passes():
    code, output = soak("--jobs", "2", "--cut-off-only")
    assert (code, figure(output, "cut off worker"), figure(output, "cut short")) == (0, 2, 2)
