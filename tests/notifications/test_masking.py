import json

import pytest

from django_jobqueue import enqueue, limits
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.notifications.masking import MASK, Masker
from django_jobqueue.testing import run_due
from tests.support.capped import capped
from tests.support.marks import once_per_django
from tests.support.testapp.objects.basic import always_fails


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
        ("key=1,key=2 day=1", "key=# day=1"),
        ("key=1,token='two words' day=1", "key=#' day=1"),
        ("key=1,auth=Basic abc day=1", "key=# # day=1"),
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


@pytest.mark.parametrize(
    ("parameters", "quoted"),
    [
        ({"options": "key=first,pin=second,token=third"}, ["first", "second", "third"]),
        ({"token": "".join(map(str, range(500)))}, ["".join(map(str, range(500)))]),
        ({"keys": ["abcd", "abcdef", "cdefgh"]}, ["abcd", "abcdef", "abcdefgh"]),
        ({"password": 'a "b" c'}, ['a "b" c', r"a \"b\" c"]),
    ],
)
def test_nothing_is_left_of_a_quoted_secret(parameters, quoted):
    masker = Masker(JobQueueEntry(parameters=parameters))
    assert [masker.text(f"<{secret}>") for secret in quoted] == [f"<{MASK}>"] * len(quoted)


@pytest.mark.parametrize("shift", range(0, 70, 3))
def test_a_secret_at_the_cut_of_long_parameters_is_masked(shift):
    secret, padding = "XYZ" * 15, "." * (420 + shift)
    parameters = {"a": padding + secret + "." * 999, "token": secret, "b": "." * 999 + secret + padding}
    shown = Masker(JobQueueEntry(parameters=parameters)).parameters()
    assert "characters cut" in shown
    assert not set(shown) & set("XYZ")


#: Ten times the 132 kB that once took a worker 800 MB, and more than parameters may hold.
SIZE = 1_320_000


def repeated(pattern, size=SIZE):
    return "".join(pattern.format(number) for number in range(size // len(pattern.format(99_999))))


SHAPES = {
    "values that run to the end": lambda: {"text": repeated("key={},")},
    "names without values": lambda: {"text": repeated("key=")},
    "many secrets in a text": lambda: {"text": repeated("key=s{} ")},
    "many secrets in a list": lambda: {"keys": repeated("s{} ").split(), "text": repeated("t{} ")},
    "many named parameters": lambda: dict.fromkeys(repeated("key{} ").split(), "hunter2"),
    "secrets that look like the mask": lambda: {"keys": ["*" * n for n in range(1600)], "text": "*" * SIZE},
    "secrets that begin alike": lambda: {"keys": ["a" * n + "b" for n in range(1600)], "text": "a" * SIZE},
    "quotes": lambda: {"text": repeated("key='key=\"{}")},
    "a quote that never closes": lambda: {"text": 'key="' + repeated(r"\"key={}")},
    "urls": lambda: {"text": repeated("x://a:{}@")},
    "flags and spaces": lambda: {"text": repeated("--token Bearer" + " " * 10_000)},
}


@once_per_django
@pytest.mark.parametrize("shape", SHAPES)
def test_the_cost_is_linear(shape):
    entry = JobQueueEntry(parameters=SHAPES[shape]())

    def mask():
        masker = Masker(entry)
        return masker.text("pin=1234"), bool(masker.parameters())

    assert capped(mask, megabytes=150, cpu_seconds=10) == (f"pin={MASK}", True)


def test_the_cost_is_linear_in_the_longest_parameter_string():
    text = repeated("key=s{} ", 10 * limits.PARAMETER_STRING)
    masker = Masker(JobQueueEntry(parameters={"keys": repeated("t{} ").split()}))
    assert capped(lambda: set(masker.text(text).split())) == {f"key={MASK}"}


def test_a_failure_with_the_largest_parameters_is_recorded_and_told(transactional_db):
    entry = enqueue(always_fails, parameters={"text": repeated("key={},", limits.JSON_BYTES - 100)})
    capped(lambda: len(run_due()), megabytes=150, cpu_seconds=10)
    assert f'{{"text": "key={MASK}"}}' in entry.notifications.get().body
