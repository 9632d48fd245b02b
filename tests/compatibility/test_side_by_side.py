"""A deploy: release 1 stores data, the present code migrates it, and then both work the one database."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from django.db import connection
from django.utils.module_loading import import_string

from tests.support.commands import ROOT, database_settings
from tests.support.waiting import wait_for

RELEASE_1 = "e46998c"

pytestmark = pytest.mark.timeout(400)

IMPORTS = """
import json
from django.apps import apps
from django.contrib.auth.models import User
from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import *
from shop.jobs import fail, meet, post
"""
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

    def manage(self, *arguments):
        return run(sys.executable, "-m", "django", *arguments, **self._options)

    def shell(self, script):
        return self.manage("shell", "-v0", "-c", IMPORTS + script)

    def dump(self):
        return json.loads(self.shell(DUMP))

    def start_runner(self):
        command = [sys.executable, "-m", "django", "run_jobqueue", "--workers", "1", "-v0"]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, **self._options)


@pytest.fixture
def release_1(tmp_path):
    if subprocess.run(["git", "cat-file", "-e", RELEASE_1], cwd=ROOT, capture_output=True).returncode:
        pytest.skip("The commit of release 1 is missing from this checkout.")
    archive, target = tmp_path / "release-1.tar.gz", tmp_path / "release-1"
    run("git", "archive", "--prefix=source/", "-o", archive, RELEASE_1, cwd=ROOT)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, archive)
    return target


@pytest.fixture
def empty_database(transactional_db, tmp_path):
    if connection.vendor == "sqlite":
        yield database_settings(NAME=str(tmp_path / "shop.sqlite3"))
        return
    name = f"{connection.settings_dict['NAME']}_shop"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
    yield database_settings(NAME=name)
    with connection.cursor() as cursor:
        cursor.execute(f"DROP DATABASE {name}")


def test_release_1_and_the_present_code_share_one_database(release_1, empty_database, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(Path(__file__).with_name("shop"), site / "shop")
    old, new = (Version(code, site, empty_database) for code in (release_1, ROOT))

    def runs(name=None):
        lines = (site / "runs.jsonl").read_text().splitlines()
        return [each for each in map(json.loads, lines) if name in (None, each["name"])]

    def versions(name):
        return {Path(each["code"]).parents[1] for each in runs(name)}

    old.manage("migrate")
    old.shell(STORE)
    old.manage("run_jobqueue", "--burst")
    stored = old.dump()
    assert Counter(entry["status"] for entry in stored["JobQueueEntry"]) == {
        "ready": 3,
        "finished": 1,
        "error": 1,
        "on_hold": 1,
    }
    assert versions("done") == {release_1}

    new.manage("migrate")
    migrated = new.dump()
    for model, rows in stored.items():
        assert len(migrated[model]) == len(rows), model
        assert all(row.items() <= after.items() for row, after in zip(rows, migrated[model], strict=True)), (
            model
        )

    # Each runs what the other has enqueued.
    for writer, runner, name in ((old, new, "from old"), (new, old, "from new")):
        writer.shell(f"enqueue(post, parameter_string={name!r}, user=User.objects.get())")
        writer.shell(f"enqueue(fail, parameter_string={name!r})")
        runner.manage("run_jobqueue", "--burst")
        assert (versions(name), len(runs(name))) == ({runner.code}, 2)

    before = len(runs())
    runners = [old.start_runner(), new.start_runner()]
    try:
        old.shell(BACKLOG)
        new.shell(BACKLOG)
        wait_for(lambda: len(runs()) - before >= 2 * 62, 120, "both backlogs to run")
    finally:
        for runner in runners:
            runner.terminate()
        exit_codes = [runner.wait(60) for runner in runners]
    assert exit_codes == [0, 0]
    assert versions("meet") == {release_1, ROOT}
    assert Counter(Counter(each["entry"] for each in runs()[before:]).values()) == {1: 2 * 62}
    for name in ("limited", "keyed"):
        in_order = sorted(runs(name), key=lambda each: each["started"])
        assert all(first["ended"] <= second["started"] for first, second in pairwise(in_order)), name

    after = new.dump()
    assert Counter(entry["status"] for entry in after["JobQueueEntry"]) == {
        "ready": 3,
        "finished": 125,
        "error": 5,
        "on_hold": 1,
    }
    # One alert for each final failure, and both name the URL by the same digest.
    assert list(Counter(row["destination"] for row in after["JobQueueNotification"]).values()) == [5]

    old.shell("JobQueueEntry.objects.get(parameter_string='held').set_status_to_ready()")
    old.manage("jobqueue", "prune", "--days", "0")
    old.shell("JobQueueEntry.objects.all().delete()")
    assert new.dump()["JobQueueEntry"] == []


def test_a_ticket_of_release_1_still_names_a_function():
    assert callable(import_string("django_jobqueue.runtime.worker.take_ticket"))
