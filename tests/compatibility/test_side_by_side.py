"""A deploy: release 1 works through the migration, the present code joins it, and release 1 leaves."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
from django.utils.module_loading import import_string

from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification
from tests.support.commands import ROOT
from tests.support.waiting import wait_for

RELEASE_1 = "e46998c"

pytestmark = pytest.mark.timeout(400)

IMPORTS = """
import json, os, re, time
from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import *
from shop.jobs import atomic_relay, fail, meet, post, relay
"""
MIGRATE = 'call_command("migrate", verbosity=0)\n'
MIGRATE_BACK = 'call_command("migrate", "django_jobqueue", "0001", verbosity=0)\n'
STORE = """
JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
JobQueueCalendar.objects.create(code="OFFICE", closed_days=["2999-01-01"])
enqueue(post, parameter_string="done", parameters={"a": [1.5, "é"]}, user=User.objects.create(username="ann"))
failing = enqueue(fail, parameter_string="failed", max_attempts=2)
enqueue(post, parameter_string="blocked", run_after=[failing], unique_key="only")
enqueue(post, recurring=True, cron="0 2 * * *", calendar="OFFICE", earliest_start="2998-01-01T00:00Z")
JobQueueEntry.objects.create(object_id="post", parameter_string="held", category="ONE")
"""
DUMP = """
models = apps.get_app_config("django_jobqueue").get_models(include_auto_created=True)
print(json.dumps({m.__name__: list(m.objects.order_by("pk").values()) for m in models}, default=str))
"""
RELAYS = """
for job in (relay, relay, relay, atomic_relay):
    enqueue(job, parameter_string="relay")
"""
# On SQLite a step has the write lock before its statement, so no job could run in between.
MIGRATE_BETWEEN_JOBS = """
def after_a_job(execute, sql, *arguments):
    if connection.vendor != "sqlite" and re.match("CREATE|ALTER|DROP", sql):
        size, deadline = os.path.getsize("runs.jsonl"), time.monotonic() + 60
        while os.path.getsize("runs.jsonl") == size:
            assert time.monotonic() < deadline, f"No job ran before {sql}"
            time.sleep(0.005)
    return execute(sql, *arguments)

with connection.execute_wrapper(after_a_job):
    call_command("migrate", verbosity=0)
"""
PAIR = """
enqueue(post, parameter_string="{0}", user=User.objects.get())
enqueue(fail, parameter_string="{0}")
"""
CLEAR = """
JobQueueEntry.objects.get(parameter_string="held").set_status_to_ready()
call_command("jobqueue", "prune", "--days", "0")
JobQueueEntry.objects.all().delete()
"""
BACKLOG = """
enqueue(meet, priority=9, parameter_string="meet")
enqueue(fail, parameter_string="alert")
assert enqueue(post, unique_key="only").parameter_string == "blocked"
for name, fields in {"plain": {}, "limited": {"category": "ONE"}, "keyed": {"concurrency_key": "k"}}.items():
    enqueue(post, parameter_string=name, **fields)
    enqueue_many(post, [{"parameter_string": name, **fields}] * 19)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Version:
    def __init__(self, code, site, database):
        self.code = code
        environment = {"DJANGO_SETTINGS_MODULE": "shop.settings", "SHOP_DATABASE": json.dumps(database)}
        self._options = {"cwd": site, "env": {**os.environ, **environment, "PYTHONPATH": str(code)}}
        self._options["env"].pop("PYTHONDONTWRITEBYTECODE", None)

    def manage(self, *arguments):
        return run(sys.executable, "-m", "django", *arguments, **self._options)

    def shell(self, script):
        return self.manage("shell", "-v0", "-c", IMPORTS + script)

    @contextmanager
    def dispatcher(self):
        command = [sys.executable, "-m", "django", "run_jobqueue", "--workers", "1", "-v0"]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **self._options)
        try:
            yield
        finally:
            process.terminate()
            exit_code = process.wait(60)
        assert exit_code == 0


