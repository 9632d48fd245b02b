"""Which parameters are arguments, and the methods that a registered function gains."""

import inspect
from datetime import date, timedelta
from decimal import Decimal
from functools import wraps

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured, PermissionDenied, ValidationError

from django_jobqueue import Job, aenqueue, aenqueue_many, checks, codeunit, enqueue, registry
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.testing import run_due
from tests.support.driver import START
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import everything, send_note
from tests.support.testapp.objects.basic import always_fails
from tests.support.testapp.objects.console import StatementOptions, statement


def test_the_function_stays_plain(db):
    def add(job, left: int, self: int):
        return left + self

    assert codeunit(add) is add
    assert add(None, 1, 2) == 3
    assert add.enqueue(1, self=2).parameters == {"left": 1, "self": 2}


def test_using_chains_and_changes_nothing_before_it(note):
    urgent = send_note.using(priority=5, parameters={"source": "shop"})
    entry = urgent.using(max_attempts=3).enqueue(note)
    assert (entry.priority, entry.max_attempts) == (5, 3)
    assert entry.parameters == {"source": "shop", "note": note.pk}
    assert (urgent.enqueue(note).max_attempts, send_note.enqueue(note).priority) == (1, 0)
    assert statement.using(parameters={"customer": "C1"}).enqueue().report_output_type == "csv"


def test_prepare_checks_and_stores_nothing(note):
    cc = ["a"]
    call = send_note.using(delay=60).prepare(note, cc)
    cc.append("b")
    with pytest.raises(ValidationError, match="priority"):
        send_note.using(priority=1000).prepare(note)
    with pytest.raises(TypeError, match="'note'"):
        send_note.prepare()
    assert not JobQueueEntry.objects.exists()
    entry = enqueue(call.reference, **call.fields)
    assert (entry.parameters["cc"], entry.record) == (["a"], note)


def test_a_wrong_call_points_to_the_right_name(note):
    @codeunit
    def optional(job, limit: int = 5): ...

    for error, said, call in [
        (TypeError, r"\.using\(delay=", lambda: send_note.enqueue(note, delay=5)),
        (TypeError, r"\.using\(delay=", lambda: always_fails.enqueue(delay=5)),
        (TypeError, r"takes \(note, cc\): it has no argument 'nte'", lambda: send_note.enqueue(nte=note)),
        (TypeError, "too many", lambda: send_note.enqueue(note, [], 3)),
        (TypeError, "arguments=True", lambda: optional.enqueue(limit=3)),
        (TypeError, r"\.using\(parameters=", lambda: statement.enqueue(customer="C1")),
        (TypeError, "“printer” has no annotation", lambda: everything.enqueue("", True, printer=1)),
        (ValidationError, "mean “max_attempts”", lambda: send_note.using(max_atempts=3).enqueue(note)),
        (ValidationError, "earliest_start or delay", lambda: enqueue(always_fails, run_after=date.today())),
        (ValidationError, r"own \.enqueue", lambda: enqueue(send_note, note=note)),
        (ValidationError, "not both", lambda: enqueue(always_fails, delay=0, earliest_start=START)),
        *(
            (ValidationError, "number of seconds", lambda delay=delay: enqueue(always_fails, delay=delay))
            for delay in (-1, True, "5", float("nan"), 1e30, timedelta.max)
        ),
    ]:
        with pytest.raises(error, match=said):
            call()
    assert not JobQueueEntry.objects.exists()


def test_async_code_enqueues_with_a_delay(queue, note):
    async def view():
        return [
            await send_note.using(delay=timedelta(minutes=10)).aenqueue(note),
            await aenqueue(always_fails, delay=1.5),
            *await aenqueue_many(always_fails, [{"delay": 60}, {"delay": 60}, {"delay": None}]),
        ]

    waits = [(entry.earliest_start - START).total_seconds() for entry in async_to_sync(view)()]
    assert waits == [600, 1.5, 60, 60, 0]


def test_functions_of_the_first_release_keep_their_meaning(db):
    def with_client(function):
        @wraps(function)
        def wrapper(job):
            return function(job, "client")

        return wrapper

    @codeunit
    @with_client
    def injected(job, client: str):
        return client

    @codeunit
    def optional(job, limit: int = 5):
        return limit

    @codeunit(form=StatementOptions)
    def with_form(job, copies: int = 9):
        return copies

    class Poster:
        def prepare(self):
            return "its own"

        def __call__(self, job):
            return self.prepare()

    parameters = {"client": 1, "limit": "x", "customer": "C1", "copies": 2}
    for function in (injected, optional, with_form, codeunit(1)(Poster()), codeunit(2)(Poster().__call__)):
        enqueue(function, parameters=parameters)
    assert [run.result for run in run_due()] == ["client", 5, 9, "its own", "its own"]


