"""What jobs and receivers saw, kept in files outside the database; and gates for jobs to wait at."""

import json
import os
import time
from pathlib import Path

VARIABLE = "JOBQUEUE_TEST_EVIDENCE"


def _path(name):
    return Path(os.environ[VARIABLE]) / name


def note(kind, **facts):
    if VARIABLE in os.environ:
        line = json.dumps({"kind": kind, "at": time.time(), **facts}, default=str)
        with _path("evidence.jsonl").open("a") as file:
            file.write(line + "\n")


def notes(kind, entry=None):
    path = _path("evidence.jsonl")
    found = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [n for n in found if n["kind"] == kind and (entry is None or n.get("entry") == str(entry.pk))]


def open_gate(name="gate"):
    _path(name).touch()


def is_open(name):
    return _path(name).exists()
