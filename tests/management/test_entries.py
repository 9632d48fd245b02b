import re

from django_jobqueue import clock
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.support.rows import make_entry, make_run

HOSTILE = "[bold]x[/nope] :smile: \x1b[2J\x9b\u202e\rend"


def test_an_entry_is_named_by_id_prefix_description_or_key(jobqueue):
    entry = make_entry(description="Post sales", key="sales.nightly")
    make_entry(description="Post purchases")
    for name in (
        entry.pk,
        entry.pk.hex.upper(),
        str(entry.pk)[:22],
        "Post sales",
        "post SALES",
        "sales.nightly",
    ):
        assert jobqueue("show", name, "--json").json["id"] == str(entry.pk), name
    for name in ("Post", "", "f" * 32, "%"):
        assert jobqueue("show", name).code == 3


def test_an_ambiguous_name_lists_the_candidates_and_changes_nothing(jobqueue):
    entries = [make_entry(description="Twin") for _ in range(2)]
    for name in ("Twin", entries[0].pk.hex[:2]):
        result = jobqueue("ready", name)
        assert result.code == 3
        assert all(str(entry.pk) in result.error for entry in entries)
    assert not JobQueueEntry.objects.filter(status="ready").exists()


def test_actions_and_their_exit_codes(jobqueue):
    make_entry(description="Job")
    for action, status in (
        ("wake", "on_hold"),
        ("ready", "ready"),
        ("hold", "on_hold"),
        ("restart", "ready"),
    ):
        assert jobqueue(action, "Job", "--json").json["status"] == status
    assert "No dispatcher is running" in jobqueue("run", "Job", "--background").text
    assert JobQueueEntry.objects.get().origin == "run_now"
    refused = jobqueue("stop", "Job")
    assert (refused.code, refused.error) == (4, "The entry is not running.")


def test_list_filters(jobqueue, make_user):
    JobQueueCategory.objects.create(code="POST")
    make_entry(70101, description="failed", status="error", category="POST", user=make_user("ann"))
    make_entry(description="plain")
    for flags in ("--status error", "--category POST", "--object 070101", "--owner ann", "--search FAIL"):
        assert [row["description"] for row in jobqueue("list", "--json", *flags.split()).json] == ["failed"]
    assert [row["description"] for row in jobqueue("list", "--json", "--limit", 1).json] == ["plain"]
    assert jobqueue("list", "--status", "ready", "--json").json == []
    header, *rows = jobqueue("list").text.splitlines()
    assert (header.split()[:2], len(rows)) == (["ID", "Description"], 2)


def test_show_has_the_error_and_its_call_stack(jobqueue):
    entry = make_entry(status="error", error_message="On fire", recurring=True, cron="0 6 * * *")
    make_run(entry, cause="exception", error_message="On fire", call_stack="Traceback: line 7")
    text = jobqueue("show", entry.pk).text
    assert all(part in text for part in ("On fire", "Traceback: line 7", "It gave up", "06:00:00"))


def test_show_gives_the_planned_start_and_not_a_fresh_one(jobqueue):
    entry = make_entry(status="ready", recurring=True, minutes_between_runs=30)
    JobQueueEntry.objects.update(earliest_start=clock.stored(clock.now().replace(2090, 6, 15)))
    text = jobqueue("show", entry.pk).text
    assert re.search(r"Next Start +2090-06-1", text)
    assert "Upcoming runs" not in text


def test_objects(jobqueue):
    assert re.search(r"codeunit +api.dunning +Dunning +level, due_before, clerk", jobqueue("objects").text)
    assert ("command", "check") in [
        (o["object_type"], o["object_id"]) for o in jobqueue("objects", "--json").json
    ]


def test_logs_end_with_the_newest(jobqueue):
    entry = make_entry()
    keys = [make_run(entry, cause=cause, output=f"said {cause}").pk for cause in ("", "timeout", "")]
    make_run()
    assert [run["id"] for run in jobqueue("logs", entry.pk, "--limit", 2, "--json").json] == keys[1:]
    assert [run["id"] for run in jobqueue("logs", "--status", "error", "--json").json] == keys[1:2]
    assert "said timeout" in jobqueue("logs", "--output").text


def test_users_text_stays_text(jobqueue):
    entry = make_entry(description=HOSTILE, parameter_string=HOSTILE, error_message=HOSTILE)
    make_run(entry, cause="exception", error_message=HOSTILE, output=HOSTILE, call_stack=HOSTILE)
    for arguments in (
        ["list"],
        ["show", entry.pk],
        ["logs"],
        ["logs", "--output"],
        ["ready", entry.pk],
        ["health"],
    ):
        result = jobqueue(*arguments)
        assert r"[bold]x[/nope] :smile: \x1b[2J\x9b\u202e\rend" in result.text
        assert (result.text + result.error).replace("\n", "").isprintable()
    assert jobqueue("show", f"{HOSTILE}?").error.isprintable()
    assert jobqueue("list", "--json").json[0]["description"] == HOSTILE


def test_colour_only_on_request_or_on_a_terminal(jobqueue):
    make_entry(status="error")
    assert "\x1b" not in jobqueue("list").text
    assert "\x1b[31mError" in jobqueue("list", "--force-color").text
