"""Nobody reads what `run_jobqueue` prints."""

import fcntl
import os
import re
import subprocess

import pytest

from django_jobqueue import enqueue_many
from tests.support.faults import order, wait_until_drained
from tests.support.marks import once_per_django
from tests.support.testapp.objects.faults import misbehave
from tests.support.waiting import wait_for, wait_for_status

pytestmark = once_per_django

#: The project's own handler writes each failure there too, from the job process.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "INFO"},
}


@pytest.fixture
def unread(runner):
    """A runner that has printed far more than its pipe and its own buffer hold."""
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    enqueue_many(misbehave, [{"parameter_string": "fail", "parameters": {"text": "x", "times": 50_000}}] * 40)
    command = runner(stdout=writing, stderr=subprocess.STDOUT, overrides={"LOGGING": LOGGING})
    os.close(writing)
    with open(reading, "rb", buffering=0) as pipe:
        wait_until_drained(60)
        yield command, pipe


def test_jobs_go_on_and_the_dropped_lines_are_counted(unread):
    command, pipe = unread
    os.set_blocking(pipe.fileno(), False)
    heard = bytearray()

    def has_said(text):
        while data := pipe.read(1 << 16):
            heard.extend(data)
        return text in heard

    wait_for(lambda: has_said(b"were dropped"))
    wait_for_status(order("nothing", description="The last one"), "finished")
    command.process.terminate()
    wait_for(lambda: has_said(b"Job queue stopped."))
    assert (command.wait(), b"The last one" in heard) == (0, True)
    assert int(re.search(rb"(\d+) lines? were dropped", heard)[1]) > 40


def test_a_shutdown_ends_all_the_same(unread):
    command, _pipe = unread
    assert command.stop() == 0
    wait_for(lambda: not command.processes(), 10)


def test_a_burst_loses_no_line_to_a_reader_that_pauses_or_merely_keeps_up(runner):
    for times, pauses in ((5_000, True), (500_000, False)):
        parameters = {"text": "line\\n", "times": times}
        order("fail", parameters)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = runner("--burst", overrides={"LOGGING": LOGGING}, **streams)
        with command.process.stdout as pipe:
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
            assert not pauses or command.wait() == 0
            heard = pipe.read()
        assert (heard.count(b"line\n") >= times, b"dropped" in heard) == (True, False)
