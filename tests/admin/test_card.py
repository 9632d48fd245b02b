from datetime import UTC, date, datetime, time, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import translation

from django_jobqueue import declarations, enqueue, schedule
from django_jobqueue.admin.fields import DurationField
from django_jobqueue.declarations.syncing import sync
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from tests.admin.pages import EDITOR, Form, url
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.console import statement

LATER = datetime(2040, 1, 2, 8, tzinfo=UTC)


def card(client, entry):
    return Form(client, url("change", entry.pk))


def stored(entry):
    return JobQueueEntry.objects.get(pk=entry.pk)


def test_every_editable_field_is_on_the_card(boss):
    editable = {field.name for field in JobQueueEntry._meta.get_fields() if field.concrete and field.editable}
    assert set(Form(boss, url("add")).response.context["adminform"].form.fields) >= editable


def test_a_new_entry_is_on_hold_and_belongs_to_its_creator(staff):
    ann = staff("ann", *EDITOR)
    assert Form(ann, url("add")).submit(object_id="noop", user="")
    entry = JobQueueEntry.objects.get()
    assert (entry.status, entry.user, entry.description) == ("on_hold", ann.user, "Do nothing")


@pytest.mark.parametrize(
    ("query", "typed", "expected"),
    [
        ("", {}, (5, 10, True)),
        ("", {"max_attempts": "2"}, (2, 10, True)),
        ("?object_id=console.patient", {}, (5, 10, True)),
        ("?object_id=console.patient", {"max_attempts": "1", "notify_on_success": None}, (1, 10, False)),
    ],
)
def test_the_objects_defaults_fill_what_was_left_alone(boss, query, typed, expected):
    assert Form(boss, url("add") + query).submit(object_id="console.patient", **typed)
    entry = JobQueueEntry.objects.get()
    assert (entry.max_attempts, entry.rerun_delay, entry.notify_on_success) == expected


def test_saving_an_untouched_card_changes_nothing(boss):
    boss.cookies["jobqueue_zone"] = "Europe%2FBerlin"
    repeated_hour = datetime(2040, 10, 28, 1, 30, 0, 123456, tzinfo=UTC)
    entry = enqueue(
        statement,
        parameters={"customer": "C1", "as_of": "2030-01-31"},
        description=" two\nlines ",
        parameter_string="\n a\nb ",
        earliest_start=repeated_hour,
        starting_time=time(1, 2, 3, 4),
        job_timeout=timedelta(days=1, seconds=1.5),
        run_after=[enqueue(noop)],
    )
    before = JobQueueEntry.objects.values().get(pk=entry.pk)
    assert card(boss, entry).submit()
    assert JobQueueEntry.objects.values().get(pk=entry.pk) == before
    assert not entry.events.exists()


def test_a_stale_card_rolls_nothing_back(boss):
    entry = enqueue(noop, recurring=True, minutes_between_runs=5)
    form = card(boss, entry)
    JobQueueEntry.objects.filter(pk=entry.pk).update(earliest_start=LATER, attempts=2, priority=7)
    assert form.submit(description="Mine")
    entry = stored(entry)
    assert (entry.description, entry.earliest_start, entry.attempts, entry.priority) == ("Mine", LATER, 2, 7)


def test_the_queue_moving_earliest_start_is_no_conflict(boss):
    entry = enqueue(noop)
    form = card(boss, entry)
    JobQueueEntry.objects.filter(pk=entry.pk).update(earliest_start=LATER)
    assert form.submit(earliest_start="2041-01-01T06:00")
    assert stored(entry).earliest_start == datetime(2041, 1, 1, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "theirs", "mine", "expected"),
    [
        ("max_attempts", "3", "4", 4),
        ("job_timeout", "1 h", "2 h", timedelta(hours=2)),
        ("earliest_start", "2039-01-01T00:00", "2040-01-02T08:00", LATER),
    ],
)
def test_two_people_changing_one_field_get_a_conflict(boss, name, theirs, mine, expected):
    entry = enqueue(noop)
    first, second = card(boss, entry), card(boss, entry)
    assert first.submit(**{name: theirs})
    assert not second.submit(**{name: mine}, description="Typed")
    assert "Someone else changed this to" in second.errors[name][0]
    assert stored(entry).description == "Do nothing"
    assert second.submit()
    assert (getattr(stored(entry), name), stored(entry).description) == (expected, "Typed")


def test_a_time_is_read_in_the_zone_that_the_page_named(boss):
    entry = enqueue(noop)
    boss.cookies["jobqueue_zone"] = "Asia%2FTokyo"
    form = card(boss, entry)
    assert "In the time zone Asia/Tokyo" in form.response.text
    boss.cookies["jobqueue_zone"] = "America%2FLima"
    assert form.submit(earliest_start="2040-01-02T17:00")
    assert stored(entry).earliest_start == LATER


def test_only_a_superuser_names_the_owner(staff, boss):
    ann = staff("ann", *EDITOR)
    entry = enqueue(noop, user=boss.user)
    form = card(ann, entry)
    assert "user" not in form.data
    assert form.submit(user=ann.user.pk, as_system="on", description="Renamed")
    assert stored(entry).user == boss.user
    assert card(ann, entry).submit(parameter_string="other")
    assert stored(entry).user == ann.user
    assert card(boss, entry).submit(user="")
    assert (stored(entry).user, stored(entry).owner_name) == (None, "")


def test_a_deleted_owner_becomes_the_system_only_on_request(boss, make_user):
    entry = enqueue(noop, user=make_user("gone"))
    entry.user.delete()
    assert card(boss, entry).submit(description="Renamed")
    assert stored(entry).owner_is_gone
    assert card(boss, entry).submit(as_system="on")
    assert not stored(entry).owner_is_gone


@pytest.mark.parametrize(
    ("typed", "field", "message"),
    [
        ({"object_id": "console.guarded"}, "__all__", "lacks the permission testapp.change_note"),
        ({"object_id": "nowhere"}, "object_id", "is registered"),
        ({"job_timeout": "30"}, "job_timeout", "with its unit"),
        ({"parameters": "[1]"}, "parameters", "JSON object"),
        ({"priority": "101"}, "priority", "100"),
        ({"time_zone": "Mars/Olympus"}, "time_zone", "Mars/Olympus"),
        ({"recurring": "on", "next_run_date_formula": "1M1D"}, "next_run_date_formula", "1M1D"),
        ({"_shown": "rubbish"}, "__all__", "no longer valid"),
    ],
)
def test_a_refused_save_says_why_and_keeps_what_was_typed(staff, typed, field, message):
    form = Form(staff("ann", *EDITOR), url("add"))
    assert not form.submit(**{"object_id": "noop", "description": "Typed"} | typed)
    assert message in form.errors[field][0]
    assert form.data["description"] == "Typed"
    assert not JobQueueEntry.objects.exists()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90 s", 90),
        ("1h30min", 5400),
        ("1,5 Hours", 5400),
        ("2 d", 172800),
        ("00:30:00", 1800),
        ("0.25 s", 0.25),
    ],
)
def test_durations_are_read_and_shown_with_units(text, seconds):
    field = DurationField()
    assert (
        field.clean(text) == field.clean(field.prepare_value(field.clean(text))) == timedelta(seconds=seconds)
    )


@pytest.mark.parametrize(
    "text", ["30", "1:30", "1.5", "1 h 30", "-1 h", "3 months", "1.5:00:00", "9" * 30 + " d"]
)
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ValidationError):
        DurationField().clean(text)


@translation.override("en")  # a request leaves its language active
def test_a_formula_is_shown_in_the_viewers_letters_and_stored_in_english(boss):
    entry = enqueue(noop, recurring=True, next_run_date_formula="CM+1D")
    boss.cookies["django_language"] = "de"
    form = card(boss, entry)
    assert form.data["next_run_date_formula"] == "LM+1T"
    assert form.submit(next_run_date_formula="lj-2t")
    assert stored(entry).next_run_date_formula == "CY-2D"


def test_run_after_lists_only_its_own_entries_and_refuses_a_circle(boss):
    first, second, third = (enqueue(noop, description=name) for name in ("First", "Second", "Third"))
    form = card(boss, first)
    assert "Second" not in form.response.text
    first.run_after.add(third)
    assert form.submit(run_after=[second.pk])
    assert set(first.run_after.all()) == {second, third}
    form = card(boss, second)
    assert not form.submit(run_after=[first.pk], description="Changed")
    assert "circle" in form.errors["run_after"][0]
    assert stored(second).description == "Second"
    assert card(boss, first).submit(run_after=[])
    assert not first.run_after.exists()


