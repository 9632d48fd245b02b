"""Progress, output, Stop and Cancel for a run on SQLite, as files beside the database.

A job inside a transaction holds SQLite's only write lock, so none could be written to its log row.

They are discarded when a run ends, and also before a new log row commits: after a flush or a restore, its ID
may be that of an earlier run whose files are still there.
"""

import json
from contextlib import suppress
from pathlib import Path

from .. import db
from ..job import Progress


def _path(log_entry_id: int, kind: str) -> Path | None:
    return db.backend().file_beside(f"-run-{log_entry_id}.{kind}")


def write_progress(log_entry_id: int, progress: Progress) -> None:
    _write(log_entry_id, "progress", progress)


def write_output(log_entry_id: int, output: str) -> bool:
    return _write(log_entry_id, "output", output)


def _write(log_entry_id: int, kind: str, value: object) -> bool:
    if path := _path(log_entry_id, kind):
        with suppress(OSError):
            draft = path.with_suffix(".draft")
            draft.write_text(json.dumps(value))
            draft.replace(path)
            return True
    return False


def read_output(log_entry_id: int) -> str | None:
    if path := _path(log_entry_id, "output"):
        with suppress(OSError, ValueError):
            return str(json.loads(path.read_text()))
    return None


def read_progress(log_entry_id: int) -> Progress | None:
    if path := _path(log_entry_id, "progress"):
        with suppress(OSError, ValueError):
            return Progress(*json.loads(path.read_text()))
    return None


def request_stop(log_entry_id: int, *, cancel: bool = False) -> bool:
    if cancel and not _touch(log_entry_id, "cancel"):
        return False
    return _touch(log_entry_id, "stop")


def _touch(log_entry_id: int, kind: str) -> bool:
    if path := _path(log_entry_id, kind):
        with suppress(OSError):
            path.touch()
            return True
    return False


def stop_requested(log_entry_id: int) -> bool:
    path = _path(log_entry_id, "stop")
    return path is not None and path.exists()


def cancel_requested(log_entry_id: int) -> bool:
    path = _path(log_entry_id, "cancel")
    return path is not None and path.exists()


def discard(log_entry_id: int) -> None:
    for kind in ("progress", "output", "stop", "cancel"):
        if path := _path(log_entry_id, kind):
            with suppress(OSError):
                path.unlink()
