import json

import pytest

from django_jobqueue.models import JobQueueEntry
from django_jobqueue.notifications.masking import MASK, Masker


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("user=edi password=hunter2 day=1", "user=edi password=# day=1"),
        ("--api-key hunter2 --day 1", "--api-key # --day 1"),
        ("--token='two words' -v", "--token='#' -v"),
        ('{"clientSecret": "a\\"b", "n": 1}', '{"clientSecret": "#", "n": 1}'),
        ("Server=db;Pwd=hunter2;Database=x", "Server=db;Pwd=#;Database=x"),
        ("sftp://edi:p@ss@example.com/in", "sftp://edi:#@example.com/in"),
        ("url=https://example.com/?sig=abc&day=1", "url=https://example.com/?sig=#&day=1"),
        ("Authorization: Bearer abc.def.ghi", "Authorization: Bearer #"),
        ("overdue>30 author=ann shipping=fast passed=3", None),
        ("KeyError: 'iban'", None),
    ],
)
def test_secrets_in_text(text, masked):
    assert Masker(JobQueueEntry()).text(text) == (masked or text).replace("#", MASK)


def test_secrets_at_any_depth_are_masked_wherever_they_are_quoted():
    parameters = {
        "day": 1,
        "banks": [{"PIN": 98765, "url": "https://edi:first@example.com"}],
        "credentials": {"value": "back\\slash"},
        "note": "try 98765",
    }
    masker = Masker(JobQueueEntry(parameters=parameters, parameter_string="token=third"))
    assert json.loads(masker.parameters()) == {
        "day": 1,
        "banks": [{"PIN": MASK, "url": f"https://edi:{MASK}@example.com"}],
        "credentials": {"value": MASK},
        "note": f"try {MASK}",
    }
    assert masker.text(r"98765, first, 'back\\slash', third, 1") == f"{MASK}, {MASK}, '{MASK}', {MASK}, 1"
    assert parameters["banks"][0]["PIN"] == 98765
