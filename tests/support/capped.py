"""Runs a function in a child process that may use only so much memory and CPU time.

The kernel counts both, so a busy machine does not fail a test. What a database server uses is not counted.
"""

import os
import pickle
import resource
import signal
import tempfile
import traceback
import warnings

import psutil
import pytest
from django.db import connections


def capped(function, *, megabytes=100, cpu_seconds=5):
    """Returns the function's result, which must pickle. Fails the test if it raises or passes a cap.

    The child is a fork: it has the test's data and settings, and `megabytes` comes on top of them. It opens
    its own connections, so a function that queries needs `transactional_db`.
    """
    assert not any(each.in_atomic_block for each in connections.all()), "Use transactional_db, not db."
    connections.close_all()
    with tempfile.TemporaryFile() as outcome:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # pytest's own threads take no lock of ours
            child = os.fork()
        if not child:
            _run(function, megabytes, cpu_seconds, outcome)
        code = _wait(child)
        if code == -signal.SIGXCPU:
            pytest.fail(f"It took more than {cpu_seconds} s of CPU time.")
        if code:
            pytest.fail(f"It ended with code {code}, under a cap of {megabytes} MB.")
        outcome.seek(0)
        result, failure = pickle.load(outcome)
    if failure:
        pytest.fail(f"Under a cap of {megabytes} MB:\n{failure}", pytrace=False)
    return result


def _run(function, megabytes, cpu_seconds, outcome):
    code = 1
    try:
        usual = resource.getrlimit(resource.RLIMIT_AS)
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_CPU, cpu_seconds)
        _limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + megabytes * 2**20)
        try:
            answer = pickle.dumps((function(), ""))
        except BaseException:
            resource.setrlimit(resource.RLIMIT_AS, usual)
            answer = pickle.dumps((None, traceback.format_exc()[-20_000:]))
        outcome.write(answer)
        outcome.flush()
        code = 0
        connections.close_all()
    finally:
        # Never back into pytest, which would tear down the parent's fixtures.
        os._exit(code)


def _limit(kind, value):
    resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def _wait(child):
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except BaseException:  # the test's timeout, or Ctrl-C
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise
