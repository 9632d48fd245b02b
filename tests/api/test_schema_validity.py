"""Apart from test_schema.py, whose schemathesis cannot be installed beside the lowest declared versions."""

from drf_spectacular.validation import validate_schema


def test_the_served_schema_is_valid_and_has_the_entries(api):
    schema = api.get("schema/").json()
    validate_schema(schema)
    assert any(path.endswith("/entries/") for path in schema["paths"])
