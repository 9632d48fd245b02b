from typing import Any

from .registry import ObjectReference


def schedule(key: str, obj: ObjectReference, /, **entry_fields: Any) -> None:
    raise NotImplementedError("Declared schedules are not built yet.")
