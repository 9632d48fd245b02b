import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.project.docs.pages import PAGES, ROOT, anchors, links, name_of


def broken_links(page):
    broken = []
    for link in links(page.read_text()):
        address = urlsplit(link)
        target = page.parent / unquote(address.path) if address.path else page
        if address.scheme:
            continue
        if not target.exists() or (address.fragment and address.fragment not in anchors(target.read_text())):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_page_image_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## `wake()` and holds\n[a](#wake-and-holds) [b](page.md#gone) [`c`](gone.md) ![d](gone.png)\n"
        "```sh\n# gone\nrows[0](x)\n```\n[e](https://example.com/gone)\n"
    )
    assert broken_links(page) == ["page.md#gone", "gone.md", "gone.png"]


def test_the_readme_lists_every_page():
    table = "\n".join(re.findall(r"^\|.*", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert {name_of(page) for page in PAGES[1:]} - set(links(table)) == set()
