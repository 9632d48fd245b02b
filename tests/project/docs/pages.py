"""The README and the pages under docs/, as far as the tests read them."""

import re
import textwrap
from typing import NamedTuple

from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(
    r"(?P<fragment>^[ ]*<!-- fragment -->\s*\n)?^[ ]*(?P<fence>`{3,})(?P<language>\w*).*\n"
    r"(?P<source>(?:.*\n)*?)[ ]*(?P=fence)[ ]*$",
    re.MULTILINE,
)


class Example(NamedTuple):
    #: Padded with blank lines, so that a traceback names the line of the page.
    source: str
    is_fragment: bool


def name_of(page):
    return str(page.relative_to(ROOT))


def examples(text):
    return [
        Example(
            "\n" * text.count("\n", 0, block.start("source")) + textwrap.dedent(block["source"]),
            bool(block["fragment"]),
        )
        for block in _FENCE.finditer(text)
        if block["language"] in ("python", "py")
    ]


def links(text):
    prose = re.sub(r"`[^`\n]*`", "code", _FENCE.sub("", text))
    return re.findall(r"\]\(([^)\s]+)", prose) + re.findall(r'(?:src|href)="([^"]+)"', prose)


def anchors(text):
    """As GitHub names them."""
    found = []
    for heading in re.findall(r"^#+ +(.*)", _FENCE.sub("", text), re.MULTILINE):
        plain = re.sub(r"[^\w\- ]", "", re.sub(r"\]\(.*?\)", "", heading).strip().lower()).replace(" ", "-")
        numbered = (f"{plain}-{n}" if n else plain for n in range(len(found) + 1))
        found.append(next(anchor for anchor in numbered if anchor not in found))
    return found
