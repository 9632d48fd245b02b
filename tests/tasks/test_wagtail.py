import os
import subprocess
import sys

from tests.support.commands import ROOT
from tests.support.marks import once_per_django


# The site has an SQLite database of its own.
@once_per_django
def test_a_real_runner_indexes_a_document_and_deletes_a_file(tmp_path):
    site = {"DJANGO_SETTINGS_MODULE": "tests.tasks.wagtail_site.settings", "WAGTAIL_SITE_DIRECTORY": tmp_path}
    story = subprocess.run(
        [sys.executable, "-m", "tests.tasks.wagtail_site.story"],
        cwd=ROOT,
        env=os.environ | site,
        capture_output=True,
        text=True,
    )
    assert story.returncode == 0, story.stdout + story.stderr