def test_a_new_report_asks_for_its_options_and_stores_only_those_given(boss):
    form = Form(boss, url("add"))
    assert not form.submit(object_type="report", object_id="console.statement")
    assert form.submit(**{"options-customer": "C1"})
    entry = JobQueueEntry.objects.get()
    assert (entry.parameters, entry.report_output_type) == ({"customer": "C1"}, "csv")


@pytest.mark.parametrize("page", ["change", "request_page"])
def test_options_merge_unless_two_people_change_the_same(boss, page):
    entry = enqueue(statement, parameters={"customer": "C1"})
    first, second, third = (Form(boss, url(page, entry.pk)) for _ in range(3))
    assert not first.submit(**{"options-copies": "0"})
    assert first.submit(**{"options-copies": "2"})
    assert second.submit(**{"options-as_of": "2030-01-31"})
    assert stored(entry).parameters == {"customer": "C1", "copies": 2, "as_of": "2030-01-31"}
    assert not third.submit(**{"options-copies": "3"})
    assert "Someone else changed" in third.response.text
    assert third.submit()
    assert stored(entry).parameters == {"customer": "C1", "copies": 3, "as_of": "2030-01-31"}


def test_the_preview_follows_the_form_and_stores_nothing(boss):
    typed = {"recurring": "on", "starting_time": "07:00", "earliest_start": "2040-01-06T00:00"}
    data = Form(boss, url("add")).data | typed
    del data["run_on_saturday"]
    runs = boss.post(url("preview"), data).context["preview"].runs
    assert [(run.day, run.hour) for run in runs] == [(6, 7), (8, 7), (9, 7), (10, 7), (11, 7)]
    assert "cron" in boss.post(url("preview"), data | {"cron": "61 * * * *"}).text.lower()
    assert not JobQueueEntry.objects.exists()


def test_a_ready_entrys_preview_goes_on_from_its_next_start(boss):
    entry = enqueue(noop, recurring=True, minutes_between_runs=30)
    JobQueueEntry.objects.filter(pk=entry.pk).update(earliest_start=LATER, scheduled_for=LATER)
    runs = card(boss, entry).response.context["preview"].runs
    assert runs == tuple(LATER + timedelta(minutes=30 * n) for n in range(5))


def test_a_declared_entry_shows_its_difference_and_resets_it(boss):
    schedule("nightly", noop, recurring=True, cron="0 2 * * *", job_timeout=timedelta(minutes=5))
    try:
        sync()
    finally:
        declarations.declared.clear()
    entry = JobQueueEntry.objects.get(key="nightly")
    assert "Reset to Declaration" not in card(boss, entry).response.text
    assert card(boss, entry).submit(job_timeout="2 h")
    assert card(boss, entry).response.context["declaration"]["differences"] == [
        ("Job Timeout", "5 min", "2 h")
    ]
    boss.post(url("reset", entry.pk))
    assert stored(entry).job_timeout == timedelta(minutes=5)


def test_a_stale_category_form_keeps_a_hold_and_reports_a_conflict(boss):
    JobQueueCategory.objects.create(code="A_B/1")
    first, second, third = (Form(boss, url("change", "A_5FB_2F1", model="category")) for _ in range(3))
    assert first.submit(on_hold="on", max_concurrency="1")
    assert second.submit(description="Posting")
    assert not third.submit(max_concurrency="2")
    assert JobQueueCategory.objects.values_list("on_hold", "max_concurrency", "description").get() == (
        True,
        1,
        "Posting",
    )


def test_a_calendar_takes_ticked_days_and_dates_by_line(boss):
    form = Form(boss, url("add", model="calendar"))
    assert not form.submit(code="BY", country="de", region="BY", closed_days="2030-12-24\r\nsoon")
    assert "“soon” is not a date" in form.errors["closed_days"][0]
    assert form.submit(closed_days="2030-12-31\r\n2030-12-24")
    calendar = JobQueueCalendar.objects.get()
    assert (calendar.weekend_days, calendar.closed_days) == ([6, 7], ["2030-12-24", "2030-12-31"])
    assert Form(boss, url("change", "BY", model="calendar")).submit(weekend_days=[], closed_days="")
    calendar = JobQueueCalendar.objects.get()
    assert (calendar.weekend_days, calendar.closed_days) == ([], [])
    assert calendar.is_closed(date(2030, 1, 6))