def test_parameters_with_defaults_are_arguments_on_request(db):
    @codeunit(arguments=True)
    def optional(job, limit: int = 5):
        return [limit, job.parameters["limit"]]

    assert (optional.enqueue().parameters, optional.enqueue(3).parameters) == ({}, {"limit": 3})
    assert [run.result for run in run_due()] == [[5, 5], [3, 3]]


def test_a_registered_wrapper_enqueues_itself(db):
    wrapper = codeunit("outer")(wraps(always_fails)(lambda job: None))
    assert (wrapper.enqueue().object_id, always_fails.enqueue().object_id) == ("outer", "70101")


def test_the_system_checks(db):
    assert checks.check_set_up() == []

    @codeunit("wrong")
    def wrong(job: Job, tags: set[str], bare, rates: dict[str, Decimal], late: "Later", fine: set = ()): ...  # noqa: F821

    @codeunit("jobless")
    def jobless(note: Note): ...

    found = checks.check_set_up()
    assert [message.id[-4:] for message in found] == ["E012"] * 4 + ["W023"]
    for message, said in zip(
        found, ["set[str]", "no annotation", "Decimal", "'Later'", "'note'"], strict=True
    ):
        assert said in message.msg
    with pytest.raises(ValidationError, match="“tags”"):
        enqueue(wrong)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"form": StatementOptions, "arguments": True}, "not both"),
        ({"retry_on": OSError}, r"such as \[OSError\]"),
        ({"give_up_on": ["OSError"]}, "exception classes"),
        ({"aliases": "old"}, r"such as \['old'\]"),
        ({"aliases": [""]}, "1 to 200"),
        ({"aliases": ["070101"]}, "70101 is registered twice"),
        ({"id": "arguments.mail_note"}, "registered twice"),
    ],
)
def test_a_wrong_option_is_refused(options, said):
    with pytest.raises(ImproperlyConfigured, match=said):
        codeunit(**options)(lambda job: None)


def test_a_wrapper_that_shows_the_inner_signature_takes_no_arguments(db):
    def inner(job, client: str):
        return client

    @wraps(inner)
    def wrapper(job):
        return inner(job, "supplied")

    wrapper.__signature__ = inspect.signature(inner)
    entry = enqueue(codeunit(wrapper))
    run_due()
    assert entry.get_result() == "supplied"


def test_an_alias_cannot_replace_a_registration():
    function = codeunit("guarded", permissions=["auth.view_user"])(lambda job: None)
    with pytest.raises(ImproperlyConfigured, match="registered twice"):
        codeunit("open", aliases=["guarded"])(function)


def test_a_rename_keeps_the_owner_and_the_checkpoint(db, make_user):
    entry = enqueue(codeunit("renamed", aliases=["before"])(lambda job: None))
    JobQueueEntry.objects.update(object_id="before")
    entry.refresh_from_db()
    entry.object_id = "renamed"
    entry.save(user=make_user("ann", "change_jobqueueentry"))
    assert (entry.object_id, entry.user, entry.state_resets) == ("renamed", None, None)


def test_another_object_does_not_get_the_first_argument_as_its_record(note):
    entry = send_note.enqueue(note)
    entry.object_id = "noop"
    entry.save()
    assert entry.record is None


def test_a_key_that_extends_a_name_is_no_slip(note):
    assert send_note.using(parameters={"cc_": 1}).enqueue(note).parameters["cc_"] == 1
    with pytest.raises(ValidationError, match="Did you mean “delay”"):
        send_note.using(dealy=3).enqueue(note)


def test_only_a_superuser_types_parameters_that_name_code(db, make_user):
    registry.register(registry.RegisteredObject(type="task", id="any", caption="Any", runs_any_code=True))
    ann = make_user("ann", "add_jobqueueentry", "change_jobqueueentry")
    with pytest.raises(PermissionDenied, match="is_superuser"):
        JobQueueEntry(object_type="task", object_id="any").save(user=ann)
    entry = enqueue(("task", "any"))
    entry.parameters = {"args": ["os.system"]}
    with pytest.raises(PermissionDenied, match="is_superuser"):
        entry.save(user=ann)
    entry.save(user=make_user("root", is_superuser=True))
