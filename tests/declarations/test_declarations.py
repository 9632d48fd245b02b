import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from io import StringIO

import pytest
import time_machine
from django.core import checks, serializers
from django.core.exceptions import PermissionDenied
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder

from django_jobqueue import InvalidTransition, clock, declarations, enqueue, schedule
from django_jobqueue.declarations import hooks
from django_jobqueue.declarations.syncing import Change, sync
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry, JobQueueState
from django_jobqueue.testing import assert_enqueued, run_due
from tests.support.testapp.objects.adoption import idles, with_form
from tests.support.testapp.objects.basic import always_fails, noop

NIGHTLY = {"recurring": True, "cron": "0 2 * * *"}
LATER = datetime(2090, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _no_declarations_left():
    yield
    declarations.declared.clear()


def deploy(obj=noop, **fields):
    """Sync code that declares the key "k", or with `None` nothing. Returns the entry."""
    declarations.declared.clear()
    if obj:
        schedule("k", obj, **fields)
    assert not [change for change in sync() if change.error]
    assert sync() == []
    return JobQueueEntry.objects.filter(key="k").first()


def edit(entry, user=None, **values):
    for name, value in values.items():
        setattr(entry, name, value)
    entry.save(user=user)


@pytest.mark.parametrize("use_tz", [True, False])
def test_every_kind_of_value_applies_once_and_shows_no_difference(make_user, settings, use_tz):
    settings.USE_TZ, settings.TIME_ZONE = use_tz, "Europe/Berlin"
    ann = make_user("ann")
    entry = deploy(
        recurring=True,
        starting_time="02:30",
        earliest_start=LATER,
        job_timeout=timedelta(days=1, milliseconds=5),
        rerun_delay=timedelta(minutes=1),
        parameters={"b": 1e20, "a": [True, 1.5, None]},
        email_to=["a@example.com"],
        user="ann",
        record=ann,
        category="NEW",
        calendar=JobQueueCalendar(code="HQ", closed_days=[date(2090, 1, 2)]),
    )
    assert (entry.status, entry.user, entry.record, entry.category_id) == ("ready", ann, ann, "NEW")
    assert (entry.starting_time, entry.calendar.closed_days) == (time(2, 30), ["2090-01-02"])
    assert clock.aware(entry.earliest_start) > LATER
    assert declarations.differences(entry) == {}


def test_a_changed_declaration_applies_but_an_edit_and_a_hold_stand(db):
    entry = deploy(**NIGHTLY, priority=1, rerun_delay=5, max_attempts=2)
    edit(entry, priority=50, description="Mine")
    entry.set_on_hold()
    entry = deploy(recurring=True, cron="0 3 * * *", priority=2, max_attempts=2)
    assert (entry.status, entry.cron, entry.priority, entry.rerun_delay) == ("on_hold", "0 3 * * *", 50, 0)
    assert declarations.differences(entry) == {"description": ("Do nothing", "Mine"), "priority": (2, 50)}
    declarations.reset(entry)
    assert (entry.status, entry.priority, declarations.differences(entry)) == ("on_hold", 2, {})
    assert deploy(**NIGHTLY, priority=3).priority == 3


def test_runs_are_no_edits_and_a_new_schedule_moves_the_next_run(db):
    deploy(**NIGHTLY)
    assert len(run_due(advance=timedelta(days=1))) == 1
    entry = deploy(recurring=True, cron="0 3 * * *")
    assert (entry.earliest_start.hour, declarations.differences(entry)) == (3, {})
    planned = entry.earliest_start
    assert deploy(recurring=True, cron="0 3 * * *", earliest_start=planned).not_before == planned
    assert deploy(**NIGHTLY).not_before is None


def test_the_objects_defaults_count_and_can_be_overridden(db):
    assert deploy(idles, max_attempts=1).max_attempts == 1
    assert deploy(idles).max_attempts == 3
    assert (deploy(noop).max_attempts, deploy(noop).description) == (1, "Do nothing")


def test_reset_is_an_edit_by_its_user(make_user):
    entry = deploy(**NIGHTLY)
    editor, root = make_user("ed", "change_jobqueueentry"), make_user("root", is_superuser=True)
    edit(entry, editor, parameter_string="mine", earliest_start=LATER)
    with pytest.raises(PermissionDenied):
        declarations.reset(entry, make_user("nobody"))
    declarations.reset(entry, editor)
    assert declarations.differences(entry) == {"user": ("", "ed")}
    assert entry.earliest_start < LATER
    assert entry.events.last().user == editor
    editor.delete()
    declarations.reset(entry, root)
    assert (declarations.differences(entry), entry.owner_is_gone) == ({}, False)
    with pytest.raises(InvalidTransition, match="not declared"):
        declarations.reset(enqueue(noop))


def test_a_removed_declaration_holds_and_its_return_lifts_that_hold(db):
    deploy(**NIGHTLY)
    entry = deploy(None)
    assert (entry.status, entry.events.last().detail) == (
        "on_hold",
        "The code no longer declares this entry.",
    )
    edit(entry, priority=5)
    assert deploy(**NIGHTLY).status == "ready"


def test_a_removal_during_a_run_and_its_return(make_user):
    deploy(recurring=True, minutes_between_runs=5)
    with transaction.atomic():
        claim.start_next(lanes.Claimant(), lanes.due_lanes(lanes.Claimant(), clock.now())[0])
    assert deploy(None).hold_requested
    deploy(None).wake(make_user("webhook", "operate_jobqueueentry"))
    entry = deploy(recurring=True, minutes_between_runs=5)
    assert (entry.status, entry.hold_requested) == ("in_process", False)


def test_what_an_operator_did_outlasts_removal_and_return(db):
    deploy(**NIGHTLY).set_on_hold()
    deploy(None)
    assert deploy(**NIGHTLY).status == "on_hold"
    deploy(**NIGHTLY).set_status_to_ready()
    deploy(None).set_status_to_ready()
    entry = deploy(None)
    assert entry.status == "ready"
    entry.set_on_hold()
    assert deploy(**NIGHTLY).status == "on_hold"


@pytest.mark.parametrize("obj", [noop, always_fails])
def test_a_one_off_that_ran_never_runs_again(db, obj):
    stale = deploy(obj)
    assert len(run_due()) == 1
    deploy(obj, parameter_string="changed")
    deploy(None)
    deploy(obj)
    assert run_due() == []
    stale.delete()
    assert deploy(obj) is None


def test_a_deleted_recurring_entry_comes_back(db):
    deploy(**NIGHTLY).delete()
    assert deploy(**NIGHTLY).status == "ready"


def test_an_expiration_that_has_passed_and_is_then_extended(db):
    with time_machine.travel(LATER, tick=False):
        assert deploy(**NIGHTLY, expiration=LATER - timedelta(days=1)).status == "on_hold"
        assert deploy(**NIGHTLY, expiration=LATER + timedelta(days=1)).status == "ready"
        run_due(advance=timedelta(days=2))
        assert JobQueueEntry.objects.get().expired
        assert deploy(**NIGHTLY).status == "ready"


def test_run_after_names_keys_in_any_order(db):
    schedule("second", noop, run_after=["first"], priority=9, description="second", category="C")
    schedule("first", noop, description="first", category=JobQueueCategory(code="C", max_concurrency=2))
    schedule("zeroth", noop, run_after="second", category=JobQueueCategory(code="C", max_concurrency=2))
    assert [change.key for change in sync()] == ["first", "second", "zeroth"]
    assert JobQueueCategory.objects.get().max_concurrency == 2
    assert [log.description for log in run_due()] == ["first", "second", "Do nothing"]
    second = JobQueueEntry.objects.get(key="second")
    second.run_after.clear()
    assert declarations.differences(second) == {"run_after": (["first"], [])}
    declarations.reset(second)
    assert second.run_after.get().key == "first"
    JobQueueEntry.objects.get(key="first").delete()
    assert not [change for change in sync() if change.error]
    assert sync() == []


def test_an_existing_category_is_left_alone(db):
    JobQueueCategory.objects.create(code="C", max_concurrency=5)
    assert deploy(category=JobQueueCategory(code="C", max_concurrency=1)).category.max_concurrency == 5


def test_a_dump_loads_over_the_entry_that_migrate_made(db):
    entry = deploy(**NIGHTLY)
    edit(entry, priority=7)
    dump = serializers.serialize("json", [entry])
    entry.delete()
    deploy(**NIGHTLY)
    for loaded in serializers.deserialize("json", dump):
        loaded.save()
    assert JobQueueEntry.objects.get().priority == 7


@pytest.mark.parametrize(
    ("obj", "fields", "cause"),
    [
        (print, {}, "neither a registered function"),
        (noop, {"max_atempts": 2}, "Did you mean “max_attempts”"),
        (noop, {"status": "ready"}, "set by the queue"),
        (noop, {"cron": "0 2 * * *"}, "recurring=True"),
        (noop, {"recurring": True, "cron": "nightly"}, "cron"),
        (noop, {"job_timeout": 30}, "Give a duration"),
        (noop, {"parameters": {"a": object()}}, "JSON"),
        (noop, {"user_id": 1}, "username"),
        (noop, {"category": 7}, "Give a code"),
        (noop, {"category": "x" * 51}, "at most 50"),
        (noop, {"calendar": JobQueueCalendar(code="X", weekend_days=[9])}, "1 to 7"),
        (noop, {"run_after": ["other"]}, "No schedule() has the key “other”"),
        (noop, {"run_after": ["k"]}, "circle"),
        (with_form, {"parameters": {"day": "never"}}, "day"),
    ],
)
def test_a_mistake_is_a_check_error_that_needs_no_database(obj, fields, cause):
    schedule("k", obj, **fields)
    (error,) = checks.run_checks(tags=["django_jobqueue"])
    assert error.id == "django_jobqueue.E020"
    assert "schedule('k')" in error.msg
    assert cause in error.msg


def test_bad_and_doubled_keys():
    for key, priority in (("a", 1), ("a", 1), ("b", 1), ("B", 2), ("", 1), (noop, 1)):
        schedule(key, noop, priority=priority)
    assert [error.msg.split(": ")[1][:16] for error in hooks.check_declarations()] == [
        *["The key is decla"] * 2,
        *["The key must be "] * 2,
    ]


def test_what_only_the_database_can_refuse_holds_up_no_other(db, capsys):
    kept = deploy(**NIGHTLY)
    declarations.declared.clear()
    schedule("k", noop, cron="a mistake does not count as a removal")
    schedule("owned", noop, user="nobody", category="ROLLED_BACK")
    schedule("waits", noop, run_after=["owned"])
    schedule("form", with_form, parameters={"day": date(2030, 1, 1), "group": 12345})
    schedule("sound", with_form, parameters={"day": date(2030, 1, 1)})
    assert len(hooks.check_declarations()) == 1
    hooks.after_migrate(using="default", verbosity=0)
    errors = capsys.readouterr().err
    assert "Could not apply “owned”. user: The user “nobody” does not exist." in errors
    assert errors.count("Could not apply") == 4
    assert dict(JobQueueEntry.objects.values_list("key", "status")) == {kept.key: "ready", "sound": "ready"}
    assert not JobQueueCategory.objects.exists()
    with pytest.raises(CommandError) as failure:
        call_command("jobqueue", "sync", stdout=StringIO())
    assert failure.value.returncode == 1


def test_check_reports_what_sync_would_do_and_changes_nothing(jobqueue_json):
    edit(deploy(**NIGHTLY), priority=9)
    declarations.declared.clear()
    schedule("k", noop, **NIGHTLY, priority=1, max_attempts=2)
    schedule("new", noop, category="C")
    with pytest.raises(CommandError):
        call_command("jobqueue", "sync", "--check", stdout=(out := StringIO()))
    assert "Would update “k”. Changed: max_attempts. Kept as edited: priority." in out.getvalue()
    assert sync() == [Change("k", "update", ("max_attempts",), ("priority",)), Change("new", "create")]
    assert jobqueue_json("sync", "--check") == []


def test_nothing_applies_to_another_database_or_before_the_last_migration(db, settings):
    class NotHere:
        def allow_migrate(self, *args, **hints):
            return False

    schedule("k", noop)
    hooks.after_migrate(using="other")
    settings.DATABASE_ROUTERS = [NotHere()]
    hooks.after_migrate(using="default")
    settings.DATABASE_ROUTERS = []
    MigrationRecorder(connection).migration_qs.filter(app="django_jobqueue").delete()
    hooks.after_migrate(using="default")
    assert not JobQueueEntry.objects.exists()


def test_flush_applies_them_again(transactional_db, request):
    # Before the flush that ends this test, which would leave the entry for the next.
    request.addfinalizer(declarations.declared.clear)
    deploy(**NIGHTLY).set_on_hold()
    call_command("flush", interactive=False, verbosity=0)
    assert JobQueueEntry.objects.get(key="k").status == "ready"


def test_deploys_at_once_make_each_entry_once(manage, with_shop):
    deploys = [manage("migrate", overrides=with_shop, jobqueue={"ENVIRONMENT": "live"}) for _ in range(3)]
    assert [each.wait() for each in deploys] == [0, 0, 0]
    output = "".join(each.output for each in deploys)
    assert (output.count("Job queue: Created"), output.count("Job queue:")) == (2, 2)
    assert JobQueueEntry.objects.get(key="shop.nightly").category.max_concurrency == 1
    assert JobQueueState.current().environment == "live"


def test_a_fresh_database_migrated_in_parts(manage, with_shop, tmp_path):
    path = tmp_path / "fresh.sqlite3"
    fresh = with_shop | {"DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": path}}}
    assert manage("migrate", "contenttypes", overrides=fresh).wait() == 0
    assert manage("migrate", overrides=fresh).wait() == 0
    with closing(sqlite3.connect(path)) as database:
        statuses = database.execute("SELECT status FROM django_jobqueue_jobqueueentry").fetchall()
    assert statuses == [("ready",), ("ready",)]


def test_a_plain_entry_with_the_usual_id_does_not_block_the_declaration(db):
    usual_id = deploy(**NIGHTLY).pk
    JobQueueEntry.objects.all().delete()
    JobQueueEntry.objects.create(id=usual_id, object_id="noop")
    assert deploy(**NIGHTLY).status == "ready"


def test_key_and_object_can_be_passed_by_name(db):
    schedule(key="k", obj=noop)
    sync()
    assert assert_enqueued(obj=noop, key="k").status == "ready"


def test_unique_until_is_declared_and_no_deploy_revives_a_cancelled_entry(db):
    fields = {**NIGHTLY, "unique_key": "u", "unique_until": "start"}
    entry = deploy(**fields)
    assert (entry.status, entry.unique_until) == ("ready", "start")
    entry.cancel()
    assert deploy(None).cancelled
    assert deploy(**fields, expiration=LATER).cancelled
