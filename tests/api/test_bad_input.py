from itertools import product

import pytest

from django_jobqueue.models import JobQueueEntry
from tests.support.capped import capped
from tests.support.rows import make_entry

BAD_VALUES = [
    ("prority", "1", "Did you mean “priority”"),
    ("status", '"finished"', "set-ready/"),
    ("attempts", "3", "read-only"),
    ("id", '"0c0ffee0-0000-7000-8000-000000000000"', "read-only"),
    ("object_id", '"os.system"', "is registered"),
    ("object_type", '{"a": 1}', "valid choice"),
    ("description", r'"a\u0000b"', "NUL"),
    ("description", r'"\ud800"', "surrogate"),
    ("parameters", r'{"\u0000": 1}', "NUL"),
    ("parameters", '{"a": NaN}', "NaN"),
    ("parameters", '{"a": 1e999}', "infinity"),
    ("parameters", "[1]", "JSON object"),
    ("parameters", '{"a":' * 600 + "1" + "}" * 600, "50 levels"),
    ("parameters", '{"a": "' + "x" * 1_000_001 + '"}', "1 MB"),
    ("parameter_string", '"' + "x" * 10_001 + '"', "10,000"),
    ("priority", "101", "100"),
    ("priority", "1.5", "integer"),
    ("max_attempts", "9" * 400, "too large"),
    ("user", "9" * 30, "does not exist"),
    ("category", '"NOPE"', "does not exist"),
    ("job_timeout", "30", "not a number"),
    ("job_timeout", '"30"', "not a number"),
    ("job_timeout", '"9999999999 00:00:00"', "valid"),
    ("job_timeout", "[]", "valid"),
    ("earliest_start", '"0001-01-01T00:00:00+10:00"', "date and time"),
    ("earliest_start", '"9999-01-01T00:00:00Z"', "9000"),
    ("starting_time", '"08:00+02:00"', "without a zone"),
    ("starting_time", "8", "time of day"),
    ("time_zone", '"../../etc"', "zone"),
    ("run_after", '["0c0ffee0-0000-7000-8000-000000000000"]', "does not exist"),
]


def test_errors_name_the_field_and_the_cause(api):
    entry = make_entry()
    for name, value, cause in BAD_VALUES:
        body = f'{{"object_id": "noop", "{name}": {value}}}'
        for send, url in ((api.post, "entries/"), (api.patch, f"entries/{entry.pk}/")):
            response = send(url, body, content_type="application/json")
            assert (response.status_code, list(response.json())) == (400, [name]), body[:80]
            assert cause in response.json()[name][0]
    assert list(JobQueueEntry.objects.values_list("revision", flat=True)) == [1]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        *((text, 400) for text in (b"{", b"[]", b"null", b"\xff\xfe\x00", rb'{"\ud800": 1}', b"9" * 5000)),
        (b"[" * 200_000, 400),
        (b" " * 9_000_000, 413),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_malformed_body(api, body, status):
    for url in ("entries/", "categories/", "entries/preview/"):
        response = api.post(url, body, content_type="application/json")
        assert (response.status_code, bool(response.json())) == (status, True)


def test_bad_queries_name_the_parameter(api):
    for path in (
        *("entries/?status=broken", "entries/?staus=error", "entries/?status__in=error", "entries/?cron=x"),
        *("entries/?recurring=maybe", "entries/?user=ann", "entries/?search=%00", "entries/?category=%00"),
        *("entries/?ordering=parameters", "entries/?priority=1e400", "entries/?priority=NaN"),
        *(
            "entries/?page_size=1001",
            "entries/?page_size=0",
            "entries/?cursor=abc",
            "entries/?cursor=%C3%BC:x",
        ),
        *("logs/?entry=1", "logs/?cause=gremlins", "logs/?started_at_after=0001-01-01T00:00%2B10:00"),
        *("logs/?ended_at_before=soon", "health/?max_failed=-1", "reports/?unread=2"),
    ):
        response = api.get(path)
        assert (response.status_code, list(response.json())) == (400, [path.split("?")[1].split("=")[0]]), (
            path
        )
    assert api.results(f"entries/?user={'9' * 30}&access_token=theirs") == []


def test_a_bad_key_is_not_found(api):
    for what in (
        "entries",
        "logs",
        "categories",
        "calendars",
        "reports",
        "notifications",
        "objects/codeunit",
    ):
        for key in ("%00", "9" * 30, "x", "%FF"):
            response = api.get(f"{what}/{key}/")
            assert (response.status_code, list(response.json())) == (404, ["detail"]), (what, key)


def test_no_kind_of_field_breaks_on_any_kind_of_value(api):
    url = f"entries/{make_entry().pk}/"
    names = (
        "start_within unique_for expiration ending_time minutes_between_runs calendar record_type run_after"
    )
    for name, value in product(names.split(), ["", " ", None, True, -1, 2**70, 0.5, [[]], {"a": {}}]):
        assert api.patch(url, {name: value}).status_code in (200, 400)
        assert api.post("entries/preview/", {name: value}).status_code in (200, 400)
    assert api.patch(url, {"start_within": ""}).json()["start_within"] is None


def test_very_many_unknown_keys_are_refused_at_once(transactional_db, api):
    body = {"prority": 1, **{f"unknown_{number}": 1 for number in range(100_000)}, "max_attempts": "many"}
    errors = capped(lambda: api.post("entries/", body).json(), cpu_seconds=3)
    assert errors["prority"] == ["There is no such field. Did you mean “priority”?"]
    assert errors["non_field_errors"] == ["The body has 100001 unknown keys. Only the first 100 are named."]
    assert errors.keys() - body.keys() == {"non_field_errors", "object_id"}
    assert "max_attempts" in errors


@pytest.mark.parametrize(("count", "code"), [(100, 200), (101, 400)])
def test_a_query_may_have_only_so_many_unknown_parameters(api, count, code):
    assert api.get("entries/", {f"x{number}": 1 for number in range(count)}).status_code == code
