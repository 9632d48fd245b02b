"""What the readers of `dumpdata` files share."""

from typing import Any

from django.utils.translation import gettext as _

from ... import registry
from ..parsing import text, values
from ..rows import Row, shown


def task_row(item: dict[str, Any], function_field: str) -> Row:
    """A row that names the task and the function that it calls."""
    fields = item["fields"]
    row = Row(f"{item['model']} {shown(item.get('pk', ''))}".strip())
    row.columns = {"description": "name", "object_id": function_field, "parameters": "args, kwargs"}
    function = row.read("object_id", values.object_id, fields.get(function_field)) or ""
    is_task = registry.find("task", function) and not registry.find("codeunit", function)
    row.values = {
        "object_type": "task" if is_task else "codeunit",
        "object_id": function,
        "description": text.normalized(row.read("description", values.text, fields.get("name")) or "")
        or function[:250],
        # Every rule's fields, so that importing a changed schedule leaves nothing of the old one.
        "recurring": False,
        "minutes_between_runs": 0,
        "cron": "",
    }
    return row


def note_dropped(row: Row, fields: dict[str, Any], *names: str) -> None:
    if dropped := [name for name in names if fields.get(name) not in (None, "", "{}")]:
        # Headers can hold secrets, so only the names are listed.
        row.note(_("Not imported: %s.") % ", ".join(dropped))
