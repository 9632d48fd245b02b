"""`run` and `logs --follow`, with real processes."""

import json
import os
import pty
import signal
import threading
from contextlib import suppress

import psutil
import pytest
from django.core.management import call_command

from django_jobqueue.models import JobQueueLogEntry
from tests.support import evidence
from tests.support.rows import make_entry, make_run
from tests.support.waiting import wait_for


def test_run_exits_with_the_outcome(manage):
    command = manage("jobqueue", "run", make_entry(70101).pk)
    assert command.wait() == 1
    assert "in always_fails" in command.output
    assert "(exception: RuntimeError: The printer is on fire.)" in command.output
    assert "\x1b" not in command.output


def test_run_shows_a_bar_on_a_terminal(transactional_db, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "150")
    entry, (ours, theirs), seen = (
        make_entry("api.talkative", parameter_string="gate"),
        pty.openpty(),
        bytearray(),
    )

    def watch():
        with suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                seen.extend(chunk)
                if b"40%" in seen:
                    evidence.open_gate()

    (watcher := threading.Thread(target=watch)).start()
    with open(theirs, "w", encoding="utf-8") as terminal:
        call_command("jobqueue", "run", entry.pk, stdout=terminal)
    watcher.join()
    for part in ("━", r"2/5 [bold]page\x1b[2J two", "second line", 'Result: {"pages": 5}'):
        assert part in seen.decode()


def test_inline_keeps_its_lease_while_every_thread_is_suspended(manage):
    entry = make_entry("api.suspended")
    command = manage(
        "jobqueue", "run", entry.pk, "--inline", "--json", "--skip-checks", jobqueue={"LEASE_SECONDS": 3}
    )
    wait_for(lambda: psutil.Process(command.pid).status() == psutil.STATUS_STOPPED, 60)
    assert evidence.notes("started")[0]["pid"] == command.pid
    granted = entry.last_run.lease_until
    wait_for(lambda: entry.last_run.lease_until > granted + 3.5)
    os.kill(command.pid, signal.SIGCONT)
    assert command.wait() == 0
    assert (json.loads(command.output)["result"], command.processes()) == ("continued", [])


@pytest.mark.parametrize(("flags", "how"), [(["--inline"], "stop"), ([], "sigterm")])
def test_an_interrupted_run_is_closed_as_stopped(manage, flags, how):
    entry = make_entry("api.talkative", parameter_string="never")
    command = manage("jobqueue", "run", entry.pk, *flags)
    wait_for(lambda: entry.last_run and entry.last_run.progress_done == 2, 60)
    # Its first line imports rich. Python exits by SIGINT if an interrupt lands in an `eval` there.
    wait_for(lambda: command.output)
    entry.stop() if how == "stop" else command.process.terminate()
    assert command.wait() == (1 if how == "stop" else 130)
    assert (entry.last_run.cause, "Traceback" in command.output) == ("stopped", False)


def test_follow_shows_runs_and_their_output_as_they_come(manage):
    entry = make_entry(description="Job")
    make_run(entry, output="from before\n")
    command = manage("jobqueue", "logs", "Job", "--follow", "--skip-checks")
    wait_for(lambda: "from before" in command.output, 60)
    make_run(output="of another entry\n")
    run = make_run(entry, status="in_process", output="one\n")
    wait_for(lambda: "one" in command.output)
    closing = {"status": "error", "cause": "timeout", "open_for": None, "ended_at": run.started_at}
    JobQueueLogEntry.objects.filter(pk=run.pk).update(output="one\ntwo\n", **closing)
    wait_for(lambda: "timeout" in command.output)
    assert command.stop(signal.SIGINT) == 0
    lines = command.output.splitlines()
    assert [line.strip() for line in lines if line.startswith(" ")] == ["from before", "one", "two"]
    assert len(lines) == 6


def test_a_database_that_is_not_migrated(manage, tmp_path):
    empty = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "empty.sqlite3"}}
    command = manage("jobqueue", "health", overrides={"DATABASES": empty})
    assert (command.wait(), "migrated?" in command.output, "Traceback" in command.output) == (5, True, False)
