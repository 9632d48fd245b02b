"""An entry's context: what the project's hooks note about the code that enqueues it."""

import json
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.module_loading import import_string

from .. import limits, tracing
from ..conf import setting

MOST_BYTES = 8 * 1024


def collect() -> dict[str, Any] | None:
    """`None` if there is nothing to store."""
    context: dict[str, Any] = tracing.trace_context()
    for path in setting("ENQUEUE_HOOKS"):
        import_string(path)(context)
    if not context:
        return None
    if problem := limits.json_problem(context):
        raise ValidationError(f"The context from JOBQUEUE['ENQUEUE_HOOKS'] is not JSON: {problem}.")
    text = json.dumps(context, ensure_ascii=False)
    if len(text.encode()) > MOST_BYTES:
        raise ValidationError("The context from JOBQUEUE['ENQUEUE_HOOKS'] is larger than 8 KB.")
    return dict(json.loads(text))
