import io
import json

import pytest
from django.core.management import CommandError, call_command

from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.transfer.helpers import empty_the_database, exported, make_entry

pytestmark = pytest.mark.django_db


def jobqueue(*arguments, exits=0):
    output = io.StringIO()
    try:
        call_command("jobqueue", *map(str, arguments), stdout=output)
    except CommandError as error:
        assert error.returncode == exits, error
        return output.getvalue() + ("" if "--json" in arguments else str(error))
    assert exits == 0
    return output.getvalue()


@pytest.mark.parametrize("format", ["json", "csv", "xlsx"])
def test_the_format_follows_the_files_ending_and_comes_back(format, tmp_path):
    make_entry(description="Prüfen").set_status_to_ready()
    file = tmp_path / f"jobs.{format.upper()}"
    jobqueue("export", "-o", file)
    assert file.read_bytes() == exported(format)
    empty_the_database()
    assert "Dry run, nothing stored: 1 new" in jobqueue("import", file, "--dry-run")
    assert not JobQueueEntry.objects.exists()
    assert "Set to Ready. First start:" in jobqueue("import", file, "--ready")
    assert JobQueueEntry.objects.get().status == "ready"


def test_standard_output_is_the_file_itself_in_any_locale(manage):
    make_entry(description="颗")
    command = manage("jobqueue", "export", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert (command.wait(), command.output) == (0, exported().decode())


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"object_id\nnoop\n")))
    assert "Stored: 1 new" in jobqueue("import", "-")


def test_exporting_a_part():
    JobQueueCategory(code="A").save()
    wanted, finished, _other = make_entry(category="A"), make_entry(category="A"), make_entry()
    JobQueueEntry.objects.filter(pk=finished.pk).update(status="finished")
    document = json.loads(jobqueue("export", "--category", "A", "--skip-finished"))
    assert [entry["id"] for entry in document["entries"]] == [str(wanted.pk)]
    assert "No category" in jobqueue("export", "--category", "B", exits=3)


def test_a_bad_row_is_told_to_people_and_to_scripts(tmp_path):
    file = tmp_path / "jobs.csv"
    file.write_text("object_id,Priority,description\nnoop,1,\x1b[2J\nnoop,high,\n")
    told = jobqueue("import", file, exits=4)
    assert "Row 3: Priority: “high” is not a whole number." in told
    assert "\x1b" not in told
    report = json.loads(jobqueue("import", file, "--json", exits=4))
    assert (report["stored"], report["rows"][1]["problems"][0]["column"]) == (False, "Priority")
    assert json.loads(jobqueue("import", file, "--json", "--skip-invalid"))["stored"]
    assert JobQueueEntry.objects.count() == 1


def test_refusals_name_their_cause(tmp_path):
    assert "cannot be read: No such file" in jobqueue("import", tmp_path / "none", exits=4)
    assert "not a known time zone" in jobqueue("import", __file__, "--time-zone", "Mars", exits=4)
    assert "cannot be written" in jobqueue("export", "-o", tmp_path, exits=4)
    assert "needs --output" in jobqueue("export", "--format", "xlsx", exits=2)


def test_a_failed_export_leaves_the_older_file(tmp_path):
    make_entry(parameters={"a": "x" * 40_000})
    (file := tmp_path / "jobs.xlsx").write_text("older")
    assert "does not fit" in jobqueue("export", "-o", file, exits=4)
    assert file.read_text() == "older"


def test_an_import_can_be_tied_to_its_dry_run(tmp_path):
    entry = make_entry(priority=1)
    entry.set_status_to_ready()
    file = tmp_path / "jobs.csv"
    file.write_text(f"id,object_id,priority\n,noop,0\n{entry.pk},noop,2")
    told = jobqueue("import", file, "--dry-run")
    assert told.index("Priority: 1 -> 2") < told.index("Next start: ") < told.index("| New |")
    result = json.loads(jobqueue("import", file, "--dry-run", "--json"))
    assert f"--expect {result['fingerprint']}" in told
    assert result["rows"][1]["changes"] == [
        {"field": "priority", "caption": "Priority", "old": "1", "new": "2"}
    ]

    JobQueueEntry.objects.update(priority=7)
    assert "Priority: 7 -> 2" in jobqueue("import", file, "--expect", result["fingerprint"], exits=4)
    assert JobQueueEntry.objects.get().priority == 7
    JobQueueEntry.objects.update(priority=1)
    assert "Stored: 1 new, 1 updated" in jobqueue("import", file, "--expect", result["fingerprint"])
