"""The example project, through its own manage.py, in a data directory of the test's."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from tests.support.commands import ROOT
from tests.support.waiting import wait_for


def query(directory, sql):
    with closing(sqlite3.connect(directory / "db.sqlite3", timeout=30)) as database:
        return database.execute(sql).fetchall()


def processes_in(directory):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("EXAMPLE_DATA_DIR") == str(directory):
                found.append(process)
    return found


@contextmanager
def demo(directory, environment):
    """Yields a function that reads the terminal; ends with Ctrl-C."""
    terminal = directory / "terminal.txt"
    with terminal.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "manage.py", "demo", "--port", "0"],
            cwd=ROOT,
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        wait_for(lambda: "Job queue started" in terminal.read_text() or process.poll() is not None, 90)
        yield terminal.read_text
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
        assert processes_in(directory) == []
        assert "Traceback" not in terminal.read_text()
    finally:
        print(terminal.read_text())
        for left in processes_in(directory):
            with suppress(psutil.Error):
                left.kill()
        process.wait()


def fetch(terminal, path):
    return build_opener(ProxyHandler({})).open(re.search(r"http://\S+", terminal)[0] + path)


def front_page(terminal):
    with suppress(OSError), fetch(terminal, "") as page:
        return page.read().decode()


def status_of(terminal, path):
    try:
        return fetch(terminal, path).status
    except HTTPError as refusal:
        return refusal.code


@pytest.mark.timeout(300)
def test_the_demo_fails_five_times_alerts_once_and_can_be_run_again(tmp_path, environment):
    with demo(tmp_path, environment) as terminal:
        assert "Log in" in wait_for(lambda: front_page(terminal()))
        assert status_of(terminal(), "api/jobqueue/entries/") == 403
        wait_for(lambda: "5 of 5, gave up" in terminal() and "ALERT" in terminal(), 120)
    assert re.findall(r"70101\).* attempt (\d) of 5", terminal()) == ["1", "2", "3", "4", "5"]
    assert terminal().count("retrying in") == 4
    assert terminal().count("ALERT") == 1

    log, entries = "django_jobqueue_jobqueuelogentry", "django_jobqueue_jobqueueentry"
    errors = f"select object_id, count(*) from {log} where status = 'error' group by 1 order by 1"
    assert query(tmp_path, errors) == [("50400", 3), ("70101", 5)]
    assert query(tmp_path, "select status from django_jobqueue_jobqueuebatch") == [("failed",)]
    assert query(tmp_path, "select count(*) from closing_bill") == [(21,)]
    assert query(tmp_path, f"select count(*) from {log} where category_code = 'TAX'") == [(15,)]
    assert query(tmp_path, f"select status from {entries} where object_id = '50110'") == [
        ("on_hold_inactive",)
    ]
    assert [path.read_bytes()[:4] for path in tmp_path.rglob("*.pdf")] == [b"%PDF"]
    assert query(tmp_path, "select count(*) from sales_invoice where number like 'WEB-%'") == [(5,)]
    assert query(tmp_path, "select count(posted_on) from sales_invoice where number like 'INV-%'") == [(36,)]

    tables = ("auth_user", "sales_invoice", "operations_alert", entries)
    counts = " union all ".join(f"select count(*) from {table}" for table in tables)
    before = query(tmp_path, counts)
    with demo(tmp_path, environment) as terminal:
        wait_for(lambda: front_page(terminal()))
    assert query(tmp_path, counts) == before
