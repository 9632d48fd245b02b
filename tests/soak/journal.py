"""The evidence: one file outside the database, to which every process appends.

Each note is one append, so the file's order is the order in which things happened. No clock is compared.
"""

import json
import os
import time
from pathlib import Path


def path():
    return Path(os.environ["SOAK_DIRECTORY"]) / "journal.jsonl"


def note(event, **facts):
    line = json.dumps({"event": event, **facts, "pid": os.getpid(), "time": round(time.time(), 3)})
    descriptor = os.open(path(), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        # A kill can cut a write short. The first newline keeps that from spoiling the next note.
        os.write(descriptor, f"\n{line}\n".encode())
    finally:
        os.close(descriptor)


class Reader:
    def __init__(self):
        self.notes = []
        self._position = 0

    def catch_up(self):
        """Reads the notes that are new, and returns them."""
        with path().open("rb") as file:
            file.seek(self._position)
            whole_lines = file.read().rpartition(b"\n")[0]
        self._position += len(whole_lines)
        new = [json.loads(line) for line in whole_lines.split(b"\n") if line.endswith(b"}")]
        self.notes += new
        return new
