"""What the architecture page says of the code."""

import re

from tests.support.commands import ROOT

PACKAGE = ROOT / "django_jobqueue"


def test_each_file_that_it_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 10
    assert [name for name in named if not (PACKAGE / name).exists()] == []


def test_only_db_asks_which_database_it_is():
    asking = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if re.search(r"\.vendor\b|mysql_is_mariadb|\bENGINE\b", path.read_text(encoding="utf-8"))
    }
    assert asking == {"db"}
