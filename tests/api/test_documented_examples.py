"""The curl examples of the REST page, in order, against a live server."""

import json
import os
import re
import shutil
import subprocess

import pytest

from django_jobqueue.api import filters
from tests.support.commands import ROOT

PAGE = (ROOT / "docs/reference/rest-api.md").read_text()


def shortened(actual, model):
    if isinstance(model, dict):
        return {key: shortened(actual[key], model[key]) for key in model if key in actual}
    if isinstance(model, list):
        return [shortened(item, model[0]) for item in actual]
    return actual


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_curl_examples(live_server, root):
    examples = re.findall(r"```bash\n(.*?)```\n\n```json\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == PAGE.count("curl ") > 0
    variables = {"API": f"{live_server.url}/api/jobqueue", "LOGIN": "root:root", "no_proxy": "*"}
    for command, documented in examples:
        done = subprocess.run(
            ["sh", "-c", command], env=os.environ | variables, capture_output=True, check=True
        )
        answer, expected = json.loads(done.stdout), json.loads(documented)
        assert shortened(answer, expected) == expected, (command, answer)
        variables.setdefault("ID", answer.get("id"))


def test_every_filter_is_documented():
    for filter_set in filters.FilterSet.__subclasses__():
        for name in filter_set.base_filters.keys() - {"search", "ordering"}:
            assert f"`{re.sub('_(after|before)$', '', name)}`" in PAGE
