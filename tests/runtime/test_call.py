"""The registry, and what a job is handed."""

from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.utils import translation

from django_jobqueue import StopRequested, codeunit, enqueue, registry, report
from django_jobqueue.models import JobQueueEntry
from tests.support.driver import START, at, edit, fail, fresh, state
from tests.support.testapp.models import Note
from tests.support.testapp.objects import rules


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))


def test_a_bare_codeunit_is_named_after_its_function():
    obj = registry.resolve(rules.tidy_up_notes)
    assert (obj.id, obj.caption) == ("tests.support.testapp.objects.rules.tidy_up_notes", "Tidy up notes")


@pytest.mark.parametrize("duplicate", [70101, "70101", "070101"])
def test_an_id_is_unique_within_its_type(own_registry, duplicate):
    with pytest.raises(ImproperlyConfigured, match=r"registered twice.*always_fails"):
        codeunit(duplicate)(fail)
    report(duplicate)(fail)
    assert registry.find("report", 70101).function is fail


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": ""}, "1 to 200"),
        ({"id": "a\0"}, "cannot be stored"),
        ({"permissions": "testapp.change_note"}, "must be a list"),
        ({"permissions": ["change_note"]}, "app_label.codename"),
        ({"form": dict}, "form class"),
        ({"defaults": [1]}, "must be a dict"),
        ({"defaults": {"object_id": 1}}, "other fields"),
        ({"atomic": True}, "sync function"),
    ],
)
def test_a_wrong_registration(own_registry, options, message):
    with pytest.raises(ImproperlyConfigured, match=message):
        codeunit(**options)(rules.count_notes)


def test_a_stored_name_is_never_imported(queue):
    entry = queue.add()
    JobQueueEntry.objects.update(object_id="os.getpid")
    assert (queue.claim(), state(entry)) == (None, ("ready", 0))


def test_the_job_context(queue, make_user):
    note, ann, jobs = Note.objects.create(text="a"), make_user("ann"), []
    entry = queue.add(parameter_string="x>1", parameters={"a": [1]}, record=note, user=ann, max_attempts=2)
    queue.run(fail)
    queue.wait(minutes=1)
    queue.run(jobs.append)
    (job,) = jobs
    assert (job.entry, job.parameter_string, job.parameters) == (entry, "x>1", {"a": [1]})
    assert (job.record, job.user, job.attempt, job.scheduled_for) == (note, ann, 2, START)


def test_progress_is_bounded(queue):
    queue.add()
    queue.run(lambda job: (job.progress(1), job.progress(-1, 10**30, "\0" + "x" * 999)))
    first, (done, total, message) = queue.watcher.progress
    assert (first, done, total) == ((1, None, ""), 0, 2**63 - 1)
    assert len(message) <= 250 and "\0" not in message


def test_check_stop_passes_a_catch_all(queue):
    def step(job):
        job.check_stop()
        queue.watcher.stopping = True
        with suppress(Exception):
            job.check_stop()

    entry = queue.add()
    queue.run(step)
    assert (state(entry), entry.last_run.cause) == (("on_hold", 0), "stopped")
    assert StopRequested.__name__ in entry.last_run.call_stack


@pytest.mark.parametrize(
    ("value", "kept"),
    [({"a": (1, 2)}, {"a": [1, 2]}), (0, 0), ("", ""), (object(), None), (float("nan"), None), ("\0", None)],
    ids=["object", "zero", "blank", "no JSON", "NaN", "NUL"],
)
def test_the_return_value(queue, capsys, value, kept):
    entry = queue.add()
    queue.run(lambda job: value)
    assert (entry.last_run.status, entry.last_run.result) == ("success", kept)
    assert ("dropped" in capsys.readouterr().err) == (kept is None)


def test_an_async_job_is_awaited(queue):
    Note.objects.create(text="a")
    enqueue(rules.count_notes)
    assert queue.run().last_run.result == 1


@pytest.mark.parametrize(
    ("obj", "parameter_string", "message"),
    [
        (rules.generator, "", "generator"),
        (rules.exits, "0", ""),
        (rules.exits, "3", "code 3"),
        (("command", "check"), "--tag 'models'", ""),
        (("command", "check"), "--no-such-flag", "--no-such-flag"),
    ],
)
def test_other_ways_to_end(queue, obj, parameter_string, message):
    enqueue(obj, parameter_string=parameter_string)
    log = queue.run().last_run
    assert log.status == ("error" if message else "success")
    assert message in log.error_message


def test_a_commands_arguments_are_checked_on_save(queue):
    with pytest.raises(ValidationError, match="quotation"):
        enqueue(("command", "check"), parameter_string="'open")


@pytest.mark.parametrize(
    ("lose", "message"),
    [
        (lambda entry: entry.record.delete(), "record"),
        (lambda entry: entry.user.delete(), "“ann” no longer exists"),
        (lambda entry: entry.user.user_permissions.clear(), "change_note"),
        (lambda entry: type(entry.user).objects.update(is_active=False), "inactive"),
        (lambda entry: JobQueueEntry.objects.update(time_zone="Mars/Olympus"), "schedule is invalid"),
    ],
)
def test_a_run_is_refused_when_something_is_missing(queue, make_user, lose, message):
    entry = enqueue(rules.guarded, user=make_user("ann", "change_note"), record=Note.objects.create(text="a"))
    lose(entry)
    queue.drain()
    assert (state(entry), entry.last_run.cause) == (("error", 1), "refused")
    assert message in fresh(entry).error_message


class TestForms:
    @pytest.mark.parametrize("language", ["en", "de"])
    def test_values_come_back_as_they_went_in(self, queue, settings, language):
        settings.USE_THOUSAND_SEPARATOR = True
        note, seen = Note.objects.create(text="a"), []
        given = {
            "posting_date": date(2027, 2, 1),
            "limit": Decimal("1.500"),
            "note": note,
            "named": [note],
            "until": at("02-01 10:30"),
            "pause": timedelta(days=1, seconds=5),
            "extra": "text",
            "preview": False,
        }
        with translation.override(language):
            entry = enqueue(rules.with_form, parameters=given)
            queue.run(lambda job: seen.append(job.parameters))
        assert seen[0] | {"named": list(seen[0]["named"])} == given
        assert fresh(entry).parameters["named"] == ["a"]

    def test_initial_values_fill_the_gaps(self, queue):
        enqueue(rules.with_form, parameters={"posting_date": "01.02.2027"})
        log = queue.run(
            lambda job: [str(job.parameters[n]) for n in ("posting_date", "limit", "preview")]
        ).last_run
        assert log.result == ["2027-02-01", "10.5", "True"]

    @pytest.mark.parametrize(
        "wrong",
        [
            {"posting_date": "soon"},
            {"posting_date": None},
            {"limit": [1]},
            {"note": 10**6},
            {"until": {"a": 1}},
        ],
    )
    def test_parameters_are_validated_on_save(self, queue, wrong):
        good = {"posting_date": "2027-02-01"}
        entry = enqueue(rules.with_form, parameters=good)
        with pytest.raises(ValidationError, match="parameters"):
            edit(entry, parameters=good | wrong)

    def test_and_again_at_the_run(self, queue):
        note = Note.objects.create(text="a")
        enqueue(rules.with_form, parameters={"posting_date": "2027-02-01", "note": note})
        note.delete()
        log = queue.run().last_run
        assert (log.cause, "note:" in log.error_message) == ("refused", True)
