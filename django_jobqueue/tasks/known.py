"""The tasks that code has defined, by dotted path. A stored path is only ever looked up here."""

from typing import Any

known_tasks: dict[str, Any] = {}