@pytest.fixture
def release_1(tmp_path):
    if subprocess.run(["git", "cat-file", "-e", RELEASE_1], cwd=ROOT, capture_output=True).returncode:
        pytest.skip("The commit of release 1 is missing from this checkout.")
    archive = tmp_path / "release-1.zip"
    run("git", "archive", "-o", archive, RELEASE_1, "django_jobqueue", cwd=ROOT)
    shutil.unpack_archive(archive, tmp_path / "release-1")
    return tmp_path / "release-1"


def check_that_stored_rows_are_kept(old, new):
    """While nothing else writes. It leaves the database as release 1 had it."""
    old.shell(MIGRATE + STORE)
    old.manage("run_jobqueue", "--burst", "--workers", "1")
    stored = json.loads(old.shell(DUMP))
    statuses = Counter(entry["status"] for entry in stored["JobQueueEntry"])
    assert statuses == {"ready": 3, "finished": 1, "error": 1, "on_hold": 1}

    migrated = json.loads(new.shell(MIGRATE + DUMP + MIGRATE_BACK))
    for model, rows in stored.items():
        for row, after in zip(rows, migrated[model], strict=True):
            assert row.items() <= after.items(), model


def test_a_rolling_deploy_runs_each_job_once(transactional_db, release_1, empty_database, tmp_path, capfd):
    site = tmp_path / "site"
    shutil.copytree(Path(__file__).with_name("shop"), site / "shop")
    old, new = (Version(code, site, empty_database) for code in (release_1, ROOT))

    def runs(*names):
        *lines, _unfinished = (site / "runs.jsonl").read_text().split("\n")
        return [each for each in map(json.loads, lines) if each["name"] in names]

    def versions(name):
        return {Path(each["code"]).parents[1] for each in runs(name)}

    def wait_for_runs(count, *names):
        wait_for(lambda: len(runs(*names)) >= count, 120, f"{count} runs of {names}")

    check_that_stored_rows_are_kept(old, new)
    assert versions("done") == {release_1}

    backlog = ("meet", "alert", "plain", "limited", "keyed")
    relays = JobQueueEntry.objects.filter(parameter_string="relay")
    with ExitStack() as until_the_end:
        with old.dispatcher():
            old.shell(RELAYS)
            # By now it has prepared its statements, for tables that are about to change.
            wait_for_runs(20, "relay")
            new.shell(MIGRATE_BETWEEN_JOBS + PAIR.format("from new"))
            wait_for_runs(2, "from new")
            assert "cached plan" not in capfd.readouterr().err

            until_the_end.enter_context(new.dispatcher())
            old.shell(BACKLOG)
            new.shell(BACKLOG)
            wait_for_runs(2 * 62, *backlog)
        old.shell(PAIR.format("from old"))
        wait_for_runs(2, "from old")
        (site / "enough").touch()
        wait_for(lambda: not relays.exclude(status="finished").exists(), 60, "the relays to end")

    assert (versions("from new"), versions("from old")) == ({release_1}, {ROOT})
    assert versions("meet") == versions("relay") == {release_1, ROOT}
    times_run = Counter(each["entry"] for each in runs(*backlog, "relay", "from new", "from old"))
    assert Counter(times_run.values()) == {1: 2 * 62 + 4 + relays.count()}
    assert JobQueueLogEntry.objects.filter(parameter_string="relay").count() == relays.count()
    for name in ("limited", "keyed"):
        in_order = sorted(runs(name), key=lambda each: each["started"])
        assert all(first["ended"] <= second["started"] for first, second in pairwise(in_order)), name

    statuses = Counter(JobQueueEntry.objects.values_list("status", flat=True))
    assert statuses == {"ready": 3, "finished": 125 + relays.count(), "error": 5, "on_hold": 1}
    # One alert for each final failure, and both name the URL by the same digest.
    assert list(Counter(JobQueueNotification.objects.values_list("destination")).values()) == [5]

    new.manage("jobqueue", "export", "-o", "new.json")
    preview = old.manage("jobqueue", "import", "new.json", "--dry-run")
    assert "Not imported: unique_until." in preview and ", 0 invalid" in preview

    old.shell(CLEAR)
    assert not JobQueueEntry.objects.exists()


def test_a_ticket_of_release_1_still_names_a_function():
    assert callable(import_string("django_jobqueue.runtime.worker.take_ticket"))
