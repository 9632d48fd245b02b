"""`run_jobqueue`'s arguments, its health port, and Windows."""

import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from django.core.management import CommandError, call_command

from tests.support import evidence
from tests.support.commands import ROOT
from tests.support.faults import order, probe, started
from tests.support.marks import once_per_django
from tests.support.servers import HOST, free_port
from tests.support.waiting import wait_for


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--workers -1", "--workers must be a whole number from 0"),
        ("--workers 0", "Q_CLUSTER is not set"),
        ("--workers 0 --category A", "category flags need workers"),
        ("--workers 0 --exclude-category A", "category flags need workers"),
        ("--workers 0 --burst", "--burst needs workers"),
        ("--burst --reload", "nothing for --reload to restart"),
        ("--category A --exclude-category A", "both asked for and excluded"),
        ("--health-port http", "takes a port from 1 to 65535"),
        ("--health-port 70000", "takes a port from 1 to 65535"),
    ],
)
def test_arguments_that_make_no_sense_are_refused(arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("run_jobqueue", *arguments.split())


def test_a_health_port_that_is_taken_is_refused():
    with socket.create_server((HOST, 0)) as taken, pytest.raises(CommandError, match="cannot listen on"):
        call_command("run_jobqueue", health_port=taken.getsockname()[1])


def test_a_transaction_is_refused_with_a_pointer_to_the_test_helper(db):
    with pytest.raises(CommandError, match="run_due"):
        call_command("run_jobqueue", "--burst")


def test_missing_tables_are_named(runner, tmp_path):
    empty = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "empty.sqlite3"}
    command = runner(overrides={"DATABASES": {"default": empty}})
    assert (command.wait(), command.processes()) == (1, [])
    assert "Run: manage.py migrate" in command.output


def listeners(command):
    found = []
    for process in psutil.Process(command.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [(process, each.laddr) for each in process.net_connections() if each.status == "LISTEN"]
    return found


def test_the_health_port_tells_how_the_dispatcher_is(runner):
    port, entry = free_port(), order("wait")
    command = runner("--health-port", port)
    started(entry)
    wait_for(lambda: probe(port, "/ready") == 200)
    with socket.create_connection((HOST, port)), socket.create_connection((HOST, port)) as rude:
        rude.sendall(b"\x00\xff nonsense\r\n\r\n")
        assert [probe(port, path) for path in ("/live", "/ready/?from=probe", "/")] == [200, 200, 404]
    assert psutil.Process(command.pid).num_threads() == 1

    ((answering, address),) = listeners(command)
    assert address == (HOST, port)
    answering.kill()
    wait_for(lambda: probe(port, "/live") == 200)

    command.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: (probe(port, "/live"), probe(port, "/ready")) == (503, 503))
    command.process.send_signal(signal.SIGCONT)

    command.process.terminate()
    wait_for(lambda: (probe(port, "/live"), probe(port, "/ready")) == (200, 503))
    evidence.open_gate()
    assert (command.wait(), command.processes(), probe(port, "/live")) == (0, [], None)
    assert "Traceback" not in command.output


def test_the_health_port_takes_a_host_and_closes_with_a_killed_dispatcher(runner):
    port, entry = free_port(), order("wait")
    command = runner("--health-port", f"localhost:{port}")
    started(entry)
    wait_for(lambda: probe(port, "/live") == 200)
    command.stop(signal.SIGKILL)
    wait_for(lambda: probe(port, "/live") is None, 5)


@once_per_django
def test_without_posix_everything_but_running_jobs_works(tmp_path):
    script = [sys.executable, "-m", "tests.runtime.without_posix", tmp_path / "db.sqlite3"]
    finished = subprocess.run(script, cwd=ROOT, capture_output=True, text=True)
    assert (finished.returncode, finished.stdout.count("WSL")) == (0, 2), finished.stderr
