"""Fails if a test skipped because something is missing, or ran in none of the given JUnit reports.

A test may skip where it does not apply: on another database, or on another version of Django.
"""

import re
import sys
from xml.etree import ElementTree

MISSING = re.compile(
    r"not (installed|found|running|available|on (the )?PATH)|missing|could not import|no module named"
    r"|unavailable|cannot (connect|reach)",
    re.IGNORECASE,
)


def problems(reports: list[str]) -> list[str]:
    ran, skipped = set(), {}
    for report in reports:
        for case in ElementTree.parse(report).iter("testcase"):
            name = f"{case.get('classname')}.{case.get('name')}".lstrip(".")
            if (skip := case.find("skipped")) is None:
                # A module that skips as a whole is reported under its own name.
                ran |= {name, case.get("classname")}
            else:
                reason = skip.text if skip.get("message") == "collection skipped" else skip.get("message")
                skipped[name, reason or ""] = report
    return [
        f"{name} skipped in {report if name in ran else 'every run'}: {reason}"
        for (name, reason), report in skipped.items()
        if name not in ran or MISSING.search(reason)
    ]


if __name__ == "__main__":
    sys.exit("\n".join(problems(sys.argv[1:])) or None)
